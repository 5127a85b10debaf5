"""The random forest, attack against benign, that the methods explain and the rules are compared with."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rulegen.core.forest import LARGEST, Forest, as_float32, tree_input
from rulegen.jit import entry_point
from rulegen.mining.training import TrainingSet

# The columns that scikit-learn's trees split on, chosen so that every split reads as a test of a rule.


NUMBER = -1
MISSING = -2
MAX_LEVELS = 32  # per code


@dataclass(frozen=True, eq=False)
class TreeColumns:
    """A number is one column. A code is a yes/no column per level, as its order means nothing."""

    feature: np.ndarray
    level: np.ndarray  # NUMBER, MISSING or the level that the column marks

    def encode(self, values: np.ndarray) -> np.ndarray:
        encoded = np.empty((len(values), len(self.feature)), dtype=np.float32, order="F")
        for index, (feature, level) in enumerate(zip(self.feature, self.level, strict=True)):
            column = values[:, feature]
            if level == NUMBER:
                encoded[:, index] = as_float32(column)
            else:
                encoded[:, index] = np.isnan(column) if level == MISSING else column == level
        return encoded


def choose_columns(training: TrainingSet, row_weights: np.ndarray) -> TreeColumns:
    pairs = [
        (index, level)
        for index, feature in enumerate(training.features)
        for level in ([NUMBER] if feature.is_ordered else _marked_levels(training, index, row_weights))
    ]
    return TreeColumns(*np.array(pairs).T)


def _marked_levels(training: TrainingSet, index: int, row_weights: np.ndarray) -> list[int]:
    feature, column = training.features[index], training.values[:, index]
    missing = np.isnan(column)
    if feature.is_yes_no:
        return [0, 1, MISSING] if missing.any() else [1]
    named = len(feature.levels)
    mass = np.bincount(np.where(missing, named, column).astype(np.intp), row_weights, named + 1)[:named]
    common = np.argsort(-mass, kind="stable")[: min(MAX_LEVELS, np.count_nonzero(mass))].tolist()
    return sorted(common) + [MISSING] * bool(missing.any() or not common)


# Compiled walks through a stored forest, for the many rows that learning scores.


_LANES = 16  # rows that walk side by side, so that one row's memory wait hides behind the others' work
_CHUNK_ROWS = 16384

Nodes = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def nodes_of(forest: Forest) -> Nodes:
    return forest.feature, forest.low, forest.high, forest.inside


def reached_leaves(forest: Forest, values: np.ndarray) -> np.ndarray:
    """(trees, rows): the leaf that each row of a feature matrix reaches."""
    leaves = np.empty((len(forest.roots), len(values)), dtype=np.uint32)
    nodes = nodes_of(forest)
    for start in range(0, len(values), _CHUNK_ROWS):
        rows = tree_input(values[start : start + _CHUNK_ROWS])
        everyone = np.arange(len(rows), dtype=np.uint32)
        for tree, root in enumerate(forest.roots):
            walk(nodes, root, rows, everyone, leaves[tree, start : start + _CHUNK_ROWS])
    return leaves


@entry_point
def walk(nodes: Nodes, root: np.uint32, rows: np.ndarray, chosen: np.ndarray, leaves: np.ndarray) -> None:
    """Sets `leaves[i]` to the leaf that row `chosen[i]` reaches in one tree."""
    feature, low, high, inside = nodes
    one = np.uint32(1)
    for start in range(0, len(chosen), _LANES):
        first, last = np.uint64(start), np.uint64(min(start + _LANES, len(chosen)))
        for lane in range(first, last):
            leaves[lane] = root
        moved = one
        while moved:
            moved = np.uint32(0)
            for lane in range(first, last):
                node = leaves[lane]
                value = rows[chosen[lane], feature[node]]
                # Arithmetic in place of a branch, which could not be predicted.
                within = np.uint32((value > low[node]) & (value <= high[node]))
                following = np.uint32(node + one + within * (inside[node] - node - one))
                moved = np.uint32(moved | (following ^ node))
                leaves[lane] = following


# Training the forest.


TREES = 40
DEPTH = 20
ROWS_PER_TREE = 12_000
_ATTACKS_FOR_GAP = 5000
_ALL = slice(None)
_MAX_DRAWS_PER_ROW = 1.5  # on average in a class, which leaves each row out of a fifth of the trees


@dataclass(frozen=True, eq=False)
class TrainedForest:
    training: TrainingSet
    columns: TreeColumns
    estimator: Any  # scikit-learn's RandomForestClassifier, on `columns`

    def score(self, values: np.ndarray) -> np.ndarray:
        """The attack probability of each row of a feature matrix."""
        total = np.zeros(len(values))
        for leaves in reached_leaves(self.stored, values):
            total += self.stored.attack_share[leaves]
        return total / len(self.stored.roots)

    def out_of_bag(self, rows: np.ndarray | slice = _ALL) -> np.ndarray:
        """Each training row's score by the trees that did not see it, or by all trees if all saw it."""
        values = self.training.values[rows]
        total, voters = np.zeros(len(values)), np.zeros(len(values))
        for leaves, seen in zip(reached_leaves(self.stored, values), self.estimator.estimators_samples_, strict=True):
            unseen = np.ones(len(self.training.classes), bool)
            unseen[seen] = False
            total += self.stored.attack_share[leaves] * unseen[rows]
            voters += unseen[rows]
        scores = total / np.maximum(voters, 1)
        scores[voters == 0] = self.score(values[voters == 0])
        return scores

    def threshold(self, max_fpr: float) -> float:
        """The lowest score with at most this share of benign cases above it, out of bag.

        With `max_fpr` of 1 or more, it is the threshold with the fewest weighted errors.
        """
        training = self.training
        # Under a budget, the attacks only say how far above the benign scores the threshold may go.
        stride = 1 + (max_fpr < 1) * (np.count_nonzero(training.is_attack) // _ATTACKS_FOR_GAP)
        is_drawn = np.unique(training.cases, return_inverse=True)[1] % stride == 0
        rows = np.flatnonzero(~training.is_attack | is_drawn)
        _, first, case_of_row = np.unique(training.cases[rows], return_index=True, return_inverse=True)
        first_rows, case_scores = rows[first], np.zeros(len(first))
        np.maximum.at(case_scores, case_of_row, self.out_of_bag(rows))
        scores, rank = np.unique(case_scores, return_inverse=True)
        weights, is_attack = training.weights[first_rows], training.is_attack[first_rows]
        # Entry i is for a threshold between scores[i] and the next one.
        missed = np.bincount(rank, weights * is_attack).cumsum()
        passed = np.bincount(rank, weights * ~is_attack).cumsum()
        false_hits = passed[-1] - passed
        best = np.argmin(missed + false_hits) if max_fpr >= 1 else np.argmax(false_hits <= max_fpr * passed[-1])
        return float(scores[best] + np.append(scores, 1.0)[best + 1]) / 2

    @cached_property
    def stored(self) -> Forest:
        sizes = np.array([tree.node_count for tree in self._trees])
        roots = sizes.cumsum() - sizes
        right = self._joined("children_right")
        leaf = right < 0
        level = self.columns.level[self.column]
        cut = np.minimum(self._joined("threshold"), LARGEST)
        # The float32 at or below a threshold parts float32 values just as the threshold does.
        rounded = cut.astype(np.float32)
        rounded = np.where(rounded > cut, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        numbers_high = np.where(self._joined("missing_go_to_left"), LARGEST, np.inf)
        kinds = [leaf, level == NUMBER, level == MISSING]
        return Forest(
            roots=roots.astype(np.uint32),
            feature=np.where(leaf, 0, self.columns.feature[self.column]).astype(np.uint32),
            low=np.select(kinds, [-np.inf, rounded, LARGEST], level - 0.5).astype(np.float32),
            high=np.select(kinds, [np.inf, numbers_high, np.inf], level + 0.5).astype(np.float32),
            inside=np.where(leaf, np.arange(len(leaf)), right + np.repeat(roots, sizes)).astype(np.uint32),
            attack_share=np.where(leaf, self.node_share, 0.0),
        )

    @cached_property
    def column(self) -> np.ndarray:
        """Per stored node, the column that it splits on. Zero at leaves."""
        return np.maximum(self._joined("feature"), 0)

    @cached_property
    def node_share(self) -> np.ndarray:
        """Per stored node, the share of attacks among the draws that reached it."""
        return self._joined("value")[:, 0, -1].copy()

    @cached_property
    def cover(self) -> np.ndarray:
        """Per stored node, how many of its tree's draws reached it."""
        return self._joined("weighted_n_node_samples")

    @cached_property
    def splits(self) -> np.ndarray:
        """The stored nodes that are not leaves."""
        return np.flatnonzero(self._joined("children_right") >= 0)

    @cached_property
    def parent(self) -> np.ndarray:
        """Per stored node, the node above it. Minus one at roots."""
        parent = np.full(len(self.cover), -1)
        parent[self.splits + 1] = parent[self.stored.inside[self.splits]] = self.splits
        return parent

    @cached_property
    def gain(self) -> np.ndarray:
        """Per stored node, the fall in impurity at its split."""
        impurity, splits = self._joined("impurity") * self.cover, self.splits
        gain = np.zeros(len(impurity))
        gain[splits] = impurity[splits] - impurity[splits + 1] - impurity[self.stored.inside[splits]]
        return np.maximum(gain, 0)

    @cached_property
    def importances(self) -> np.ndarray:
        """Per feature, the fall in impurity at all its splits."""
        return np.bincount(self.stored.feature[self.splits], self.gain[self.splits], len(self.training.features))

    @property
    def _trees(self) -> list[Any]:
        return [tree.tree_ for tree in self.estimator.estimators_]

    def _joined(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in self._trees])


def train_forest(
    training: TrainingSet, seed: int, trees: int = TREES, depth: int = DEPTH, rows_per_tree: int = ROWS_PER_TREE
) -> TrainedForest:
    """The training set must hold both benign and attack rows."""
    from sklearn.ensemble import RandomForestClassifier

    draws = _expected_draws(training, min(rows_per_tree, len(training.classes)))
    columns = choose_columns(training, draws)
    estimator = RandomForestClassifier(
        trees,
        criterion="entropy",
        max_depth=depth,
        max_samples=max(round(draws.sum()), 2),
        n_jobs=-1,
        random_state=seed % 2**32,
    )
    # scikit-learn draws each tree's rows with chances in proportion to these weights.
    with warnings.catch_warnings():  # its threads race over the warning filters, and can leave them empty
        estimator.fit(columns.encode(training.values), training.is_attack, sample_weight=draws)
    return TrainedForest(training, columns, estimator)


def row_weights(training: TrainingSet) -> np.ndarray:
    """Each case's weight, shared among its rows."""
    _, case_of_row, sizes = np.unique(training.cases, return_inverse=True, return_counts=True)
    return training.weights / sizes[case_of_row]


def _expected_draws(training: TrainingSet, rows_per_tree: int) -> np.ndarray:
    """How often a tree draws each row. Half the draws are benign; attack classes share the rest by root of size."""
    weights = row_weights(training)
    mass = np.bincount(training.classes, weights)
    shares = np.append(1.0, np.sqrt(mass[1:]) / np.sqrt(mass[1:]).sum()) / 2
    draws = np.minimum(shares * rows_per_tree, _MAX_DRAWS_PER_ROW * np.bincount(training.classes))
    return weights * draws[training.classes] / mass[training.classes]
