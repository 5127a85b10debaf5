"""Keys and totals that carry over from one batch of events to the next."""

from collections.abc import Sequence

import numpy as np

from rulegen.core.table import Column, Lists, Numbers, Texts
from rulegen.core.windows import combinations, first_rows, key_codes

_TIME_BITS = 35  # of a window's id: enough for one-second windows until the year 2500
FURTHEST_TIME = 1 << _TIME_BITS - 1


class Totals:
    """Whole numbers, reduced for each distinct key. Memory grows with the keys, and not with the rows."""

    def __init__(self, keys: int, *reducers: np.ufunc) -> None:
        self._keys, self._reducers = keys, reducers
        self._parts = [[np.zeros(0, np.int8)] * (keys + len(reducers))]

    def add(self, *columns: np.ndarray | int) -> None:
        """The keys, then a value for each reducer."""
        self._parts.append(self._reduced(np.broadcast_arrays(*columns)))
        if sum(len(part[0]) for part in self._parts[1:]) > len(self._parts[0][0]):
            self._merge()

    def columns(self) -> list[np.ndarray]:
        """Sorted by key, each in the smallest type that holds it."""
        self._merge()
        return self._parts[0]

    def _merge(self) -> None:
        if len(self._parts) > 1:
            self._parts = [[np.concatenate(pieces) for pieces in zip(*self._parts, strict=True)]]
            self._parts = [self._reduced(self._parts[0])]

    def _reduced(self, columns: Sequence[np.ndarray]) -> list[np.ndarray]:
        ids, count = combinations(columns[: self._keys])
        first = first_rows(ids, count)
        reduced = [_narrowed(key[first]) for key in columns[: self._keys]]
        for reducer, values in zip(self._reducers, columns[self._keys :], strict=True):
            totals = values[first].astype(np.int64) if reducer.identity is None else np.zeros(count, np.int64)
            reducer.at(totals, ids, values.astype(np.int64, copy=False))
            reduced.append(_narrowed(totals))
        return reduced


class Groups:
    """Numbers the distinct values of some fields, the same in every batch."""

    def __init__(self) -> None:
        self._ids: dict[tuple[str, ...], int] = {}

    def ids(self, columns: Sequence[Column | None], rows: np.ndarray) -> np.ndarray:
        """For each of the rows, or -1 where it lacks a value."""
        coded = [key_codes(taken(column, rows)) for column in columns if column is not None]
        if len(coded) < len(columns) or not coded:
            return np.full(len(rows), -1 if columns else 0, np.int64)
        local, count = combinations(codes for codes, _ in coded)
        first = first_rows(local, count)
        spelled = ([keys[code] if code >= 0 else None for code in codes[first].tolist()] for codes, keys in coded)
        known = self._ids
        ids = [-1 if None in key else known.setdefault(key, len(known)) for key in zip(*spelled, strict=True)]
        return np.array(ids, np.int64)[local]


def window_ids(groups: np.ndarray, times: np.ndarray, seconds: int) -> np.ndarray:
    """One number for a group and a window, the same in every batch; -1 where either is missing."""
    buckets = np.floor(times / seconds) + FURTHEST_TIME
    present = (groups >= 0) & (buckets >= 0) & (buckets < 1 << _TIME_BITS)
    return np.where(present, groups << _TIME_BITS | np.where(present, buckets, 0).astype(np.int64), -1)


def group_of(windows: np.ndarray) -> np.ndarray:
    return windows.astype(np.int64) >> _TIME_BITS


def taken(column: Column, rows: np.ndarray) -> Column:
    """These rows, and only the texts that they use. A list stands for its first item."""
    if isinstance(column, Lists):
        filled = column.offsets[rows + 1] > column.offsets[rows]
        return Lists(np.append(0, np.cumsum(filled)), taken(column.items, column.offsets[rows[filled]]))  # type: ignore[arg-type]
    if isinstance(column, Numbers):
        return Numbers(column.values[rows])
    codes = column.codes[rows]
    used = np.zeros(len(column.values) + 1, bool)
    used[codes] = True
    recoded = np.append(np.cumsum(used[:-1], dtype=np.int32) - 1, np.int32(-1))
    return Texts(recoded[codes], [column.values[code] for code in np.flatnonzero(used[:-1]).tolist()])


def _narrowed(values: np.ndarray) -> np.ndarray:
    largest = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return values.astype(np.min_scalar_type(-largest - 1), copy=False)
