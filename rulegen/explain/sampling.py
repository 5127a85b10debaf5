"""Probes: an alert with some of its values replaced by those of one real benign row, the donor.

Probes come in pairs with one donor, and each replaces just what the other keeps. A mask is (columns, words) of uint64,
with a bit for each pair that is set where the first probe takes the donor's value.
"""

from __future__ import annotations

import hmac

import numpy as np

WORD = 64
REPEATS = 8  # the pairs of one byte


def canonical_bytes(values: np.ndarray) -> bytes:
    """Equal for equal values, whatever the sign of a zero or the payload of a NaN."""
    return np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8").tobytes()


def random_words(key: bytes, subject: bytes, count: int) -> np.ndarray:
    """Unpredictable without the key. NumPy keeps a bit generator's raw stream the same in every version."""
    seed = int.from_bytes(hmac.digest(key, subject, "sha256"), "little")
    return np.asarray(np.random.PCG64(seed).random_raw(count))


def draw_mask(key: bytes, subject: bytes, columns: int, words: int) -> np.ndarray:
    return random_words(key, b"mask" + subject, columns * words).reshape(columns, words)


def repeat_over_donors(mask: np.ndarray) -> np.ndarray:
    """Runs of `REPEATS` pairs that replace the same columns, so that the luck of the donor averages out."""
    return (mask & np.uint64(0x0101010101010101)) * np.uint64(0xFF)


def draw_donors(key: bytes, reference: np.ndarray, most: int) -> np.ndarray:
    """The reference rows in a secret order, filling whole words. Pairs take them in turn, so all count alike."""
    order = np.argsort(random_words(key, b"donors", len(reference)))
    return reference[np.resize(order, min(most, -(-len(order) // WORD) * WORD))]


def unpack(mask: np.ndarray) -> np.ndarray:
    """(columns, pairs) of 0 and 1."""
    return np.unpackbits(np.ascontiguousarray(mask).view(np.uint8), axis=1)


def donor_windows(donors: np.ndarray, pairs: np.ndarray, steps: int) -> np.ndarray:
    """(pairs, steps, features): benign windows, each of which ends in its pair's donor."""
    return donors[(pairs[:, None] + np.arange(1 - steps, 1)) % len(donors)]
