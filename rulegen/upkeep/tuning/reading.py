"""Alerts from files, tables or a SIEM's queue, as one table."""

from dataclasses import replace
from typing import Any

from rulegen.core.errors import BadInput
from rulegen.core.progress import Progress
from rulegen.data.options import ReadOptions
from rulegen.data.read import Data, Events, each_source, files_of, read_events, siem_addresses
from rulegen.rules.rule import Rule


def read_alerts(
    alerts: Data, test: Data | None, rule: Rule, options: ReadOptions, progress: Progress
) -> tuple[Events, int]:
    """The alerts followed by those of `test`, and how many those are."""
    if test is None:
        return _read(alerts, rule, options, progress), 0
    if shared := files_of(alerts) & files_of(test):
        raise BadInput(f"{min(shared)} is both learned on and checked on. Give --test other, later alerts.")
    earlier, later = (_read(data, rule, options, progress) for data in (alerts, test))
    both = read_events([earlier.arrow, later.arrow], options=options)
    return replace(both, notes=[*earlier.notes, *later.notes]), later.table.rows


def _read(data: Data, rule: Rule, options: ReadOptions, progress: Progress) -> Events:
    notes: list[str] = []
    if siem_addresses(data)[0]:
        from rulegen.siem.alert_queue import queue_or_index  # here, so that files load no client

        sources: list[Any] = []
        for one in each_source(data):
            sources += queue_or_index(str(one), rule, options, notes, progress) if siem_addresses(one)[0] else [one]
        data = sources
    events = read_events(data, options=options, progress=progress)
    return replace(events, notes=[*notes, *events.notes])
