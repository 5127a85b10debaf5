"""Our ANCHORS beside anchor-exp: time per anchor, precision and coverage, on one forest and the same alerts.

Run `python -m benchmarks.anchors`, with the `anchor` extra installed.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rulegen.mining.anchor_search import AnchorSearch, AnchorSettings
from rulegen.mining.candidates import Bound, Levels, Test, passes_all
from rulegen.mining.forest import TrainedForest, train_forest

POOL_ROWS = 20_000
ALTERED_ROWS = 5_000

Explain = Callable[[np.ndarray], Sequence[Test]]


def verdicts(forest: TrainedForest, values: np.ndarray) -> np.ndarray:
    return forest.estimator.predict(forest.columns.encode(values))


def judge(tests: Sequence[Test], row: np.ndarray, forest: TrainedForest, rows: np.ndarray) -> tuple[float, ...]:
    """On rows that no search saw: precision, coverage, and precision on random rows altered to pass the tests."""
    random, passing = np.random.default_rng(0), passes_all(tests, rows)
    altered = rows[random.integers(len(rows), size=ALTERED_ROWS)]
    for feature in sorted({test.feature for test in tests}):
        own = [test for test in tests if test.feature == feature]
        allowed, broken = np.append(rows[passes_all(own, rows), feature], row[feature]), ~passes_all(own, altered)
        altered[broken, feature] = random.choice(allowed, broken.sum())
    verdict = verdicts(forest, row[None])
    precision = np.mean(verdicts(forest, rows[passing]) == verdict) if passing.any() else 0.0
    return float(precision), float(passing.mean()), float(np.mean(verdicts(forest, altered) == verdict))


def ours(forest: TrainedForest, pool: np.ndarray) -> Explain:
    # A new search for each row, so that no anchor gains from the verdicts that an earlier one asked for.
    return lambda row: AnchorSearch(forest, pool, AnchorSettings()).explain(row).tests


def peer(forest: TrainedForest, pool: np.ndarray) -> Explain:
    """anchor-exp with its defaults."""
    from anchor.anchor_tabular import AnchorTabularExplainer

    class Explainer(AnchorTabularExplainer):
        def add_names_to_exp(self, row: np.ndarray, found: dict, mapping: dict) -> None:
            # Its own version keeps the conditions only as text with rounded thresholds.
            found["tests"] = [self.as_test(*mapping[index]) for index in found["feature"]]

        def as_test(self, feature: int, operator: str, value: Any) -> Test:
            if operator == "eq":
                return Levels(feature, (int(value),))
            return Bound(feature, operator == "geq", float(self.disc.maxs[feature][value]))

    features = forest.training.features
    codes = {
        index: [*map(str, feature.levels), "other"]
        for index, feature in enumerate(features)
        if feature.kind != "number"
    }
    explainer = Explainer(["benign", "attack"], [feature.name for feature in features], pool, codes)
    np.random.seed(0)  # anchor-exp draws from NumPy's global generator
    return lambda row: explainer.explain_instance(row, lambda rows: verdicts(forest, rows)).exp_map["tests"]


def measure(explain: Explain, alerts: np.ndarray, forest: TrainedForest, fresh: np.ndarray) -> np.ndarray:
    """Per alert: CPU seconds, the three figures of `judge`, and the number of tests."""
    results = []
    for row in alerts:
        start = time.process_time()
        tests = explain(row)
        results.append((time.process_time() - start, *judge(tests, row, forest, fresh), len(tests)))
    return np.array(results)


def main() -> None:
    from benchmarks.tasks import training_set

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alerts", type=int, default=20, help="how many true alerts to explain")
    count = parser.parse_args().alerts
    training = training_set("nsl-kdd")
    forest = train_forest(training, seed=0, trees=50, depth=12, rows_per_tree=len(training.classes))
    forest.estimator.set_params(n_jobs=1)  # threads would only slow anchor-exp's small batches
    order = np.random.default_rng(0).permutation(len(training.classes))
    pool, fresh = training.values[order[:POOL_ROWS]], training.values[order[POOL_ROWS:]]
    alerts = fresh[training.is_attack[order[POOL_ROWS:]] & verdicts(forest, fresh)][:count]
    ours(forest, pool)(pool[0])  # loads the compiled code

    print("| Search | ms per anchor | Precision | Lowest precision | Coverage | On altered rows | Tests |")
    print("|---" * 7 + "|")
    seconds = []
    for name, search in (("rulegen", ours), ("anchor-exp", peer)):
        results = measure(search(forest, pool), alerts, forest, fresh)
        spent, precision, coverage, altered, tests = results.mean(axis=0)
        seconds.append(spent)
        lowest = results[:, 1].min()
        shares = " | ".join(f"{share:.3f}" for share in (precision, lowest, coverage, altered))
        print(f"| {name} | {spent * 1000:,.1f} | {shares} | {tests:.1f} |")
    print(f"\nMeans over {len(alerts)} true alerts. rulegen is {seconds[1] / seconds[0]:,.0f} times as fast.")


if __name__ == "__main__":
    main()
