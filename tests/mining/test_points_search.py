"""The search for points, against planted scorecards and a general-purpose optimiser."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import binomtest

from rulegen.core.features import Feature
from rulegen.mining.candidates import Bound, passes_all
from rulegen.mining.points.anneal import Annealer
from rulegen.mining.points.scorecard import Scorecard, in_lowest_terms, with_rarer_bounds, with_threshold
from rulegen.mining.points.search import SOFT, find_scorecard
from rulegen.mining.selection.problem import Penalty
from rulegen.mining.selection.search import pack_rules
from tests.mining.selection.planted import hits, problem_of, select, training_set


def scored(rows, seed, noise=0.0):
    """A narrow range is enough alone. Otherwise it takes two of three signs, or all three beside one of innocence."""
    random = np.random.default_rng(seed)
    values = random.integers(0, 100, (rows, 7)).astype(float)
    signs = (values[:, :3] > 69).sum(axis=1) - (values[:, 3] > 79)
    attack = (signs >= 2) | ((values[:, 4] > 40) & (values[:, 4] <= 44))
    return training_set(values, attack ^ (random.random(rows) < noise))


def card_for(training, may_subtract=True, false_cost=1.0, **limits):
    return find_scorecard(problem_of(training, **limits), [], [], false_cost, may_subtract).card


def alerts(card, training):
    return card.sums(training.values) >= card.threshold


def test_a_planted_scorecard_is_found_through_label_noise_and_again_alike():
    training, fresh = scored(6000, 0, noise=0.02), scored(6000, 1)
    card = card_for(training, max_conditions=6)
    assert (alerts(card, fresh) != fresh.is_attack).mean() < 0.01
    assert (hits(select(training, max_conditions=6), fresh.values) != fresh.is_attack).mean() > 0.05
    assert card.size == 6 and sum(points < 0 for points in card.points) == 1
    assert card_for(training, max_conditions=6) == card


def test_spare_conditions_do_not_repeat_a_signal():
    training = scored(3000, 0)
    shown = [passes_all(tests, training.values) for tests in card_for(training, may_subtract=False).signals]
    alike = [(one & other).sum() / (one | other).sum() for at, one in enumerate(shown) for other in shown[:at]]
    assert len(shown) >= 4 and max(alike) < 0.9


def test_no_list_of_values_is_repeated_to_outweigh_the_threshold():
    random = np.random.default_rng(0)
    calls, signs = random.integers(0, 40, 6000), random.random((6000, 8)) < 0.3
    attack = (calls < 6) | (signs.sum(axis=1) > 4)
    features = [Feature("call", "code", tuple(range(40))), *(Feature(f"x{at}", "item", (0, 1)) for at in range(8))]
    training = training_set(np.column_stack([calls, signs]), attack, features)
    card = card_for(training, may_subtract=False)
    lists = [test.levels for test, *others in card.signals if test.feature == 0 and not others]
    assert (alerts(card, training) != attack).mean() < 0.002
    assert sorted(value for one in lists for value in one) == list(range(6))


def test_the_budget_holds_on_fresh_rows():
    def overlapping(seed):
        random = np.random.default_rng(seed)
        attack = np.arange(12_000) % 3 == 0
        return training_set((random.normal(size=(12_000, 6)) + attack[:, None]).round(1), attack)

    card, fresh = card_for(overlapping(0), false_cost=10.0, max_fpr=0.01, max_conditions=12), overlapping(1)
    hit, benign = alerts(card, fresh), ~fresh.is_attack
    assert binomtest(int(hit[benign].sum()), int(benign.sum()), 0.01, alternative="greater").pvalue > 0.05
    assert hit[fresh.is_attack].mean() > 0.3


def test_under_a_budget_the_threshold_lies_just_below_the_attacks():
    values = np.repeat([[1, 1, 1], [1, 0, 0], [0, 0, 0]], 100, axis=0)
    tally = problem_of(training_set(values, values[:, 1])).tally
    card = Scorecard(tuple((Bound(at, True, 0),) for at in range(3)), (10, 10, 10), 15)
    assert [with_threshold(card, tally, allowance, 0.02).threshold for allowance in (np.inf, 0.2)] == [15, 30]


@pytest.mark.parametrize("signals", [5, 70])  # more than 64 take a second word of each pattern
def test_the_weights_are_those_of_a_general_optimiser(signals):
    random = np.random.default_rng(0)
    shown = random.random((2500, signals)) < 2 / signals
    attack = random.random(2500) < expit(shown @ random.uniform(-1, 2, signals) - 1.5)
    training = training_set(shown.astype(float), attack, [Feature(f"x{at}", "number") for at in range(signals)])
    problem, scale = problem_of(training, max_conditions=100), replace(SOFT, heaviest=8.0, power=0.01).scale(True)
    search = Annealer(problem, Penalty(), problem.sample, scale, [(Bound(at, True, 0.0),) for at in range(signals)], 0)
    search.resume(search.now, scale, 0.1)
    search.run(1.0, 0.0, pack_rules([], problem.binning), easy_rows=10**6)

    def loss(weights):
        right = expit(np.where(attack, 1, -1) * (shown @ weights[:-1] + weights[-1]))
        return 0.6 * ((1 - right**0.01) / 0.01).sum() + scale.ridge * (weights[:-1] ** 2).sum() / 2

    found = search.best.weights[[*range(signals), -1]]
    assert loss(found) == pytest.approx(minimize(loss, np.zeros(signals + 1), method="L-BFGS-B").fun, abs=0.5)


def test_last_touches_change_no_verdict():
    training = scored(2000, 0)
    signals = ((Bound(0, False, 69),), (Bound(1, True, 69),), (Bound(3, False, 79),), (Bound(5, True, 9),))
    card = Scorecard(signals, (-4, 6, 2, 0), 3)
    tidy = in_lowest_terms(with_rarer_bounds(card, training))
    assert tidy == Scorecard(((Bound(1, True, 69),), (Bound(0, True, 69),), (Bound(3, True, 79),)), (3, 2, -1), 3)
    assert (alerts(tidy, training) == alerts(card, training)).all()
