"""Other rule learners, with the settings that their documentation suggests, on attack against benign."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.tasks import task_file


@dataclass(frozen=True)
class Split:
    train: pd.DataFrame
    train_attack: np.ndarray
    test: pd.DataFrame
    test_attack: np.ndarray

    @classmethod
    def of(cls, task: str) -> "Split":
        train, test = (pd.read_csv(task_file(task, part)) for part in ("train", "test"))
        train, test = (frame.replace([np.inf, -np.inf], np.nan).fillna(0) for frame in (train, test))
        train_attack, test_attack = ((frame.pop("label") != "benign").to_numpy() for frame in (train, test))
        return cls(train, train_attack, test, test_attack)

    def one_hot(self) -> tuple[np.ndarray, np.ndarray]:
        train = pd.get_dummies(self.train)
        test = pd.get_dummies(self.test).reindex(columns=train.columns, fill_value=0)
        return train.to_numpy(float), test.to_numpy(float)


@dataclass(frozen=True)
class PeerResult:
    errors: int
    conditions: int | None
    seconds: float  # of CPU, for the fit alone

    def __str__(self) -> str:
        return f"{self.errors:,}" + ("" if self.conditions is None else f" / {self.conditions}")


def _timed(fit: Callable[[], object]) -> float:
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        fit()
    return time.process_time() - started


def ripper(split: Split) -> PeerResult:
    from wittgenstein import RIPPER

    model = RIPPER(random_state=0)
    seconds = _timed(lambda: model.fit(split.train, split.train_attack.astype(int), pos_class=1))
    wrong = np.array(model.predict(split.test), dtype=bool) != split.test_attack
    return PeerResult(int(wrong.sum()), model.ruleset_.count_conds(), seconds)


def skope_rules(split: Split) -> PeerResult:
    from imodels import SkopeRulesClassifier

    train, test = split.one_hot()
    model = SkopeRulesClassifier(n_estimators=30, max_depth=4, precision_min=0.95, random_state=0)
    seconds = _timed(lambda: model.fit(train, split.train_attack.astype(int)))
    wrong = (model._rules_vote(test) > 0) != split.test_attack
    return PeerResult(int(wrong.sum()), sum(len(rule.terms) for rule in model.rules_), seconds)


def tree(split: Split) -> PeerResult:
    """32 leaves. Its conditions are those on the paths to its attack leaves."""
    train, test = split.one_hot()
    model = DecisionTreeClassifier(max_leaf_nodes=32, random_state=0)
    seconds = _timed(lambda: model.fit(train, split.train_attack))
    nodes = model.tree_
    attack_leaves = (nodes.children_left < 0) & (nodes.value[:, 0, 1] > 0.5)
    conditions = int((nodes.compute_node_depths()[attack_leaves] - 1).sum())
    return PeerResult(int((model.predict(test) != split.test_attack).sum()), conditions, seconds)


def forest(split: Split) -> PeerResult:
    train, test = split.one_hot()
    model = RandomForestClassifier(100, random_state=0)
    seconds = _timed(lambda: model.fit(train, split.train_attack))
    return PeerResult(int((model.predict(test) != split.test_attack).sum()), None, seconds)


def forest_within_budget(split: Split, max_fpr: float) -> tuple[float, float]:
    """Test false-positive rate and recall, with the threshold set on training rows that the trees did not see."""
    train, test = split.one_hot()
    model = RandomForestClassifier(100, oob_score=True, n_jobs=-1, random_state=0).fit(train, split.train_attack)
    threshold = np.quantile(model.oob_decision_function_[~split.train_attack, 1], 1 - max_fpr, method="higher")
    hit = model.predict_proba(test)[:, 1] > threshold
    return float(hit[~split.test_attack].mean()), float(hit[split.test_attack].mean())
