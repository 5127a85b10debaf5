import numpy as np

from rulegen.packets.kitnet import MOST_INPUTS, cluster_features, train_kitnet


def families(rows, seed, sizes=(10, 10, 10)):
    """Columns of one family move together."""
    random = np.random.default_rng(seed)
    causes = np.repeat(random.uniform(0, 6, (rows, len(sizes))), sizes, axis=1)
    return np.exp(causes + random.normal(0, 0.05, causes.shape))


def test_columns_that_move_together_share_an_autoencoder():
    order = np.random.default_rng(0).permutation(30)
    found = cluster_features(np.log(families(500, 0))[:, order])
    assert sorted(sorted(order[found == one] // 10) for one in set(found)) == [[0] * 10, [1] * 10, [2] * 10]


def test_no_autoencoder_has_more_than_ten_inputs():
    rows = np.column_stack([families(500, 0, [47]), np.ones((500, 3))])
    assert np.bincount(cluster_features(rows)).max() == MOST_INPUTS


def test_ordinary_values_in_an_impossible_combination_score_high():
    kitnet, unseen = train_kitnet(families(3000, 0)), families(500, 1)
    shuffled = np.random.default_rng(0).permuted(unseen, axis=0)
    assert np.quantile(kitnet(shuffled), 0.01) > 2 * kitnet(unseen).max()


def test_the_same_seed_gives_the_same_scores():
    rows = families(300, 0)
    assert train_kitnet(rows, 3)(rows).tolist() == train_kitnet(rows, 3)(rows).tolist()
