"""A small regression tree. Importing scikit-learn for it would delay a live alert by more than all the rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class RegressionTree:
    splits: list[tuple[int, int, float]]  # leaf, column, bound. Rows not within the bound move to a new leaf
    values: np.ndarray  # per leaf

    def predict(self, rows: np.ndarray) -> np.ndarray:
        leaves = np.zeros(len(rows), int)
        for new, (leaf, column, bound) in enumerate(self.splits, 1):
            leaves[(leaves == leaf) & ~(rows[:, column] <= bound)] = new
        return self.values[leaves]


class _Leaf(NamedTuple):
    order: np.ndarray  # (columns, its rows), sorted by each column
    gain: float  # of its best split
    column: int
    kept: int  # how many rows that split leaves on the low side


def grow_tree(rows: np.ndarray, scores: np.ndarray, most_leaves: int) -> RegressionTree:
    """The split that removes most squared error comes first. A missing value is above all others."""
    columns = np.where(np.isnan(rows), np.inf, rows).T
    leaves, splits = [_leaf(np.argsort(columns, axis=1), columns, scores)], []
    while len(leaves) < most_leaves:
        best = int(np.argmax([leaf.gain for leaf in leaves]))
        order, gain, column, kept = leaves[best]
        if gain <= 0:
            break
        below, above = columns[column, order[column, kept - 1 : kept + 1]].tolist()
        bound = (below + above) / 2 if above < np.inf else below
        low = np.zeros(len(rows), bool)
        low[order[column, :kept]] = True
        leaves[best], high = (
            _leaf(order[side[order]].reshape(len(order), -1), columns, scores) for side in (low, ~low)
        )
        leaves.append(high)
        splits.append((best, column, bound))
    return RegressionTree(splits, np.array([scores[leaf.order[0]].mean() for leaf in leaves]))


def _leaf(order: np.ndarray, columns: np.ndarray, scores: np.ndarray) -> _Leaf:
    own = scores[order[0]]
    if own.min() == own.max():
        return _Leaf(order, 0.0, 0, 0)
    values, counts = np.take_along_axis(columns, order, axis=1), np.arange(1, len(own))
    gains = (scores - own.mean())[order[:, :-1]].cumsum(axis=1) ** 2 * (len(own) / (counts * counts[::-1]))
    gains *= values[:, :-1] < values[:, 1:]
    column, place = divmod(int(gains.argmax()), len(counts))
    return _Leaf(order, float(gains[column, place]), column, place + 1)
