"""Compiled walks through a stored forest, for the many rows that learning scores."""

import numpy as np
from numba import njit

from rulegen.core.forest import Forest, tree_input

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


@njit(cache=True, nogil=True)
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
