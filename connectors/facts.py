"""What a server knows about a field."""

from __future__ import annotations

from dataclasses import dataclass

TOP_VALUES = 20


@dataclass(frozen=True)
class FieldFacts:
    name: str
    events: int  # in the range that was asked about
    count: int = 0  # of those, the events in which a search can find a value
    # Elastic: the mapped types, several if indices disagree. Splunk: "number" and "text", as its values are.
    types: tuple[str, ...] = ()
    min: float | None = None
    max: float | None = None
    median: float | None = None  # an estimate
    top: tuple[tuple[str, int], ...] = ()  # the commonest values with their counts, commonest first
    multivalued: bool = False  # known only of Splunk

    @property
    def present(self) -> bool:
        return self.count > 0

    @property
    def share(self) -> float:
        return self.count / self.events if self.events else 0.0
