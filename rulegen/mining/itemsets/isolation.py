"""The Explainer's trees on transactions, grown against all the benign ones."""

import numpy as np

from rulegen.mining.candidates import MAX_TESTS
from rulegen.mining.itemsets.baskets import Baskets, padded
from rulegen.mining.itemsets.choice import Judged
from rulegen.mining.itemsets.class_items import ClassItems


def isolating_itemsets(given: ClassItems, count: int, random: np.random.Generator) -> Judged:
    """The paths of up to `count` attack transactions, cut at every length. Those already explained are skipped.

    Each gets a tree of its own, as in the source, and one that it shares with the other unexplained attacks.
    """
    waiting, found = given.attacks, [np.empty((0, 1), dtype=np.int32)]
    for row in random.permutation(given.cases).tolist():
        if not count:
            break
        if waiting.has(row):
            count -= 1
            items = given.attacks.items_of(row)
            paths = [path for others in (None, waiting) for path in _growing_path(given, items, others)]
            found += paths
            judged = _judged(given, paths)
            for itemset in judged.itemsets[judged.is_precise]:
                waiting = waiting.without(itemset)
    return _judged(given, found)


def _judged(given: ClassItems, paths: list[np.ndarray]) -> Judged:
    itemsets = np.unique(padded(paths, MAX_TESTS), axis=0)
    return Judged.of(given, itemsets, given.attacks.support(itemsets))


def _growing_path(given: ClassItems, items: np.ndarray, others: Baskets | None) -> list[np.ndarray]:
    """Each step adds the item with the most information gain: without `others`, the one that leaves fewest benign."""
    steps: list[np.ndarray] = []
    path, beside, kept = items[:0], given.benign.total, others.total if others else 1.0
    while len(items) and beside and len(path) < MAX_TESTS:
        longer = np.column_stack([np.tile(path, (len(items), 1)), items])
        left = given.benign.support(longer) if steps else given.benign_shares[items] * beside
        caught = others.support(longer) if others else np.ones(len(items))
        gains = caught * (np.log1p(beside / kept) - np.log1p(left / caught))
        best = np.lexsort((-given.shares[items], -gains))[0]
        if gains[best] < 1e-9:
            break
        path, beside, kept, items = longer[best], left[best], caught[best], np.delete(items, best)
        steps.append(path[None])
    return steps
