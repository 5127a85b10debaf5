"""The bitset and histogram arithmetic against plain NumPy, through the search's own score."""

import numpy as np
import pytest

from rulegen.core.features import Feature
from rulegen.mining.candidates import Bound, Levels, passes_all, size
from rulegen.mining.selection.anneal import Goal
from rulegen.mining.selection.histograms import EXCLUSION_TOLL, NEGATION_TOLL
from rulegen.mining.selection.sample import MAX_BINS, choose_bins
from rulegen.mining.selection.search import Search
from rulegen.mining.selection.thresholds import place_thresholds, round_between
from tests.mining.selection.planted import problem_of, training_set


def toll(test):
    if isinstance(test, Levels):
        return EXCLUSION_TOLL * test.negated
    return NEGATION_TOLL * (test.or_missing if isinstance(test, Bound) else not test.present)


@pytest.mark.parametrize("seed", range(12))
def test_the_score_is_the_true_cost_of_the_rules(seed):
    random = np.random.default_rng(seed)
    rows = int(random.integers(200, 3000))
    values = np.column_stack(
        [random.lognormal(size=(rows, 3)), random.integers(0, 31, rows), random.integers(0, 2, rows)]
    )
    values[random.random(values.shape) < 0.15] = np.nan
    features = [
        *(Feature(name, "number") for name in "abc"),
        Feature("d", "code", tuple(range(30))),
        Feature("e", "flag", (0, 1)),
    ]
    cases = np.sort(random.integers(0, rows, rows)) if seed % 2 else np.arange(rows)
    first = np.searchsorted(cases, cases)
    attack = (np.sin(np.nan_to_num(values, nan=-1) @ random.normal(size=5) / 3) + random.normal(size=rows) / 3 > 0.3)[
        first
    ]
    weights = random.integers(1, 9, rows)[first].astype(float)
    problem = problem_of(training_set(values, attack, features, weights, cases))
    search = Search(problem.sample, problem.binning, np.zeros(problem.binning.slots[-1], np.float32), 5, seed)

    found = search.run(Goal(25, 1.0, 2.0), 2e7)

    hit = np.isin(cases, cases[np.any([passes_all(tests, values) for tests in found.tests], axis=0)])
    scaled = problem.training.weights * (first == np.arange(rows))
    cost = scaled[attack & ~hit].sum() + 2 * scaled[~attack & hit].sum()
    assert 0 < found.size <= 25
    assert found.score == pytest.approx(
        cost + sum(size(tests) + sum(map(toll, tests)) for tests in found.tests), rel=1e-5
    )


def test_a_frequent_value_gets_a_bin_of_its_own():
    column = np.append(np.random.default_rng(0).random(20_000) * 1000, np.full(300, 444.0))
    binning = choose_bins(training_set(column[:, None], column == 444))
    bins = binning.apply(column[:, None])[:, 0]
    assert 200 < binning.counts[0] <= MAX_BINS
    assert np.sum(bins == bins[-1]) == 300


@pytest.mark.parametrize(
    ("low", "high", "whole", "expected"),
    [
        (40, 60, True, 50),
        (0, 1, True, 0),
        (1729, 1730, True, 1729),
        (60, 10**7, True, 20_000),
        (0.12, 0.19, False, 0.15),
    ],
)
def test_thresholds_are_round(low, high, whole, expected):
    assert round_between(low, high, whole=whole, unit=1) == expected


def test_a_rounded_threshold_stays_in_its_gap():
    random = np.random.default_rng(0)
    for _ in range(2000):
        low = random.normal() * 10.0 ** random.integers(-9, 12)
        high = max(low + abs(low) * 10.0 ** random.integers(-16, 3), np.nextafter(low, np.inf))
        assert low <= round_between(low, high, whole=False, unit=10.0 ** random.integers(-9, 3)) < high


def test_a_clean_gap_between_attacks_and_benign_rows_is_always_cut():
    column = np.random.default_rng(0).random(20_000)
    attack = column > 0.61234
    bins = choose_bins(training_set(column[:, None], attack)).apply(column[:, None])[:, 0]
    assert bins[~attack].max() < bins[attack].min()


@pytest.mark.parametrize(
    ("attacks", "bound", "expected"),
    [
        (np.linspace(100.5, 1729.4, 5000), Bound(0, False, 1729.4), 1800),
        (np.arange(1.0, 50), Bound(0, True, 0.0), 0),
        (np.full(50, 900.0), Bound(0, True, 0.0), 850),
    ],
)
def test_a_wary_threshold_stays_near_its_attacks(attacks, bound, expected):
    column = np.append(attacks, [0, 0, 90_000] if bound.above else [90_000])
    training = training_set(column[:, None], np.arange(len(column)) < len(attacks))
    ((placed,),) = place_thresholds([(bound,)], problem_of(training).tally, 100.0, np.inf, wary=True)
    assert placed.threshold == expected
