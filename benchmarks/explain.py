"""ASGL-O beside SGL, LIME, KernelSHAP and TreeSHAP: `python -m benchmarks.explain [PART...]`.

Times are CPU time on one thread. Slow peers explain fewer alerts, and ASGL-O is shown again on just those.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import explain_metrics as metrics
from benchmarks.explain_methods import METHODS, members
from benchmarks.explain_subjects import (
    ALERTS,
    Subject,
    forest_subject,
    kitnet_subject,
    planted_subject,
    recurrent_subject,
)
from benchmarks.tasks import print_table, training_set
from rulegen.core.model import Model
from rulegen.explain.engine import Explainer

TASKS = ("nsl-kdd", "cicids-all")
PORTABLE_PYTHON = Path(__file__).parents[1] / ".venv-portable" / "bin" / "python"
OURS = "ASGL-O"
FEW = 4  # the alerts that SGL explains
FLOOD, FLOOD_SECONDS = 10_000, 30


@dataclass(frozen=True)
class Runner:
    cache: Path | None

    def run(self, method: str, subject: Subject, alerts: int, seed: int) -> tuple[np.ndarray, float]:
        """The weights of the first alerts, and the seconds that each took."""
        file = self.cache / f"{method} {subject.name} {alerts} {seed}.npz" if self.cache and method != OURS else None
        if file and file.exists():
            with np.load(file) as kept:
                return kept["weights"], float(kept["seconds"])
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            started = time.process_time()
            weights = METHODS[method](subject, subject.alerts[:alerts], seed)
            seconds = (time.process_time() - started) / alerts
        if file:
            np.savez(file, weights=weights, seconds=seconds)
        return weights, seconds


def quality_row(subject: Subject, first: np.ndarray, second: np.ndarray) -> list[str]:
    width, matrix = subject.alerts.shape[1], members(subject)[1]
    weights, single = first[:, :width], np.eye(width)
    group_weights = first[:, width:] if first.shape[1] > width else weights @ matrix.T
    figures = (
        metrics.deletion_auc(subject, weights, single, 10, subject.unseen),
        metrics.deletion_auc(subject, weights, single, 10, np.zeros((1, width))),
        metrics.sparsity(weights),
        *metrics.agreement(weights, second[:, :width]),
        metrics.deletion_auc(subject, group_weights, matrix, 5, subject.unseen),
    )
    return [f"{figure:.3f}" for figure in figures]


def compare(runner: Runner, subject: Subject, alerts: int) -> None:
    def rows() -> Iterator[list[object]]:
        ours = [runner.run(OURS, subject, alerts, seed) for seed in (0, 1)]
        for method in METHODS:
            if method == "TreeSHAP" and not subject.forest:
                continue
            count = FEW if method.startswith("SGL") else alerts
            first, second = ours
            if method != OURS:
                # Loads the peer's modules before the clock starts.
                second = runner.run(method, subject, min(count, max(FEW, alerts // 10)), 1)
                first = runner.run(method, subject, count, 0)
            timing = f"{first[1] * 1000:.1f}", f"{first[1] / ours[0][1]:.1f}x"
            yield [method, count, *quality_row(subject, first[0], second[0]), *timing]
        yield [f"{OURS}, on SGL's alerts", FEW, *quality_row(subject, ours[0][0][:FEW], ours[1][0][:FEW]), "", ""]

    print(f"{subject.name}\n")
    header = "Alerts", "Deletion AUC", "Descriptive accuracy", "Sparsity", "Stability", "Top weight kept"
    print_table(["Method", *header, "Group deletion AUC", "ms per alert", "Time, to ours"], rows())


def forests(runner: Runner) -> None:
    for task in TASKS:
        compare(runner, forest_subject(task), ALERTS)


def recurrent(runner: Runner) -> None:
    compare(runner, recurrent_subject(), 20)


def kitnet(runner: Runner) -> None:
    compare(runner, kitnet_subject(), 40)


def bloat(runner: Runner) -> None:
    """A peer's group is active if one of its features has a twentieth of the largest weight. Ours is if it is named."""
    plantings = [planted_subject(seed) for seed in range(10)]

    def row(method: str) -> list[object]:
        factors, found = [], []
        for subject, true in plantings:
            names, matrix = members(subject)
            sizes = np.abs(runner.run(method, subject, ALERTS // len(plantings) if method == OURS else 1, 0)[0])
            telling = sizes >= sizes.max(axis=1, keepdims=True) / 20
            active = sizes[:, matrix.shape[1] :] > 0 if method == OURS else telling @ matrix.T > 0
            factors.extend(active.sum(axis=1) / len(true))
            found.extend(active[:, [names.index(group) for group in true]].mean(axis=1))
        return [method, len(factors), f"{np.mean(factors):.3f}", f"{np.mean(found):.3f}"]

    print_table(["Planted groups", "Alerts", "Bloat", "True groups named"], map(row, METHODS))


def speed(runner: Runner) -> None:
    """A batch of 100 distinct alerts, setting up included."""

    def rows(task: str, folder: Path) -> Iterator[list[object]]:
        subject = forest_subject(task)
        files = folder / "model.npz", folder / "groups.json", folder / "alerts.npy"
        files[0].write_bytes(Model(subject.features, (), subject.detector, subject.reference, 0.5).to_bytes())
        files[1].write_text(json.dumps(subject.groups))
        np.save(files[2], subject.alerts[:100])
        peers = []
        for method, alerts in (("SGL (asgl)", 2), ("KernelSHAP", 10)):
            runner.run(method, subject, 1, 2)
            peers.append(runner.run(method, subject, alerts, 2)[1])
        for python in filter(Path.exists, (Path(sys.executable), PORTABLE_PYTHON)):
            command = [python, "-m", "benchmarks.explain_timing", *files]
            ours = json.loads(subprocess.check_output(command, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"}))
            ratios = (f"{seconds / ours['seconds']:.0f}x" for seconds in peers)
            yield [task, ours["numpy"], f"{ours['seconds'] * 1000:.1f}", *ratios]

    with tempfile.TemporaryDirectory() as folder:
        found = (row for task in TASKS for row in rows(task, Path(folder)))
        print_table(["Task", "NumPy", "ms per alert", "Faster than SGL", "Faster than KernelSHAP"], found)


def flood(_: Runner) -> None:
    """Under a time budget: the commonest attack alone, and all attacks mixed."""
    training, subject, random = training_set("nsl-kdd"), forest_subject("nsl-kdd"), np.random.default_rng(0)
    explainer = Explainer(subject.detector, subject.features, subject.reference, subject.groups, b"0")
    commonest = np.bincount(training.classes)[1:].argmax() + 1

    def rows(name: str, chosen: np.ndarray) -> Iterator[list[object]]:
        alerts = random.choice(training.values[chosen], FLOOD, replace=False)
        started = time.perf_counter()
        found = explainer.explain(alerts, FLOOD_SECONDS)
        seconds = time.perf_counter() - started
        for quality, count in Counter(attribution.quality for attribution in found).items():
            some = random.permutation([row for row in range(FLOOD) if found[row].quality == quality])[:100]
            full = np.array([attribution.weights for attribution in explainer.explain(alerts[some])])
            figures = metrics.agreement(full, np.array([found[row].weights for row in some]))
            yield [name, f"{seconds:.0f}", quality, count, *(f"{figure:.3f}" for figure in figures)]

    floods = {training.class_names[commonest]: training.classes == commonest, "all attacks": training.is_attack}
    header = ["Flood", "Seconds on the clock", "Quality", "Alerts", "Top five as in full", "Top weight kept"]
    with threadpool_limits(1):
        print_table(header, (row for flooding in floods.items() for row in rows(*flooding)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (forests, recurrent, kitnet, bloat, speed, flood)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results between runs")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](Runner(arguments.cache))
