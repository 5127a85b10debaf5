"""Keeps the few rows of each batch that decide the alerts, so that neither order nor batch size matters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.core.windows import distinct
from rulegen.data.cases import BENIGN, Cases
from rulegen.rules.alert_tally import NEVER, STEP, AlertTally, raised_at
from rulegen.rules.alerts import AlertFindings
from rulegen.rules.correlate import Matches
from rulegen.rules.totals import Totals

CasesOf = Callable[[np.ndarray, np.ndarray, np.ndarray], Cases | None]  # from rows' labels, incidents and windows


@dataclass(frozen=True, eq=False)
class Placed:
    """For each row, what is known of it apart from its hits. -1 stands for none."""

    times: np.ndarray
    entities: np.ndarray
    labels: np.ndarray
    incidents: np.ndarray
    windows: np.ndarray

    def take(self, rows: np.ndarray) -> "Placed":
        return Placed(*(column[rows] for column in vars(self).values()))


class AlertStream:
    def __init__(self, windows: Sequence[int]) -> None:
        """`windows` holds each rule's `Rule.seconds`."""
        self._windows = windows
        # By entity, label, incident, window and step: the first and last second, and the first alert.
        self._spans = Totals(5, np.minimum, np.maximum, np.minimum)
        # By whom it is about, label, incident, window, rule and when it is raised: the first second.
        self._hits = Totals(6, np.minimum)

    def add(self, rows: Placed, hits: Sequence[Matches]) -> None:
        timed = ~np.isnan(rows.times)
        seconds = np.floor(np.where(timed, rows.times, 0)).astype(np.int64)
        alerted, of_case = np.full(len(seconds), NEVER), (rows.labels, rows.incidents, rows.windows)
        for rule, found in enumerate(hits):
            if len((found := found.where(timed[found.rows])).rows):
                raised = raised_at(seconds[found.rows], self._windows[rule])
                alerted[found.rows] = np.minimum(alerted[found.rows], raised)
                who = rows.entities[found.rows] if found.groups is None else found.groups
                self._hits.add(who, *(key[found.rows] for key in of_case), rule, raised, seconds[found.rows])
        spans = (rows.entities, *of_case, seconds // STEP, seconds, seconds, alerted)
        self._spans.add(*(spans if timed.all() else (column[timed] for column in spans)))

    def merge(self, other: "AlertStream", own_label: np.ndarray) -> None:
        for mine, theirs in ((self._spans, other._spans), (self._hits, other._hits)):
            for who, labels, *rest in theirs.parts():
                mine.add(who, np.append(own_label, -1)[labels], *rest)

    def activity(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The sorted steps of time that have events, and those in which each rule hits."""
        seen = Totals(2)
        for *_, step, _, _, _ in self._spans.parts():
            seen.add(-1, step)
        for *_, rule, _, seconds in self._hits.parts():
            seen.add(rule, seconds.astype(np.int64) // STEP)
        rules, steps = seen.columns()
        every, *by_rule = (distinct(steps[rules == rule].astype(np.int64)) for rule in range(-1, len(self._windows)))
        return every, by_rule

    def findings(self, cases_of: CasesOf, labelled: bool, suppress: int) -> AlertFindings | None:
        """None if no row had a time."""
        tally, is_empty = AlertTally(len(self._windows), labelled, suppress), True
        for entities, *of_case, _, first, last, alerted in self._spans.parts():
            tally.add_spans(first, last, alerted, entities, cases_of(*of_case))
            is_empty &= not len(first)
        for who, *of_case, rules, raised, seconds in self._hits.parts():
            cases = cases_of(*of_case)
            classes = np.full(len(who), BENIGN) if cases is None else cases.classes
            tally.add_hits(rules, who, raised, seconds, classes)
        return None if is_empty else tally.findings()
