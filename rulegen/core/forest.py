"""A trained forest as plain arrays, scored with NumPy alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

LARGEST = np.float32(2.0**100)  # leaves room to add up a column in float32
MAX_TREES, MAX_DEPTH = 2000, 200
_CHUNK_ROWS = 1024  # keeps the (rows, trees) arrays in cache


def as_float32(values: np.ndarray) -> np.ndarray:
    """Values at the precision that trees split on. Huge ones are capped, and missing ones stay NaN."""
    return np.clip(values, -LARGEST, LARGEST).astype(np.float32)


def tree_input(values: np.ndarray) -> np.ndarray:
    """A feature matrix as nodes test it: float32 in row order, with infinity for a missing value."""
    rounded = np.ascontiguousarray(as_float32(values))
    rounded[np.isnan(rounded)] = np.inf
    return rounded


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees, each tree depth first.

    A row goes to node `inside[n]` where `low[n] < value <= high[n]`, and to node `n + 1` otherwise. As a missing value
    is infinity, that one form holds a bound with missing values on either side, a level, and absence.
    A leaf sends every row back to itself.
    """

    roots: np.ndarray  # uint32, one per tree
    feature: np.ndarray  # uint32
    low: np.ndarray  # float32
    high: np.ndarray  # float32
    inside: np.ndarray  # uint32
    attack_share: np.ndarray  # float64; zero except at leaves

    def score(self, values: np.ndarray) -> np.ndarray:
        """The attack probability of each row of a feature matrix."""
        scores = np.empty(len(values))
        for start in range(0, len(values), _CHUNK_ROWS):
            leaves = self._leaves(tree_input(values[start : start + _CHUNK_ROWS]))
            # Added tree by tree, so that a row's score does not depend on its batch.
            scores[start : start + _CHUNK_ROWS] = self.attack_share[leaves].cumsum(axis=0)[-1] / len(self.roots)
        return scores

    def goes_inside(self, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Whether each value, from `tree_input`, passes its node's test."""
        return (values > self.low[nodes]) & (values <= self.high[nodes])

    def _leaves(self, rows: np.ndarray) -> np.ndarray:
        """(trees, rows): the leaf that each row reaches."""
        cells, row_starts = rows.ravel(), np.arange(len(rows)) * rows.shape[1]
        nodes = np.repeat(self.roots.astype(np.intp)[:, None], len(rows), axis=1)
        while True:
            value = cells[row_starts + self.feature[nodes]]
            following = np.where(self.goes_inside(nodes, value), self.inside[nodes], nodes + 1)
            if np.array_equal(following, nodes):
                return nodes
            nodes = following

    def is_sound(self, features: int) -> bool:
        """Whether every walk stays within the arrays and soon ends at a leaf."""
        indices, numbers = (self.roots, self.feature, self.inside), (self.low, self.high, self.attack_share)
        if any(array.dtype != np.uint32 for array in indices) or any(array.dtype.kind != "f" for array in numbers):
            return False
        if self.roots.ndim != 1 or {array.shape for array in (self.feature, self.inside, *numbers)} != {
            (self.low.size,)
        }:
            return False
        nodes = np.arange(self.low.size)
        leaf = (self.inside == nodes) & (self.low == -np.inf) & (self.high == np.inf)
        return bool(
            0 < self.roots.size <= MAX_TREES
            and (self.roots < nodes.size).all()
            and (self.feature < features).all()
            and (leaf | ((self.inside > nodes) & (self.inside < nodes.size))).all()
            and ((self.attack_share >= 0) & (self.attack_share <= 1)).all()
            and self._is_shallow(leaf)
        )

    def _is_shallow(self, leaf: np.ndarray) -> bool:
        level, reached = self.roots.astype(np.intp), 0
        for _ in range(MAX_DEPTH + 1):
            reached += len(level)
            splits = level[~leaf[level]]
            if reached > leaf.size or not len(splits):  # in trees, no node is reached twice
                return reached <= leaf.size
            level = np.concatenate([splits + 1, self.inside[splits]])
        return False
