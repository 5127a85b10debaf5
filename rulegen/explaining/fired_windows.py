"""The windows in which a correlation fires, with what an explanation says of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.core.conditions import Value
from rulegen.core.table import Table
from rulegen.explain.events import cell
from rulegen.rules.correlate import Correlator
from rulegen.rules.rule import Correlation, Rule
from rulegen.rules.totals import Totals, group_of


@dataclass(frozen=True)
class FiredWindow:
    row: int  # its first event that counts
    count: int
    bases: list[int]  # of a `temporal` rule, those that were seen
    event: dict[str, Value]


class FiredWindows(Correlator):
    def __init__(self, correlation: Correlation) -> None:
        super().__init__(correlation)
        self._firsts = Totals(1, np.minimum, np.minimum)  # by window: its first row, and its start
        self._entities: dict[int, dict[str, Value]] = {}

    def watch(
        self, bases: Sequence[Rule], hits: Sequence[np.ndarray], table: Table, times: np.ndarray, first_row: int
    ) -> None:
        matches, seconds = self.add(bases, hits, table, times), self._correlation.seconds
        assert matches.windows is not None
        starts = (times[matches.rows] // seconds * seconds).astype(np.int64)
        self._firsts.add(matches.windows, matches.rows + first_row, starts)
        groups, places = np.unique(group_of(matches.windows), return_index=True)
        for group, row in zip(groups.tolist(), matches.rows[places].tolist(), strict=True):
            if group not in self._entities:
                keys = next(base.keys for base, hit in zip(bases, hits, strict=True) if hit[row])
                cells = {key: cell(table.get(key), row) for key in keys[: len(self._correlation.group_by)]}
                self._entities[group] = {key: value for key, value in cells.items() if value is not None}

    def __iter__(self) -> Iterator[FiredWindow]:
        kind = self._correlation.kind
        windows, counted, rows = self._totals.columns()
        known, firsts, starts = self._firsts.columns()
        lows, highs = (np.searchsorted(windows, self.fired, side) for side in ("left", "right"))
        places, groups = np.searchsorted(known, self.fired), group_of(self.fired).tolist()
        for low, high, place, group in zip(lows, highs, places, groups, strict=True):
            count = rows[low:high].sum() if kind == "event_count" else np.count_nonzero(counted[low:high] >= 0)
            event = {"window_start": f"{np.datetime64(int(starts[place]), 's')}Z", **self._entities[group]}
            bases = counted[low:high].tolist() if kind == "temporal" else []
            yield FiredWindow(int(firsts[place]), int(count), bases, event)
