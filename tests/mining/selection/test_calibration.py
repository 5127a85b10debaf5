import numpy as np
import pytest

from rulegen.mining.selection.calibration import _climb, _Rung, _settle
from tests.mining.selection.planted import problem_of, training_set

BENIGN, ATTACKS, TARGET = 10_000, 5000, 10


def settle(trials):
    """The penalty chosen, and those tried, when cross-validation gives these false hits and attacks caught in turn."""
    classes = np.repeat([0, 1], [BENIGN, ATTACKS])
    problem = problem_of(training_set(classes[:, None], classes), max_fpr=TARGET / BENIGN)
    tried = []

    def held_out(penalty):
        tried.append(penalty)
        return _Rung(penalty, np.array(trials[len(tried) - 1], dtype=float), [])

    return _settle(*_climb(problem, held_out), TARGET)[1], tried


def test_a_budget_that_already_holds_costs_nothing():
    penalty, tried = settle([(4, 4900)])
    assert (penalty.false_cost, penalty.blends, len(tried)) == (1, False, 1)


def test_one_unlucky_trial_does_not_end_the_climb():
    penalty, tried = settle([(200, 4900), (100, 4800), (85, 4300), (10, 3500)])
    assert len(tried) == 4
    assert penalty.blends
    assert penalty.false_cost > tried[2].false_cost * 0.99


def test_a_penalty_that_loses_attacks_as_fast_as_false_hits_is_undone():
    penalty, tried = settle([(100, 5000), (99, 4990), (70, 3500), (40, 2000)])
    assert (penalty.false_cost, penalty.blends, len(tried)) == (1, False, 4)


def test_the_cost_lies_where_the_trials_cross_the_target():
    penalty, tried = settle([(60, 4900), (28, 4850), (16, 4800), (6.25, 4700)])
    # 10 is the geometric mean of 16 and 6.25.
    assert penalty.false_cost == pytest.approx(np.sqrt(tried[2].false_cost * tried[3].false_cost))
