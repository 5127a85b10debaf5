"""The detectors that are explained, each with its alerts and benign rows. None comes from a test split."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from benchmarks.tasks import DATA, training_set
from rulegen.core.features import Feature
from rulegen.core.schemas import recognise
from rulegen.explain.detectors import Detector
from rulegen.explain.groups import Groups, schema_groups
from rulegen.learning.result import REFERENCE_ROWS
from rulegen.mining.forest import TrainedForest, train_forest
from rulegen.mining.training import TrainingSet
from rulegen.packets.detector_inputs import InputExtractor
from rulegen.watching.alerts import FEATURES, input_groups
from rulegen.watching.model import train_model
from rulegen.watching.training import read_training

ALERTS = 200
UNSEEN_ROWS = 100
STEPS = 4


@dataclass(frozen=True, eq=False)
class Subject:
    """A row is a whole window, oldest step first. It has one step, except for the recurrent detector."""

    name: str
    detector: Any
    score: Callable[[np.ndarray], np.ndarray]  # as the peers call it
    features: tuple[Feature, ...]
    groups: Groups
    reference: np.ndarray
    unseen: np.ndarray  # benign rows that no method is given
    alerts: np.ndarray
    forest: TrainedForest | None = None

    @property
    def steps(self) -> int:
        return self.alerts.shape[1] // len(self.features)


def _subject(name: str, detector: Any, score: Any, training: TrainingSet, rows: np.ndarray, **rest: Any) -> Subject:
    random = np.random.default_rng(0)
    benign = rows[random.permutation(np.flatnonzero(~training.is_attack))[: REFERENCE_ROWS + UNSEEN_ROWS]]
    attacks = rows[random.permutation(np.flatnonzero(training.is_attack))[: 4 * ALERTS]]
    attacks = np.array(list({row.tobytes(): row for row in attacks}.values()))
    names = [feature.name for feature in training.features]
    rest.setdefault("groups", schema_groups(training.features, recognise(names)))
    reference, unseen, alerts = benign[UNSEEN_ROWS:], benign[:UNSEEN_ROWS], attacks[score(attacks) > 0.5][:ALERTS]
    return Subject(name, detector, score, training.features, reference=reference, unseen=unseen, alerts=alerts, **rest)


def _on_forest(name: str, training: TrainingSet, **rest: Any) -> Subject:
    forest = train_forest(training, seed=0)
    forest.estimator.n_jobs = 1

    def score(rows: np.ndarray) -> np.ndarray:
        return forest.estimator.predict_proba(forest.columns.encode(np.asfortranarray(rows)))[:, 1]

    return _subject(name, forest.stored, score, training, training.values, forest=forest, **rest)


@cache
def forest_subject(task: str) -> Subject:
    return _on_forest(f"{task}, forest", training_set(task))


def kitnet_subject() -> Subject:
    """Trained on mirai-benign. Scores are shares of the alerts' median, as KitNET's have no scale of their own."""
    random, benign = np.random.default_rng(0), read_training(DATA / "packets" / "mirai-benign.tsv.gz")
    model = train_model(benign.benign, benign.usual)
    kitnet, alerts = model.detector.function, []
    for name in ("mirai-arp-scan.pcap.gz", "synflood-3.pcap.gz", "synflood-4.pcap.gz", "synscan.pcapng"):
        rows = InputExtractor().update(read_training(DATA / "packets" / name).benign).astype(float)
        alerts.append(random.choice(rows[kitnet(rows) > model.lone_threshold], ALERTS // 4, replace=False))
    in_turn = np.stack(alerts, axis=1).reshape(-1, len(FEATURES))
    scale = np.median(kitnet(in_turn))
    unseen = random.choice(InputExtractor().update(benign.benign)[-5000:], UNSEEN_ROWS, replace=False).astype(float)

    def score(rows: np.ndarray) -> np.ndarray:
        return kitnet(rows) / scale

    return Subject("KitNET", score, score, FEATURES, input_groups(), model.reference.astype(float), unseen, in_turn)


def planted_subject(seed: int) -> tuple[Subject, set[str]]:
    """Synthetic: a grid of features, grouped by row and by column. Attacks raise those of one or two true groups."""
    random, side, rows = np.random.default_rng(seed), 5, 3000
    grid = np.arange(side * side).reshape(side, side)
    cells = {
        f"{axis} {index}": line
        for axis, lines in (("row", grid), ("column", grid.T))
        for index, line in enumerate(lines)
    }
    true = set(random.choice(list(cells), 1 + seed % 2, replace=False).tolist())
    classes, values = np.arange(rows) % 2, random.normal(size=(rows, grid.size))
    raised = np.unique([cells[group] for group in true])
    values[:, raised] += classes[:, None] * random.uniform(2, 3, len(raised))
    features = tuple(Feature(f"f{cell}", "number") for cell in range(grid.size))
    training = TrainingSet(features, values, classes, ("benign", "attack"), np.ones(rows), np.arange(rows))
    groups = {group: [features[cell].name for cell in line] for group, line in cells.items()}
    return _on_forest(f"planted {seed}", training, groups=groups), true


def recurrent_subject() -> Subject:
    """An Elman network like RNN-IDS. NSL-KDD has no order, so its rows are put in bursts of one class."""
    import autograd.numpy as anp
    from autograd import grad
    from autograd.misc.optimizers import adam

    training, random, hidden = training_set("nsl-kdd"), np.random.default_rng(0), 24
    by_class = np.lexsort((random.random(len(training.classes)), training.classes))
    order = random.permutation(by_class[: len(by_class) // 8 * 8].reshape(-1, 8)).ravel()[:40_000]
    stream = training.take(order[STEPS - 1 :])
    windows = training.values[order[np.arange(len(stream.classes))[:, None] + np.arange(STEPS)]]
    ordered = np.array([feature.is_ordered or feature.is_yes_no for feature in training.features])
    scale = np.maximum(np.log1p(training.values[:, ordered].max(axis=0)), 1e-9)
    codes = np.flatnonzero(~ordered)
    sizes = np.array([len(training.features[code].levels) + 1 for code in codes])

    def logits(weights: list[Any], batch: np.ndarray) -> Any:
        numbers, levels, recurrent, bias, output = weights
        inputs = anp.dot((np.log1p(batch[..., ordered]) / scale).reshape(-1, len(scale)), numbers)
        for level in (batch[..., codes].astype(int) + sizes.cumsum() - sizes).reshape(-1, len(codes)).T:
            inputs = inputs + levels[level]
        inputs, state = anp.reshape(inputs, (len(batch), STEPS, hidden)), np.zeros((len(batch), hidden))
        for step in range(STEPS):
            state = anp.tanh(inputs[:, step] + anp.dot(state, recurrent) + bias)
        return anp.dot(state, output)

    def loss(weights: list[Any], _: int) -> Any:
        batch = random.integers(len(windows), size=256)
        return anp.mean(anp.logaddexp(0, logits(weights, windows[batch]) * (1 - 2.0 * stream.is_attack[batch])))

    shapes = [(len(scale), hidden), (sizes.sum(), hidden), (hidden, hidden), (hidden,), (hidden,)]
    learned = adam(grad(loss), [random.normal(0, 0.1, shape) for shape in shapes], num_iters=500, step_size=0.01)

    def score(rows: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-logits(learned, rows.reshape(len(rows), STEPS, -1))))

    rows = windows.reshape(len(windows), -1)
    return _subject("nsl-kdd, recurrent", Detector(score, STEPS), score, stream, rows)
