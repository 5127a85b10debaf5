"""What a server is asked in a backtest."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rulegen.rules.rule import Rule
from rulegen.siem.base import Advance


class NotCountable(Exception):
    """Why the server cannot give the right count. The events are then counted here."""


@dataclass(frozen=True)
class LabelCount:
    """The events of one label. A label may come more than once."""

    label: str | None
    events: int
    hits: int
    by_rule: Sequence[int]
    alone: Sequence[int]


def mark_field(place: int) -> str:
    """The field that is 1 in the events that the server says this rule hits."""
    return f"rulegen_hit_{place}"


class Counter(ABC):
    """Rules come in the server's own field names."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []

    @abstractmethod
    def filled(self, fields: Sequence[str]) -> set[str]:
        """Those that some event has a value for. Comes before the other questions."""

    @abstractmethod
    def translated(self, rule: Rule) -> object:
        """The rule for `count` and `marked`. Raises `Unsupported`."""

    @abstractmethod
    def doubts(self, rules: Sequence[Rule], label: str | None) -> Iterator[str]:
        """Each way in which the server would read the rules or labels otherwise than a file's backtest does."""

    @abstractmethod
    def count(self, queries: Sequence[object], label: str | None) -> list[LabelCount]: ...

    @abstractmethod
    def marked(self, queries: Sequence[object], fields: Sequence[str], advance: Advance) -> Iterator[bytes]:
        """Every event as a line of JSON, with these fields and each query's `mark_field`."""
