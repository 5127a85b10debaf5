from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import binomtest

from rulegen.core.features import Feature
from rulegen.core.schemas import load_schema
from rulegen.mining.candidates import Bound, Candidate, Levels, Presence, is_absence
from rulegen.mining.forest import train_forest
from rulegen.mining.selection.problem import Preferences
from rulegen.mining.selection.selector import Selector, select_as_proposed
from tests.mining.selection.planted import hits, problem_of, select, total_size, training_set

PORTS = (22, 53, 80, 443, 445, 3389)


def planted(rows, seed):
    random = np.random.default_rng(seed)
    values = np.column_stack([random.integers(0, 1000, (rows, 4)), random.integers(0, 6, rows)]).astype(float)
    values[random.random(rows) < 0.2, 2] = np.nan
    first = (values[:, 0] > 700) & (values[:, 1] <= 300)
    second = np.isin(values[:, 4], (0, 5)) & np.isnan(values[:, 2]) & (values[:, 3] > 200)
    features = [*(Feature(f"x{index}", "number") for index in range(4)), Feature("port", "code", PORTS)]
    return training_set(values, np.where(first, 1, 2 * second), features)


def test_planted_rules_are_found_through_label_noise():
    training, fresh = planted(8000, 0), planted(8000, 1)
    training.classes[::97] = 0
    selection = select(training)
    assert np.mean(hits(selection, fresh.values) != fresh.is_attack) < 0.003
    assert [rule.attack for rule in selection.rules] == [1, 2]
    assert {Presence(2, False), Levels(4, (0, 5))} < set(selection.rules[1].tests)
    assert total_size(selection) == 6


@pytest.mark.parametrize("seed", range(4))
def test_the_search_matches_exhaustive_search(seed):
    random = np.random.default_rng(seed)
    values = random.integers(0, 5, (600, 3)).astype(float)
    attack = random.random(600) < 1 / (1 + np.exp(-3 * np.sin(values @ random.normal(size=3) / 2)))
    tests = [side(values[:, f], t) for f, t, side in product(range(3), range(4), (np.greater, np.less_equal))]
    sets = [*tests, *(join(a, b) for a, b in combinations(tests, 2) for join in (np.logical_and, np.logical_or))]
    fewest = min(np.sum(hit != attack) for hit in sets)
    selection = select(training_set(values, attack), max_conditions=2)
    assert total_size(selection) <= 2
    assert np.sum(hits(selection, values) != attack) <= fewest + 1  # a condition must save more than one error


def overlapping(rows, seed):
    random = np.random.default_rng(seed)
    attack = random.random(rows) < 0.3
    return training_set(random.normal(size=(rows, 6)) + attack[:, None] * [2.5, 2.5, 1, 0, 0, 0], attack)


def test_the_budget_holds_on_unseen_rows():
    training, fresh = overlapping(12_000, 0), overlapping(15_000, 1)
    loose, tight = (hits(select(training, max_fpr=budget), fresh.values) for budget in (1, 0.003))
    benign = ~fresh.is_attack
    assert loose[benign].mean() > 0.015
    assert binomtest(int(tight[benign].sum()), int(benign.sum()), 0.003, alternative="greater").pvalue > 0.01
    assert tight[fresh.is_attack].mean() > 0.55


def test_a_rare_class_is_not_traded_for_a_common_one():
    random = np.random.default_rng(0)
    values = random.random((20_000, 4))
    classes = (values[:, 0] + values[:, 1] > 1.2).astype(int)  # every further condition saves dozens here
    rare = np.flatnonzero(classes == 0)[:12]
    classes[rare], values[rare, 2], values[rare, 3] = 2, 2.0, 2.0
    selection = select(training_set(values, classes), max_conditions=7)
    assert hits(selection, values)[rare].all()
    assert total_size(selection) <= 7


def test_a_class_that_looks_benign_is_named_with_the_reason():
    values = np.random.default_rng(0).random((4000, 2))
    classes = (values[:, 0] > 0.8).astype(int)
    classes[np.flatnonzero(classes == 0)[:40]] = 2
    assert "tells most of it from benign" in select(training_set(values, classes)).why_low[2]


def test_weights_decide_which_error_is_worse():
    values = np.repeat([[0.0], [1.0], [1.0], [2.0]], 100, axis=0)
    classes = np.repeat([0, 0, 1, 1], 100)
    for heavier, caught in ((0, False), (1, True)):
        selection = select(training_set(values, classes, weights=np.where(classes == heavier, 5.0, 1.0)))
        assert hits(selection, np.array([[1.0], [2.0]])).tolist() == [caught, True]


def test_one_hit_catches_a_case_and_more_earn_nothing():
    random = np.random.default_rng(0)
    values = random.random((3000 + 20 * 30, 3))
    cases = np.append(np.arange(3000), 3000 + np.repeat(np.arange(20), 30))
    values[3000::30, 0] = 5  # one telling row in each case
    values[3000:3090, 1] = 5  # many rows, but of only three cases
    selection = select(training_set(values, cases >= 3000, cases=cases), max_conditions=1)
    assert [test.feature for rule in selection.rules for test in rule.tests] == [0]


