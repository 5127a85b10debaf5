"""The windows in which a correlation fires, with what an explanation says of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.core.conditions import Value
from rulegen.core.table import Table
from rulegen.explain.events import cell
from rulegen.rules.correlate import Correlator
from rulegen.rules.key_ids import places_in
from rulegen.rules.rule import Correlation, Rule
from rulegen.rules.totals import Totals


@dataclass(frozen=True)
class FiredWindow:
    row: int  # its first event that counts
    count: int
    bases: list[int]  # of a `temporal` rule, those that were seen
    event: dict[str, Value]


class FiredWindows(Correlator):
    def __init__(self, correlation: Correlation) -> None:
        super().__init__(correlation)
        self._firsts = Totals(3, np.minimum)  # by window, group and start: the first row
        self._entities: dict[int, dict[str, Value]] = {}

    def watch(
        self, bases: Sequence[Rule], hits: Sequence[np.ndarray], table: Table, times: np.ndarray, first_row: int
    ) -> None:
        matches, seconds = self.add(bases, hits, table, times), self._correlation.seconds
        assert matches.windows is not None and matches.groups is not None
        starts = (times[matches.rows] // seconds * seconds).astype(np.int64)
        self._firsts.add(matches.windows, matches.groups, starts, matches.rows + first_row)
        groups, places = np.unique(matches.groups, return_index=True)
        for group, row in zip(groups.tolist(), matches.rows[places].tolist(), strict=True):
            if group not in self._entities:
                keys = next(base.keys for base, hit in zip(bases, hits, strict=True) if hit[row])
                cells = {key: cell(table.get(key), row) for key in keys[: len(self._correlation.group_by)]}
                self._entities[group] = {key: value for key, value in cells.items() if value is not None}

    def __iter__(self) -> Iterator[FiredWindow]:
        """The earliest row first."""
        counts = {id: count for part in self._firing() for id, count in zip(*map(list, part), strict=True)}
        bases: dict[int, list[int]] = {window: [] for window in counts}
        if self._correlation.kind == "temporal":
            for window, base, _ in sorted(self._of_fired(self._totals)):
                bases[window].append(base)
        for window, group, start, first in sorted(self._of_fired(self._firsts), key=lambda row: row[::-1]):
            event = {"window_start": f"{np.datetime64(start, 's')}Z", **self._entities[group]}
            yield FiredWindow(first, int(counts[window]), bases[window], event)

    def _of_fired(self, totals: Totals) -> Iterator[tuple[int, ...]]:
        for part in totals.parts():
            fired = places_in(self.fired, part[0]) >= 0
            yield from zip(*(column[fired].tolist() for column in part), strict=True)
