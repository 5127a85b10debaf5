"""What rulegen asks of any SIEM."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson

from connectors.facts import FieldFacts
from connectors.scope import Scope
from connectors.written import Written
from rulegen.siem.profiles import Profile
from rulegen.siem.scope import Moment, scope_of

Advance = Callable[[float | None], None]  # told the share that is done, or None where the total is unknown


def as_json_lines(events: Iterable[Mapping[str, Any]]) -> bytes:
    block = bytearray()  # orjson's answers each hold a far larger buffer, so they are not kept in a list
    for event in events:
        block += orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE)
    return bytes(block)


class Siem(ABC):
    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    def field_facts(self, index: str | None, fields: Sequence[str], since: Moment = None) -> dict[str, FieldFacts]:
        """Computed in the server. Each field has an entry, also one that the server has never seen."""
        return self.facts(scope_of(self.profile, index, since), fields)

    @abstractmethod
    def facts(self, scope: Scope, fields: Sequence[str]) -> dict[str, FieldFacts]: ...

    @abstractmethod
    def version(self) -> str:
        """The product and its version. Needs a working address, certificate and credentials."""

    @abstractmethod
    def other_checks(self) -> dict[str, Callable[[], str]]:
        """A trial of each other service that the profile names. It raises, or says what it found."""

    @abstractmethod
    def count(self, scope: Scope) -> int: ...

    @abstractmethod
    def field_names(self, scope: Scope) -> list[str]: ...

    @abstractmethod
    def json_lines(self, scope: Scope, fields: Sequence[str] | None, advance: Advance) -> Iterator[bytes]:
        """Blocks of whole lines, an event to a line. Raises rather than end early."""

    @abstractmethod
    def write(self, index: str, events: Iterable[Mapping[str, Any]]) -> Written:
        """Adds the events, and says which of them the server refused."""
