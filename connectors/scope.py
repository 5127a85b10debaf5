"""Which events a search is about."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Scope:
    indices: tuple[str, ...]
    since: float | None = None  # epoch seconds, included
    until: float | None = None  # epoch seconds, left out
    sample: float = 1.0  # the share to take; each search takes the same events
    time_field: str = "@timestamp"  # Splunk has only `_time`
