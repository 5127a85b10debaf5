"""Frequent item set mining: the itemsets that many cases of a class hold and few benign ones do.

As in the source, an itemset needs more than three cases and 80% precision. Departures: the support rises where there
are too many sets to count; of the precise sets, those that cover the class are offered, not all; context is added to
them afterwards.
"""

import numpy as np

from rulegen.mining.candidates import MAX_TESTS, Candidate, Levels
from rulegen.mining.itemsets.baskets import padded
from rulegen.mining.itemsets.choice import Judged, as_candidates, best_itemsets
from rulegen.mining.itemsets.class_items import ClassItems
from rulegen.mining.itemsets.frequent import FrequentSets, frequent_itemsets
from rulegen.mining.method_input import MethodInput

MIN_CASES = 4
_SETS_PER_LENGTH = (1_000, 50_000)
_WORDS_PER_LENGTH = 8_000_000  # over all classes
_MAX_BENIGN_SHARE = 0.5  # an item that most benign cases hold tells an analyst nothing


def propose(given: MethodInput) -> list[Candidate]:
    candidates = []
    for items in given.class_items:
        if found := frequent_sets(given, items):
            itemsets = padded([length.itemsets for length in found], MAX_TESTS)
            judged = Judged.of(items, itemsets, np.concatenate([length.supports for length in found]))
            best = best_itemsets(items, judged, given.evidence.limit)
            candidates += as_candidates(items, [_with_context(items, itemset) for itemset in best], "fism")
    return candidates


def frequent_sets(given: MethodInput, items: ClassItems) -> list[FrequentSets]:
    counted = _SETS_PER_LENGTH[1]
    if given.transactions is None:
        words = len(items.attacks.among) + len(items.benign.among)
        counted = given.evidence.per_class(_WORDS_PER_LENGTH // words, *_SETS_PER_LENGTH)
    return frequent_itemsets(items.attacks, items.items, items.least_support(MIN_CASES), MAX_TESTS, counted)


def _with_context(given: ClassItems, itemset: np.ndarray) -> np.ndarray:
    """Adds the items and codes that every attack row under the rule holds, the rarest in benign rows first."""
    rows = given.attacks.holding(itemset).among
    unusual = given.items[given.benign_shares[given.items] <= _MAX_BENIGN_SHARE]
    shared = unusual[~(rows & ~given.attacks.bits[unusual]).any(axis=1)]
    context = [
        item
        for item in shared[np.argsort(given.benign_shares[shared], kind="stable")].tolist()
        if isinstance(given.tests[item], Levels)
    ]
    return np.array(list(dict.fromkeys(itemset.tolist() + context))[:MAX_TESTS])
