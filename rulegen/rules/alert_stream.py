"""Keeps the few rows of each batch that decide the alerts, so that neither order nor batch size matters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.core.windows import distinct
from rulegen.data.cases import Cases
from rulegen.rules.alerts import STEP, AlertFindings, RuleHits, findings
from rulegen.rules.correlate import Matches
from rulegen.rules.totals import Totals, group_of


@dataclass(frozen=True, eq=False)
class Placed:
    """For each row, what is known of it apart from its hits. -1 stands for none."""

    times: np.ndarray
    labels: np.ndarray
    incidents: np.ndarray
    windows: np.ndarray
    entities: np.ndarray

    def take(self, rows: np.ndarray) -> "Placed":
        return Placed(*(column[rows] for column in vars(self).values()))

    @property
    def keys(self) -> list[np.ndarray]:
        return [self.labels, self.incidents, self.windows, self.entities]


class AlertStream:
    def __init__(self, windows: Sequence[int]) -> None:
        """`windows` holds each rule's `Rule.seconds`."""
        self._windows = windows
        self._spans = Totals(5, np.minimum, np.maximum)  # the first and last second of like rows in each step
        self._hits = Totals(7, np.minimum)

    def add_rows(self, rows: Placed) -> None:
        timed = ~np.isnan(rows.times)
        rows = rows if timed.all() else rows.take(timed)
        seconds = np.floor(rows.times).astype(np.int64)
        self._spans.add(*rows.keys, seconds // STEP, seconds, seconds)

    def add_hits(self, rule: int, rows: Placed, hits: Matches) -> None:
        hits = hits.where(~np.isnan(rows.times[hits.rows]))
        rows = rows.take(hits.rows)
        seconds = np.floor(rows.times).astype(np.int64)
        if hits.windows is None:  # any second may be the one at which suppression ends
            self._hits.add(rule, rows.entities, *rows.keys, seconds, seconds)
        else:
            self._hits.add(rule, hits.windows, *rows.keys, seconds // STEP, seconds)

    def activity(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The sorted steps of time that have events, and those in which each rule hits."""
        rule, *_, seconds = self._hits.columns()
        steps = seconds.astype(np.int64) // STEP
        by_rule = [distinct(steps[rule == index]) for index in range(len(self._windows))]
        return distinct(self._spans.columns()[-3].astype(np.int64)), by_rule

    def findings(
        self, cases_of: Callable[[np.ndarray, np.ndarray, np.ndarray], Cases | None], suppress: int
    ) -> AlertFindings | None:
        """`cases_of` takes rows' labels, incidents and windows. None if no row had a time."""
        *span_keys, _, first, last = self._spans.columns()
        if not len(first):
            return None
        rule, who, *hit_keys, _, seconds = self._hits.columns()
        *keys, entities = (np.concatenate([hit, span, span]) for hit, span in zip(hit_keys, span_keys, strict=True))
        bounds = np.searchsorted(rule, np.arange(len(self._windows) + 1))
        rules = [
            RuleHits(np.arange(start, end), group_of(who[start:end]) if window else who[start:end], window)
            for start, end, window in zip(bounds[:-1], bounds[1:], self._windows, strict=True)
        ]
        times = np.concatenate([seconds, first, last], dtype=float)
        return findings(rules, cases_of(*keys), times, entities, suppress)
