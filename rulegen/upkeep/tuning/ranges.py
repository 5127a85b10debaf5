"""Bounds that stay close to the false alerts, as round numbers."""

import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from rulegen.core.conditions import And, Compare, Condition, OneOf

REACH = 1.25  # beyond the outermost false alert, as a factor; more where there are few
GAP = 0.25  # of the way to the nearest true alert, at most
SURELY_CONSTANT = 10  # alerts


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def around(cls, false: np.ndarray, true: np.ndarray) -> "Range":
        """`true` are the values of true alerts that only this field keeps out."""
        low, high = float(false.min()), float(false.max())
        if low == high and len(false) >= SURELY_CONSTANT:
            return cls(low, high)
        factor, whole = min(2.0, REACH + 10 / len(false)), bool((false == np.floor(false)).all())
        return cls(0.0 - _bound(-low, -true, factor, whole), _bound(high, true, factor, whole))

    def within(self, other: "Range") -> "Range":
        return Range(max(self.low, other.low), min(self.high, other.high))

    def test(self, field: str) -> Condition:
        if self.low == self.high:
            return OneOf(field, (self.low,))
        return And((Compare(field, "gte", self.low), Compare(field, "lte", self.high)))


def _bound(edge: float, true: np.ndarray, factor: float, whole: bool) -> float:
    """The roundest number from the edge upwards, and of equally round ones the furthest."""
    limit = edge * factor if edge > 0 else edge / factor
    if len(beyond := true[true > edge]):
        limit = min(limit, edge * (1 - GAP) + float(beyond.min()) * GAP)
    if not edge < limit < math.inf:
        return edge
    first = math.floor(math.log10(max(abs(edge), abs(limit))))
    for exponent in range(first, -1 if whole else first - 12, -1):
        step = Decimal(10) ** exponent
        if (rounded := float(math.floor(Decimal(limit) / step) * step)) > edge:
            return rounded
    return edge
