"""A forest's scores on an alert's probes, never built as rows: a node holds a bitset of those that reach it."""

from __future__ import annotations

import numpy as np

from rulegen.core.forest import Forest, tree_input

_CHUNK_NODES = 2048
_BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(float)


class ForestProbes:
    def __init__(self, forest: Forest, donors: np.ndarray, words: int) -> None:
        self._forest = forest
        self._feature, self._inside = forest.feature.astype(np.intp), forest.inside.astype(np.intp)
        self._is_split = self._inside != np.arange(len(self._inside))
        splits = np.flatnonzero(self._is_split)
        self.features_read = np.bincount(self._feature[splits], minlength=donors.shape[1]) > 0
        self._split_number = np.cumsum(self._is_split) - 1
        columns = np.ascontiguousarray(tree_input(donors).T)
        self._donors_inside = np.empty((len(splits), words), dtype=np.uint64)
        for start in range(0, len(splits), _CHUNK_NODES):
            nodes = splits[start : start + _CHUNK_NODES]
            packed = np.packbits(forest.goes_inside(nodes[:, None], columns[self._feature[nodes]]), axis=1)
            in_turn = np.arange(words) % (packed.shape[1] // 8)
            self._donors_inside[start : start + _CHUNK_NODES] = packed.view(np.uint64)[:, in_turn]

    def score(self, alert: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """(2, pairs), for the first and the second probe of each pair."""
        forest, words = self._forest, mask.shape[1]
        values, replaced = tree_input(alert), np.stack([mask, ~mask], axis=1)
        nodes = forest.roots.astype(np.intp)
        reach = np.full((len(nodes), 2, words), ~np.uint64(0))
        alive = np.ones(len(nodes), dtype=bool)
        leaves, leaf_reach = [], []
        while len(nodes):
            ending = np.flatnonzero(alive & (forest.attack_share[nodes] > 0))
            leaves.append(nodes[ending])
            leaf_reach.append(reach[ending])
            going_on = np.flatnonzero(alive & self._is_split[nodes])
            nodes, count = nodes[going_on], len(going_on)
            feature = self._feature[nodes]
            inside = forest.goes_inside(nodes, values[feature])
            # A probe leaves the alert's way where it holds the donor's value and the donor goes the other way.
            differing = self._donors_inside[self._split_number[nodes], :words]
            differing ^= (-inside.astype(np.int64)).view(np.uint64)[:, None]
            arriving, reach = reach[going_on], np.empty((2 * count, 2, words), dtype=np.uint64)
            leaving = np.bitwise_and(replaced[feature], differing[:, None], out=reach[count:])
            leaving &= arriving
            np.bitwise_xor(arriving, leaving, out=reach[:count])
            alive = np.bitwise_or.reduce(reach.reshape(2 * count, 2 * words), axis=1) != 0
            taken = np.where(inside, self._inside[nodes], nodes + 1)
            nodes = np.concatenate([taken, self._inside[nodes] + nodes + 1 - taken])
        totals = _add_up(np.concatenate(leaf_reach), forest.attack_share[np.concatenate(leaves)], 16 * words)
        return totals.reshape(2, -1) / len(forest.roots)


def _add_up(bitsets: np.ndarray, amounts: np.ndarray, width: int) -> np.ndarray:
    """Per bit, the sum of the amounts whose bitset has it. Bytes are tallied by place and value, as most are zero."""
    cells = bitsets.reshape(-1).view(np.uint8)
    filled = np.flatnonzero(cells != 0)
    owner = filled // width
    tally = np.bincount((filled - owner * width) * 256 + cells[filled], amounts[owner], width * 256)
    return tally.reshape(width, 256) @ _BITS_OF_BYTE
