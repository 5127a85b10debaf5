"""Rows that a rule cannot tell apart."""

from collections.abc import Iterable

import numpy as np

from rulegen.data.cases import BENIGN, Cases

_ODD = np.uint64(0x9E3779B97F4A7C15)


def row_keys(values: np.ndarray) -> np.ndarray:
    """A uint64 hash of each row of a float64 matrix. All NaNs are alike, and so are 0 and -0."""
    return keys_of_columns(values.T, len(values))


def keys_of_columns(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    keys = np.full(rows, _ODD)
    for column in columns:
        column = np.add(column, 0.0, dtype=np.float64)  # a copy, in which -0 is 0
        column[np.isnan(column)] = np.nan
        bits = column.view(np.uint64)
        # Whole numbers differ only in their high bits, and multiplying carries upwards only.
        keys ^= bits ^ (bits >> np.uint64(32))
        keys *= _ODD
        keys ^= keys >> np.uint64(29)
    return keys


def contradictions(keys: np.ndarray, cases: Cases) -> int:
    """How many rows are identical to a row of the other side, benign or attack."""
    distinct, group = np.unique(keys, return_inverse=True)
    benign, attack = (
        np.bincount(group[side], minlength=len(distinct)) for side in (cases.classes == BENIGN, cases.classes > BENIGN)
    )
    return int((benign + attack)[(benign > 0) & (attack > 0)].sum())
