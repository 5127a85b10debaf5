"""Counting and matching with arrays of 64-bit keys."""

from collections.abc import Sequence

import numpy as np


def among(keys: np.ndarray, known: np.ndarray | Sequence[int]) -> np.ndarray:
    """As `np.isin`, which is ten times slower on many hashes."""
    if not len(known):
        return np.zeros(len(keys), bool)
    ordered = np.sort(known)
    return ordered[ordered[:-1].searchsorted(keys)] == keys


def mixed(*columns: np.ndarray) -> np.ndarray:
    """A hash of each row."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        keys = (keys + column + 1) * 0x5851F42D4C957F2D
        keys ^= (keys >> 29) & 0x7FFFFFFFF
    return keys


def distinct(values: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.sort(values)))) + bool(len(values))


def commonest(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[int, float]:
    """A row that has the commonest value, and that value's share."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    totals = np.bincount(codes, weights)
    return int(first[totals.argmax()]), float(totals.max() / totals.sum())


def varied(chosen: np.ndarray, parties: np.ndarray, values: np.ndarray, least: int) -> np.ndarray:
    """The chosen packets of each party that has so many different values among them."""
    own = parties[chosen]
    keys, counts = np.unique(own[np.unique(mixed(own, values[chosen]), return_index=True)[1]], return_counts=True)
    return chosen & among(parties, keys[counts >= least])
