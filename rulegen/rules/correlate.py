"""Which windows of a correlation fire, over one table or many batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulegen.core.table import Column, Lists, Table
from rulegen.core.windows import combinations, first_rows
from rulegen.rules.rule import Correlation, Rule
from rulegen.rules.totals import Groups, Totals, taken, window_ids


@dataclass(frozen=True, eq=False)
class Matches:
    """The rows that a rule matches. For a correlation also their windows; a row may be in several."""

    rows: np.ndarray
    windows: np.ndarray | None = None

    def where(self, kept: np.ndarray) -> "Matches":
        return Matches(self.rows[kept], None if self.windows is None else self.windows[kept])

    def mask(self, rows: int) -> np.ndarray:
        hit = np.zeros(rows, bool)
        hit[self.rows] = True
        return hit


class Correlator:
    """`add` every batch, and only then ask what `fired`."""

    def __init__(self, correlation: Correlation) -> None:
        self._correlation = correlation
        self._groups, self._values = Groups(), Groups()
        self._totals = Totals(2, np.add)  # rows, by window and by what is counted in it

    def add(self, bases: Sequence[Rule], hits: Sequence[np.ndarray], table: Table, times: np.ndarray) -> Matches:
        """`bases` are the base rules in this table's names, and `hits` what each of them hits."""
        correlation, found = self._correlation, []
        free = np.ones(table.rows, bool)
        for index, (base, hit) in enumerate(zip(bases, hits, strict=True)):
            matched = np.flatnonzero(hit & free)
            if correlation.kind != "temporal":  # an event counts once, under the first rule that it matches
                free &= ~hit
            columns = [table.get(field) for field in base.keys]
            rows, ids = _groups_of(self._groups, columns[: len(correlation.group_by)], matched)
            windows = window_ids(ids, times[rows], correlation.seconds)
            matches = Matches(rows, windows).where(windows >= 0)
            assert matches.windows is not None
            if correlation.kind == "value_count":
                self._totals.add(matches.windows, -1, 1)  # a window with no value counts 0, and may fire
                places, items = _items(columns[-1], matches.rows)
                values = self._values.ids([_flat(columns[-1])], items)
                self._totals.add(matches.windows[places], values, 1)
            else:
                self._totals.add(matches.windows, index, 1)
            found.append((matches.rows, matches.windows))
        return Matches(*map(np.concatenate, zip(*found, strict=True)))

    @cached_property
    def fired(self) -> np.ndarray:
        """The sorted ids of the windows."""
        windows, counted, rows = self._totals.columns()
        ids, count = combinations([windows])
        counts = np.bincount(ids, rows if self._correlation.kind == "event_count" else counted >= 0, count)
        return windows[first_rows(ids, count)][self._correlation.holds(counts)].astype(np.int64)

    def hits(self, matches: Matches) -> Matches:
        assert matches.windows is not None
        return matches.where(np.append(self.fired, -1)[np.searchsorted(self.fired, matches.windows)] == matches.windows)


def _groups_of(groups: Groups, columns: Sequence[Column | None], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their groups. As in `stats by`, a row with a list is in the group of each item."""
    if not any(isinstance(column, Lists) for column in columns):
        return rows, groups.ids(columns, rows)
    chosen: list[np.ndarray] = []
    for column in columns:
        places, items = _items(column, rows)
        rows, chosen = rows[places], [*(earlier[places] for earlier in chosen), items]
    flat = [None if one is None else taken(one, items) for one, items in zip(map(_flat, columns), chosen, strict=True)]
    ids = groups.ids(flat, np.arange(len(rows)))
    once = first_rows(*combinations([rows, ids]))
    return rows[once], ids[once]


def _items(column: Column | None, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each value that the rows hold: its row's place among them, and its own place in the `_flat` column."""
    if not isinstance(column, Lists):
        return np.arange(len(rows)), rows
    lengths = column.offsets[rows + 1] - column.offsets[rows]
    places = np.repeat(np.arange(len(rows)), lengths)
    return places, np.arange(len(places)) + (column.offsets[rows + 1] - np.cumsum(lengths))[places]


def _flat(column: Column | None) -> Column | None:
    return column.items if isinstance(column, Lists) else column
