"""Who an alert is about, as values that are safe to search for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from addon.enrich.desk import Fields, Match
from rulegen.core.schemas import Schema

_MEANINGS = ("client_address", "client_port", "server_address", "server_port")
# Anything else is no address, and so event text never reaches a query.
_ADDRESS = re.compile(r"(?!unknown$)[\w:][\w.:-]{0,252}", re.ASCII | re.IGNORECASE)
_PORT = re.compile(r"[1-9][0-9]{0,4}")


@dataclass(frozen=True)
class Parties:
    client: str
    client_port: str | None
    server: str
    server_port: str | None

    def __str__(self) -> str:
        ends = ((self.client, self.client_port), (self.server, self.server_port))
        return " to ".join(f"{address} port {port}" if port else address for address, port in ends)


class PartyFields:
    def __init__(self, schemas: Sequence[Schema]) -> None:
        known = [info for schema in schemas for info in schema.fields]
        self._names = [
            list(dict.fromkeys(name for info in known if info.meaning == meaning for name in info.spellings))
            for meaning in _MEANINGS
        ]

    def read(self, fields: Fields) -> Parties | None:
        """None unless there is one address for each side."""
        client, client_port, server, server_port = (
            next((text for name in names if shape.fullmatch(text := _only(fields.get(name)))), None)
            for names, shape in zip(self._names, (_ADDRESS, _PORT) * 2)
        )
        return Parties(client, client_port, server, server_port) if client and server else None

    def matches(self, parties: Parties) -> list[Match]:
        """Also the other way round, as an IDS names the sender of a reply as its source."""
        client, server = (parties.client, parties.client_port), (parties.server, parties.server_port)
        return [
            [(names, value) for names, value in zip(self._names, values) if value]
            for values in (client + server, server + client)
        ]


def _only(value: object) -> str:
    values = {str(one) for one in (value if isinstance(value, list) else [value]) if one is not None}
    return values.pop() if len(values) == 1 else ""
