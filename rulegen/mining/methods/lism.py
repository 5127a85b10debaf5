"""Logical item set mining: items that consistently go together in a class, however rare they are.

The phases are the source's: counting, cosine consistency, denoising and maximal cliques, which are split into rules of
three to five items and need 80% precision. Departures: the thresholds, as the source's cannot be met by a cosine; an
item keeps only its strongest links; a class with no precise rule of that length gets shorter ones.
"""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from rulegen.mining.candidates import MAX_TESTS, Candidate
from rulegen.mining.itemsets.baskets import NO_ITEM
from rulegen.mining.itemsets.choice import Judged, as_candidates, best_itemsets
from rulegen.mining.itemsets.class_items import ClassItems
from rulegen.mining.itemsets.field_items import side_of
from rulegen.mining.itemsets.logical import co_occurrences, consistencies, denoised, maximal_cliques, strongest_links
from rulegen.mining.method_input import MethodInput

MIN_CASES = 2
MIN_LENGTH = 3


def propose(given: MethodInput) -> list[Candidate]:
    candidates = []
    for items in given.class_items:
        cliques = _cliques(items)
        judged = _split(items, cliques, range(MIN_LENGTH, MAX_TESTS + 1))
        if not judged.is_precise.any():
            judged = _split(items, cliques, range(1, MAX_TESTS + 1))
        candidates += as_candidates(items, best_itemsets(items, judged, given.evidence.limit), "lism")
    return candidates


def _cliques(given: ClassItems) -> list[list[int]]:
    items = given.items
    counts = co_occurrences(given.attacks, items)
    # Two bounds on one side of a number go together by arithmetic alone.
    sides = np.array([2 * feature + above for feature, above in (side_of(given.tests[item]) for item in items)])
    counts[(counts < given.least_support(MIN_CASES)) | (sides[:, None] == sides)] = 0
    linked = strongest_links(consistencies(denoised(counts, given.shares[items] * given.attacks.total)))
    return [items[list(clique)].tolist() for clique in maximal_cliques(linked)]


def _split(given: ClassItems, cliques: list[list[int]], lengths: Iterable[int]) -> Judged:
    """The parts of the cliques that occur in the class."""
    rows = [
        part + (NO_ITEM,) * (MAX_TESTS - length)
        for length in lengths
        for part in sorted({part for clique in cliques for part in combinations(clique, length)})
    ]
    itemsets = np.array(rows, dtype=np.int32).reshape(-1, MAX_TESTS)
    caught = given.attacks.support(itemsets)
    occurs = caught >= given.least_support(MIN_CASES)
    return Judged.of(given, itemsets[occurs], caught[occurs])
