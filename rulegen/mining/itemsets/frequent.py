"""Frequent itemsets: the same sets and supports as FP-Growth's, found a length at a time on bitsets."""

from dataclasses import dataclass

import numpy as np

from rulegen.mining.itemsets.baskets import Baskets

_RAISE = 1.1


@dataclass(frozen=True, eq=False)
class FrequentSets:
    """Every itemset of one length whose support is at least `least`."""

    itemsets: np.ndarray  # (sets, length)
    supports: np.ndarray
    least: float


def frequent_itemsets(
    baskets: Baskets, items: np.ndarray, least: float, max_length: int, max_counted: float = np.inf
) -> list[FrequentSets]:
    """By length, from one item up. `least` is a positive weight of cases.

    Where a length has more than `max_counted` sets to count, `least` rises for it and for all longer ones.
    """
    supports = baskets.support(items[:, None])
    # With the rarest item first, the rows under a prefix are few.
    order = np.argsort(supports, kind="stable")
    itemsets, supports = items[order, None].astype(np.int32), supports[order]
    found: list[FrequentSets] = []
    while (frequent := supports >= least).any():
        itemsets, supports = itemsets[frequent], supports[frequent]
        found.append(FrequentSets(itemsets, supports, least))
        if len(found) == max_length:
            break
        family = np.append(0, (itemsets[1:, :-1] != itemsets[:-1, :-1]).any(axis=1).cumsum())
        least = _affordable_support(family, supports, least, max_counted)
        itemsets = _joined(itemsets[supports >= least], family[supports >= least])
        supports = baskets.support(itemsets)
    return found


def _affordable_support(family: np.ndarray, supports: np.ndarray, least: float, max_counted: float) -> float:
    while True:
        sizes = np.bincount(family)
        if sizes @ (sizes - 1) / 2 <= max_counted:
            return least
        least = max(least, float(supports.min())) * _RAISE
        family, supports = family[supports >= least], supports[supports >= least]


def _joined(itemsets: np.ndarray, family: np.ndarray) -> np.ndarray:
    """The union of every two sets of a family, which differ only in their last item."""
    later = family.searchsorted(family, "right") - np.arange(len(family)) - 1
    first = np.repeat(np.arange(len(family)), later)
    second = first + 1 + np.arange(len(first)) - np.repeat(later.cumsum() - later, later)
    return np.column_stack([itemsets[first], itemsets[second, -1]])