def test_no_rule_is_only_absences_and_items_are_never_negated():
    values = (np.random.default_rng(0).random((3000, 4)) < 0.5).astype(float)
    attack = (values[:, 0] == 0) & (values[:, 1] == 0)
    flags = [Feature(f"f{index}", "flag", (0, 1)) for index in range(4)]
    for rule in select(training_set(values, attack, flags)).rules:
        assert not all(is_absence(test, flags) for test in rule.tests)
    items = [Feature(f"f{index}", "item", (0, 1)) for index in range(4)]
    (rule,) = select(
        training_set(values, (values[:, 0] + values[:, 1] == 2) & (values[:, 2] + values[:, 3] > 0), items),
        max_conditions=2,
    ).rules
    assert set(rule.tests) == {Levels(0, (1,)), Levels(1, (1,))}


def test_a_rule_keeps_its_proposer_and_moves_its_threshold():
    random = np.random.default_rng(0)
    values = random.random((4000, 3)) * 100
    values[:, 0] += 200 * (values[:, 0] > 60)
    training = training_set(values, values[:, 0] > 60)
    proposed = Candidate((Bound(0, True, 270.0),), 1, "paths")
    (rule,) = select(training, [proposed]).rules
    assert rule.origin == proposed
    assert rule.tests == (Bound(0, True, 100.0),)
    (kept,) = select_as_proposed(problem_of(training), [proposed, Candidate((Bound(1, True, 50.0),), 1, "paths")]).rules
    assert kept.tests == proposed.tests


def two_equal_fields(names):
    attack = np.arange(2000) % 4 == 0
    values = np.column_stack([attack * 100.0, attack * 100.0, np.where(attack, 0, np.arange(2000) % 2)])
    features = [*(Feature(name, "number") for name in names), Feature("Protocol", "code", (6, 17))]
    return training_set(values, attack, features)


@pytest.mark.parametrize("names", [("FWD_Init_Win_Bytes", "Flow_Duration"), ("Flow_Duration", "FWD_Init_Win_Bytes")])
def test_among_equals_the_portable_field_wins_and_context_is_added(names):
    (rule,) = select(two_equal_fields(names), preferences=Preferences(load_schema("cicflowmeter"))).rules
    assert [test.feature for test in rule.tests] == [2, names.index("Flow_Duration")]


@pytest.mark.parametrize("noisy", [0, 1])
def test_background_traffic_breaks_ties(noisy):
    background = np.zeros((500, 3))
    background[:100, noisy] = 100
    (rule,) = select(two_equal_fields(("a", "b")), preferences=Preferences(background=background)).rules
    assert [test.feature for test in rule.tests] == [1 - noisy]


def test_smaller_sets_are_smaller_and_worse():
    training = overlapping(5000, 0)
    selector = Selector(problem_of(training, max_conditions=20))
    tally = selector.problem.tally
    errors = [sum(tally.errors(tally.any_hit(rules))) for rules in selector.smaller_sets(selector.select([]))]
    assert len(errors) > 4
    assert errors[0] > 1.5 * errors[-1]


@pytest.mark.parametrize("wide", [0, 1])
def test_of_two_fields_that_fit_equally_the_one_with_a_margin_wins(wide):
    random = np.random.default_rng(0)
    attack = np.arange(4000) >= 2000
    values = random.uniform(90, 100, (4000, 2))
    values[attack] += 11
    values[attack, wide] *= 1000
    (rule,) = select(training_set(values, attack)).rules
    assert [test.feature for test in rule.tests] == [wide]


def test_a_list_of_all_values_is_written_as_unset():
    column = np.arange(900) % 3.0
    column[column == 2] = np.nan
    high = np.arange(900) % 2
    features = [Feature("mfa", "code", ("false", "true")), Feature("calls", "number")]
    (rule,) = select(training_set(np.column_stack([column, high]), np.isnan(column) * high, features)).rules
    assert rule.tests == (Presence(0, False), Bound(1, True, 0))


def test_fields_that_the_forest_hardly_uses_fit_fewer_accidents():
    random = np.random.default_rng(0)
    values = random.normal(size=(900, 120))
    training = training_set(values, values[:, 0] + values[:, 1] > 1)

    def accidents(problem):
        return sum(test.feature > 1 for rule in Selector(problem).select([]).rules for test in rule.tests)

    noisy = replace(training, classes=training.classes ^ (random.random(900) < 0.02))
    problem = problem_of(noisy, max_conditions=30)
    assert 2 * accidents(problem.guided_by(train_forest(noisy, 0).importances)) < accidents(problem)


@pytest.mark.parametrize("port", [80, 6667])
def test_a_well_known_port_alone_is_no_rule(port):
    attack = np.arange(400) % 4 == 0
    sizes = np.where(attack, 300, np.arange(400) % 7 * 100)
    features = [Feature("id.resp_p", "code", (53, port)), Feature("orig_bytes", "number")]
    training = training_set(np.column_stack([attack, sizes]), attack, features)
    selection = select(training, preferences=Preferences(load_schema("zeek-conn")))
    assert (len(selection.rules[0].tests) > 1) == (port == 80)
    assert hits(selection, training.values)[attack].all()


def test_a_class_lost_to_wrong_labels_is_blamed_on_the_budget_with_the_rate_it_needs():
    values = np.random.default_rng(0).integers(0, 2, (8000, 2)).astype(float)
    classes = values[:, 0].astype(int)
    classes[np.flatnonzero(classes)[::100]] = 0
    wrong = values[classes == 0, 0].mean()
    reason = select(training_set(values, classes), max_fpr=0.001).why_low[1]
    assert f"hit {wrong:.2%} of benign" in reason
    assert "attacks labelled benign" in reason
