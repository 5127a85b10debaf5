"""The written rules on the test rows, and the figures for the pack as a whole."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulegen.core.conditions import Value
from rulegen.core.table import Numbers, Texts
from rulegen.data.cases import BENIGN
from rulegen.data.episodes import episodes
from rulegen.data.split import row_keys
from rulegen.learning.dataset import Dataset
from rulegen.learning.mine import Mined
from rulegen.mining.candidates import Test, passes_all, size
from rulegen.report.document import BudgetFindings, CurvePoint, Event, MethodFindings
from rulegen.rules.confusion import Confusion
from rulegen.rules.counts import Counts, count_hits
from rulegen.rules.uncertainty import budget_status, effective_count, rows_needed, upper_bound

SAMPLE_EVENTS = 3


@dataclass(frozen=True, eq=False)
class Measured:
    """Each rule's hits, as evaluated from its YAML."""

    dataset: Dataset
    test_hits: list[np.ndarray]
    training_hits: list[np.ndarray]

    @cached_property
    def test(self) -> Counts:
        return count_hits(self.test_hits, self.dataset.test.table.rows, self.dataset.test.cases)

    @cached_property
    def training(self) -> Counts:
        return count_hits(self.training_hits, self.dataset.train.table.rows, self.dataset.train.cases)

    @cached_property
    def any_hit(self) -> np.ndarray:
        return np.logical_or.reduce(self.test_hits)

    @cached_property
    def overall(self) -> Confusion:
        return Confusion.of(self.any_hit, self.dataset.test.cases)

    @cached_property
    def test_keys(self) -> np.ndarray:
        return row_keys(self.dataset.test_values)

    @cached_property
    def training_episodes(self) -> np.ndarray | None:
        train = self.dataset.train
        return None if train.times is None else episodes(train.cases.classes, train.times, train.entities)

    def sample_events(self, rows: np.ndarray, fields: Iterable[str]) -> list[Event]:
        """The commonest distinct test rows among these."""
        rows = np.flatnonzero(rows)
        _, first, counts = np.unique(self.test_keys[rows], return_index=True, return_counts=True)
        chosen = rows[first[np.argsort(-counts, kind="stable")[:SAMPLE_EVENTS]]]
        return [{field: self._value(field, row) for field in fields} for row in chosen]

    def _value(self, field: str, row: int) -> Value | None:
        column = self.dataset.test.table.get(field)
        if isinstance(column, Texts):
            return column.values[column.codes[row]] if column.codes[row] >= 0 else None
        if isinstance(column, Numbers):
            number = float(column.values[row])
        else:
            number = float(self.dataset.test_values[row, [each.name for each in self.dataset.features].index(field)])
        return None if np.isnan(number) else int(number) if number.is_integer() else number


def budget_findings(measured: Measured, max_fpr: float, cross_validated: float | None) -> BudgetFindings:
    cases, rate = measured.dataset.test.cases, measured.overall.fpr
    benign = np.flatnonzero(cases.classes == BENIGN)
    if cases.ids is not None:
        benign = benign[np.unique(cases.ids[benign], return_index=True)[1]]
    trials = len(benign) if cases.weights is None else effective_count(cases.weights[benign])
    status = budget_status(rate, trials, max_fpr)
    return BudgetFindings(
        status=status,
        max_fpr=max_fpr,
        fpr=rate,
        upper_bound=None if rate is None else upper_bound(rate, trials),
        benign_rows=len(benign),
        rows_needed=None if status == "verified" else rows_needed(rate or 0.0, max_fpr),
        cross_validated_fpr=cross_validated,
    )


def method_findings(measured: Measured, mined: Mined, refined: bool) -> list[MethodFindings]:
    dataset = measured.dataset
    findings = []
    for trial in mined.trials:
        rules = [rule.tests for rule in trial.selection.rules]
        confusion = Confusion.of(_any_hit(rules, dataset.test_values), dataset.test.cases)
        findings.append(
            MethodFindings(trial.method, trial.refined, trial.candidates, len(rules), sum(map(size, rules)), confusion)
        )
    forest = Confusion.of(mined.inputs.forest.score(dataset.test_values) > mined.threshold, dataset.test.cases)
    rules = [rule.tests for rule in mined.selection.rules]
    return [
        MethodFindings("pack", refined, None, len(rules), sum(map(size, rules)), measured.overall),
        MethodFindings("forest", False, None, None, None, forest),
        *findings,
    ]


def size_curve(dataset: Dataset, mined: Mined) -> list[CurvePoint]:
    final = [rule.tests for rule in mined.selection.rules]
    sets = mined.smaller_sets or [final[:count] for count in range(1, len(final))]
    points = {}
    for rules in [[], *sets, final]:
        training = Confusion.of(_any_hit(rules, dataset.training.values), dataset.train.cases)
        test = Confusion.of(_any_hit(rules, dataset.test_values), dataset.test.cases)
        conditions = sum(map(size, rules))
        points[conditions] = CurvePoint(conditions, _error_rate(training) or 0.0, _error_rate(test))
    return [points[conditions] for conditions in sorted(points)]


def _any_hit(rules: list[tuple[Test, ...]], values: np.ndarray) -> np.ndarray:
    hit = np.zeros(len(values), dtype=bool)
    for tests in rules:
        hit |= passes_all(tests, values)
    return hit


def _error_rate(confusion: Confusion) -> float | None:
    total = confusion.tp + confusion.fp + confusion.fn + confusion.tn
    return (confusion.fp + confusion.fn) / total if total else None
