"""Writing events through the bulk API."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from connectors.elastic.connection import Cluster, index_path
from connectors.errors import status_error
from connectors.retry import pause
from connectors.written import Written, batches

_EXISTS, _BUSY = 409, (429, 503)


def write_events(cluster: Cluster, index: str, events: Iterable[Mapping[str, Any]]) -> Written:
    """Each event is created under an id, its own `_id` if it has one, so that sending it twice adds it once."""
    written, run = Written(), uuid.uuid4().hex[:16]
    for batch in batches(_lines(event, f"{run}-{position}") for position, event in enumerate(events)):
        for attempt in range(cluster.retries + 1):
            params = {"filter_path": "items.*.status,items.*.error"}
            answer = cluster.request("POST", index_path(index, "_bulk"), params, b"".join(lines for _, lines in batch))
            again = []
            for (position, lines), item in zip(batch, answer["items"], strict=True):
                status, error = item["create"]["status"], item["create"].get("error", {})
                if status < 300 or status == _EXISTS:
                    written.count += 1
                elif status in _BUSY and attempt < cluster.retries:
                    again.append((position, lines))
                elif status in (401, 403):
                    raise status_error(cluster.url, status, str(error.get("reason")))
                else:
                    written.failures[position] = str(error.get("reason"))
            if not (batch := again):
                break
            pause(attempt)
    return written


def _lines(event: Mapping[str, Any], spare_id: str) -> bytes:
    document = dict(event)
    return b"%b\n%b\n" % (orjson.dumps({"create": {"_id": document.pop("_id", spare_id)}}), orjson.dumps(document))
