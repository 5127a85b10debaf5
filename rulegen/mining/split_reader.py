"""A forest's splits, read as the tests of rules."""

import numpy as np

from rulegen.core.forest import LARGEST
from rulegen.mining.candidates import Bound, Levels, Presence, Test
from rulegen.mining.forest import TrainedForest


class SplitReader:
    def __init__(self, forest: TrainedForest) -> None:
        self._stored, self._parent, self._features = forest.stored, forest.parent, forest.training.features
        self._has_missing = np.isnan(forest.training.values).any(axis=0).tolist()

    def path(self, leaf: int) -> list[Test]:
        """What a row passed on its way to the leaf, from the root down."""
        tests = []
        node, parent = leaf, self._parent.item(leaf)
        while parent >= 0:
            tests.append(self.test(parent, node != parent + 1))
            node, parent = parent, self._parent.item(parent)
        return tests[::-1]

    def test(self, node: int, inside: bool) -> Test:
        """What the rows that take one side of a split have in common."""
        feature, low, high = self._stored.feature.item(node), self._stored.low.item(node), self._stored.high.item(node)
        described, has_missing = self._features[feature], self._has_missing[feature]
        if low >= LARGEST:
            return Presence(feature, not inside)
        has_missing = has_missing and not described.is_evidence_only
        if described.is_ordered:
            return Bound(feature, inside, low, or_missing=has_missing and inside == (high == np.inf))
        level = int(high)
        if described.is_yes_no and not inside and not has_missing:
            return Levels(feature, (1 - level,))
        return Levels(feature, (level,), negated=not inside)
