"""Totals by key that carry over from one batch of events to the next, on disk once they are many."""

import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from rulegen.rules.key_ids import hashed

ROWS_IN_MEMORY = 500_000
_SHELF_BITS = 8
_SHELVES = 1 << _SHELF_BITS

Columns = list[np.ndarray]


class Totals:
    """Whole numbers, reduced for each distinct key. They come back in no useful order, in the smallest types."""

    def __init__(self, keys: int, *reducers: np.ufunc) -> None:
        self._keys, self._reducers = keys, reducers
        self._empty = [np.zeros(0, np.int8)] * (keys + len(reducers))
        self._held = [self._empty]
        self._file: IO[bytes] | None = None
        # For each spill: where its shelves begin, and each column's place in the file and type.
        self._spills: list[tuple[np.ndarray, list[tuple[int, np.dtype]]]] = []

    def add(self, *columns: np.ndarray | int) -> None:
        """The keys, then a value for each reducer."""
        self._held.append(self._reduced(np.broadcast_arrays(*columns)))
        first, *later = (len(part[0]) for part in self._held)
        if sum(later) > max(first, ROWS_IN_MEMORY // 8):
            self._merge()
            if len(self._held[0][0]) > ROWS_IN_MEMORY // 2:
                self._spill()

    def parts(self) -> Iterator[Columns]:
        """A memory's worth at a time. Rows that share their first key come in one part."""
        self._merge()
        if not self._spills:
            yield self._held[0]
            return
        self._spill()
        before, start = np.sum([bounds for bounds, _ in self._spills], axis=0), 0
        while start < _SHELVES:
            end = max(start + 1, int(np.searchsorted(before, before[start] + ROWS_IN_MEMORY, "right")) - 1)
            yield self._reduced(_joined(list(self._shelves(start, end))))
            start = end

    def columns(self) -> Columns:
        return _joined(list(self.parts()))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": [self.columns()], "_file": None, "_spills": []}

    def _merge(self) -> None:
        if len(self._held) > 1:
            self._held = [self._reduced(_joined(self._held))]

    def _spill(self) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        (columns,), self._held, places = self._held, [self._empty], []
        for column in columns:
            places.append((self._file.seek(0, 2), column.dtype))
            self._file.write(column.data)
        self._spills.append((np.searchsorted(_shelf_of(columns[0]), np.arange(_SHELVES + 1, dtype=np.uint64)), places))

    def _shelves(self, start: int, end: int) -> Iterator[Columns]:
        assert self._file is not None
        for bounds, places in self._spills:
            columns = []
            for place, kind in places:
                self._file.seek(place + bounds[start] * kind.itemsize)
                columns.append(np.frombuffer(self._file.read((bounds[end] - bounds[start]) * kind.itemsize), kind))
            yield columns

    def _reduced(self, columns: Sequence[np.ndarray]) -> Columns:
        """In the order of the shelves."""
        if not (rows := len(columns[0])):
            return self._empty
        varying = [index for index, key in enumerate(columns[: self._keys]) if (key != key[0]).any()]
        places = hashed([columns[index] for index in varying], rows) >> np.uint64(_SHELF_BITS)
        if 0 in varying:
            places |= _shelf_of(columns[0]) << np.uint64(64 - _SHELF_BITS)
        order, begins = np.argsort(places), np.zeros(rows, bool)
        begins[0] = True
        for key in (columns[index][order] for index in varying):
            begins[1:] |= key[1:] != key[:-1]
        starts = np.flatnonzero(begins)
        totals = zip(self._reducers, columns[self._keys :], strict=True)
        return [
            *(_narrowed(key[order[starts]]) for key in columns[: self._keys]),
            *(_narrowed(reducer.reduceat(values[order], starts, dtype=np.int64)) for reducer, values in totals),
        ]


def _shelf_of(keys: np.ndarray) -> np.ndarray:
    return keys.astype(np.uint64) & np.uint64(_SHELVES - 1)


def _joined(parts: Sequence[Columns]) -> Columns:
    return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]


def _narrowed(values: np.ndarray) -> np.ndarray:
    largest = max(int(values.max(initial=0)), ~int(values.min(initial=0)))
    return values.astype(np.min_scalar_type(-largest - 1), copy=False)
