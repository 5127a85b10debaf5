"""Writing events through the HTTP Event Collector."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from splunklib.binding import HTTPError

from connectors.errors import BadCredentials, PartialResult, Unreachable, wrong_product
from connectors.retry import retried
from connectors.splunk.connection import Service, translated
from connectors.written import Written, batches

SOURCETYPE = "rulegen"
_BAD_TOKEN = {1, 2, 3, 4}  # the collector's codes for a token that is disabled, absent, malformed or unknown
_BAD_EVENT = {6, 12, 13, 15}  # and for a fault that lies in one event


def write_events(collector: Service, token: str, index: str, events: Iterable[Mapping[str, Any]]) -> Written:
    """`collector` is connected to the collector's address. An event's `_time` is its time, in epoch seconds."""
    written = Written()
    for batch in batches(_line(index, event) for event in events):
        while batch:
            body = b"".join(line for _, line in batch)
            refusal = retried(partial(_post, collector, token, body, written.count), collector.retries)
            # It keeps the events before a bad one, and drops those after it.
            kept = len(batch) if refusal is None else refusal["invalid-event-number"]
            written.count += kept
            if refusal is not None:
                written.failures[batch[kept][0]] = refusal["text"]
            batch = batch[kept + 1 :]
    return written


def check_token(collector: Service, token: str) -> None:
    """Raises unless the collector takes the token. Writes nothing, as a blank event is refused."""
    _post(collector, token, b'{"event":""}', 0)


def _line(index: str, event: Mapping[str, Any]) -> bytes:
    fields = {name: value for name, value in event.items() if name != "_time"}
    when = {"time": event["_time"]} if "_time" in event else {}
    return json.dumps({"index": index, "sourcetype": SOURCETYPE, **when, "event": fields}).encode() + b"\n"


def _post(collector: Service, token: str, body: bytes, before: int) -> dict[str, Any] | None:
    url = str(collector.authority)
    headers = [("Authorization", f"Splunk {token}"), ("Content-Type", "application/json")]
    try:
        with translated(collector):
            try:
                message = {"method": "POST", "headers": headers, "body": body}
                with closing(collector.http.request(f"{url}/services/collector/event", message).body) as answer:
                    if json.loads(answer.read()).get("code") != 0:
                        raise wrong_product(url, "an HTTP Event Collector")
                return None
            except HTTPError as error:
                said = json.loads(error.body) if error.status in (400, 401, 403) else {}
                if said.get("code") in _BAD_TOKEN:
                    raise BadCredentials(f"{url} does not accept the HEC token. Check that it is enabled.") from None
                if said.get("code") in _BAD_EVENT and "invalid-event-number" in said:
                    return said
                raise
    except Unreachable as error:
        if error.__cause__ is None or isinstance(error.__cause__, ConnectionRefusedError):
            raise  # it said that it is busy, or got nothing
        raise PartialResult(
            f"{url} confirmed {before:,} events, and then did not answer. The next batch may be indexed or not, "
            "and is not sent again, as that could repeat it. Check the index."
        ) from error
