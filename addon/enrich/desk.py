"""What the sweep asks of a SIEM."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

Fields = Mapping[str, Any]  # flat; each value is text, a number or a list of them
Match = Sequence[tuple[Sequence[str], str]]  # each value must be in one of its fields
NEAREST_FLOWS = 20


@dataclass(frozen=True)
class Alert:
    id: str
    time: float  # when it reached the SIEM
    event_time: float  # when what it is about happened, as far as it says
    fields: Fields
    rule: str | None = None  # which of the model's rules raised it
    passed_over: str = ""  # why the sweep leaves it alone


@dataclass(frozen=True)
class Flow:
    time: float
    fields: Fields


class Desk(Protocol):
    schema: str  # the SIEM's usual field names
    indices: Sequence[str]  # where the flows are

    def alerts(self, since: float, until: float | None) -> Iterable[Alert]:
        """Oldest first, with both ends. It may leave out those that are marked."""

    def flows(self, matches: Sequence[Match], time: float, reach: float) -> list[Flow]:
        """Of those that fit any match within `reach` seconds of the time, at least the NEAREST_FLOWS."""

    def notes(self, alert: Alert) -> list[str]:
        """All of them, or an error."""

    def add_note(self, alert: Alert, lines: Sequence[str]) -> None:
        """Sent at most once."""

    def mark(self, alert: Alert) -> None:
        """Shows that the alert has its note."""
