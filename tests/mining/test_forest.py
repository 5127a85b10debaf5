from dataclasses import replace

import numpy as np
import pytest
from joblib import parallel_config

from rulegen.core.features import Feature
from rulegen.mining.candidates import merged, passes_all
from rulegen.mining.forest import reached_leaves, train_forest
from rulegen.mining.method_input import SplitReader
from tests.mining.planted import PORT, noisy, numbers, training_set


@pytest.fixture(scope="module")
def forest():
    return train_forest(noisy(), seed=0)


def test_both_scorers_give_scikit_learns_answers(forest):
    values = noisy(3000, seed=5).values
    random = np.random.default_rng(0)
    # Values on thresholds and a hair either side, and gaps in fields that had none in training.
    splits = random.choice([node for node in forest.splits if forest.stored.feature[node] < PORT], 1500)
    nudge = 1 + random.choice([-1e-7, -3e-8, 0, 3e-8, 1e-7], 1500)
    values[np.arange(1500), forest.stored.feature[splits]] = forest.stored.low[splits] * nudge
    values[random.random(values.shape) < 0.05] = np.nan
    expected = forest.estimator.predict_proba(forest.columns.encode(values))[:, 1]
    assert expected.std() > 0.1
    np.testing.assert_allclose(forest.stored.score(values), expected, atol=1e-12)
    np.testing.assert_array_equal(forest.score(values), forest.stored.score(values))
    assert forest.stored.score(values[:1]) == forest.stored.score(values)[0]
    assert len(forest.score(values[:0])) == len(forest.stored.score(values[:0])) == 0


def test_a_path_read_as_tests_holds_exactly_the_rows_of_its_leaf(forest):
    values, reader = forest.training.values, SplitReader(forest)
    for leaves in reached_leaves(forest.stored, values)[:3]:
        for leaf in np.unique(leaves).tolist():
            np.testing.assert_array_equal(passes_all(reader.path(leaf), values), leaves == leaf)
            np.testing.assert_array_equal(passes_all(merged(reader.path(leaf)), values), leaves == leaf)


def test_out_of_bag_scores_are_scikit_learns(forest):
    training = forest.training
    votes = np.array([tree.predict_proba(forest.columns.encode(training.values))[:, 1] for tree in forest.estimator])
    for tree, seen in enumerate(forest.estimator.estimators_samples_):
        votes[tree, seen] = np.nan
    left_out = ~np.isnan(votes).all(axis=0)
    assert left_out.mean() > 0.99
    np.testing.assert_allclose(forest.out_of_bag()[left_out], np.nanmean(votes[:, left_out], axis=0))


@pytest.mark.parametrize("budget", [0.01, 0.05])
def test_the_threshold_keeps_its_budget_on_new_rows(forest, budget):
    fresh = noisy(20_000, seed=9)
    rate = np.mean(forest.score(fresh.values)[~fresh.is_attack] > forest.threshold(budget))
    assert budget / 4 < rate < budget * 1.5


def test_without_a_budget_the_threshold_has_the_fewest_errors(forest):
    def errors(threshold):
        return forest.training.weights[(forest.out_of_bag() > threshold) != forest.training.is_attack].sum()

    assert errors(forest.threshold(1)) == min(map(errors, np.unique(forest.out_of_bag())))


def test_threads_do_not_change_the_forest(forest):
    with parallel_config(backend="sequential"):
        alone = train_forest(noisy(), seed=0)
    np.testing.assert_array_equal(alone.out_of_bag(), forest.out_of_bag())
    assert not np.array_equal(train_forest(noisy(), seed=1).out_of_bag(), forest.out_of_bag())


def test_a_rare_class_is_not_drowned():
    values = np.random.default_rng(0).random((60_000, 2))
    classes = (values[:, 0] > 0.5).astype(int)
    values[:8], classes[:8] = values[:8] * 0.01 + 0.2, 2
    forest = train_forest(training_set(numbers(2), values, classes), seed=0, rows_per_tree=2000)
    assert forest.score(np.array([[0.205, 0.205]])) > 0.5


@pytest.mark.parametrize("lighten", ["weights", "cases"])
def test_weights_and_cases_settle_a_contradiction(lighten):
    # At value 1, 300 benign rows contradict 100 attack rows.
    values = np.repeat([0.0, 1, 1, 2], [300, 300, 100, 500])[:, None]
    training = training_set(numbers(1), values, np.repeat([0, 1], 600))
    doubtful = (values[:, 0] == 1) & ~training.is_attack
    light = {"weights": np.where(doubtful, 0.01, 1), "cases": np.where(doubtful, -1, training.cases)}
    assert train_forest(training, 0).score(np.ones((1, 1))) < 0.4
    assert train_forest(replace(training, **{lighten: light[lighten]}), 0).score(np.ones((1, 1))) > 0.9


def test_codes_are_not_split_by_order():
    codes = np.repeat([0.0, 1, 2, 3, 5, 6], [900, 100, 100, 100, 100, 100])[:, None]
    training = training_set([Feature("port", "code", tuple(range(7)))], codes, codes[:, 0] > 0)
    forest = train_forest(training, 0)
    inner = forest.stored.high[forest.splits] - forest.stored.low[forest.splits]
    assert len(inner) and (inner == 1).all()
