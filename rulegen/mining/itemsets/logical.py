"""Logical itemsets: items that consistently occur with each other, however rarely."""

from collections.abc import Iterator

import numpy as np

from rulegen.mining.evidence import as_bits
from rulegen.mining.itemsets.baskets import Baskets

CONSISTENCY = 0.25  # as a share of the cosine of two inseparable items in transactions of the usual length
MAX_THRESHOLD = 0.1  # the cosine within a clean clique of 11 items
MAX_LINKS = 10  # per item, which bounds the size and the number of cliques


def co_occurrences(baskets: Baskets, items: np.ndarray) -> np.ndarray:
    """(items, items): the weight of the cases that hold both, with zeros on the diagonal."""
    first, second = np.triu_indices(len(items), 1)
    counts = np.zeros((len(items), len(items)))
    counts[first, second] = counts[second, first] = baskets.support(np.column_stack([items[first], items[second]]))
    return counts


def consistencies(counts: np.ndarray) -> np.ndarray:
    """The cosine P(a, b) / sqrt(P(a) P(b)), where an item's marginal is the sum of its co-occurrences."""
    root = np.sqrt(counts.sum(axis=1))
    return np.divide(counts, np.outer(root, root), out=np.zeros_like(counts), where=counts > 0)


def denoised(counts: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """The counts of the pairs that stay consistent as the others are dropped.

    An item with n companions has a cosine of at most about 1/n, so the threshold follows the mean number left.
    """
    while counts.any():
        companions = counts.sum() / supports[counts.any(axis=1)].sum()
        noise = (counts > 0) & (consistencies(counts) < min(CONSISTENCY / companions, MAX_THRESHOLD))
        if not noise.any():
            break
        counts = np.where(noise, 0, counts)
    return counts


def strongest_links(consistency: np.ndarray) -> np.ndarray:
    """The graph that links two items if each is among the other's most consistent."""
    rank = np.argsort(-consistency, axis=1, kind="stable").argsort(axis=1)
    return (consistency > 0) & (rank < MAX_LINKS) & (rank.T < MAX_LINKS)


def maximal_cliques(linked: np.ndarray) -> Iterator[tuple[int, ...]]:
    """Bron and Kerbosch's search with a pivot. Sets of nodes are the bits of integers."""
    neighbours = [as_bits(row) for row in linked]

    def extend(clique: tuple[int, ...], open_nodes: int, closed_nodes: int) -> Iterator[tuple[int, ...]]:
        if not open_nodes | closed_nodes:
            yield tuple(sorted(clique))
            return
        pivot = max(_members(open_nodes | closed_nodes), key=lambda node: (open_nodes & neighbours[node]).bit_count())
        for node in _members(open_nodes & ~neighbours[pivot]):
            yield from extend((*clique, node), open_nodes & neighbours[node], closed_nodes & neighbours[node])
            open_nodes ^= 1 << node
            closed_nodes |= 1 << node

    if neighbours:
        yield from extend((), (1 << len(neighbours)) - 1, 0)


def _members(nodes: int) -> Iterator[int]:
    while nodes:
        yield (nodes & -nodes).bit_length() - 1
        nodes &= nodes - 1
