"""Documents in a collection of the KV store."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from connectors.splunk.connection import Service, request
from connectors.statuses import tolerating


@dataclass(frozen=True)
class Collection:
    service: Service
    app: str
    name: str

    def get(self, key: str) -> dict[str, Any] | None:
        with tolerating(404):
            return request(self.service, "GET", self._path(key))
        return None

    def find(self, **equal: str) -> list[dict[str, Any]]:
        """For small results: the server gives at most 50,000."""
        return request(self.service, "GET", self._path(), {"query": json.dumps(equal)})

    def put(self, key: str, document: Mapping[str, Any]) -> None:
        """Adds or replaces it."""
        request(self.service, "POST", self._path("batch_save"), body=[{**document, "_key": key}])

    def add(self, key: str, document: Mapping[str, Any]) -> bool:
        """False if the key is taken."""
        with tolerating(409):
            request(self.service, "POST", self._path(), body={**document, "_key": key})
            return True
        return False

    def delete(self, key: str) -> None:
        with tolerating(404):
            request(self.service, "DELETE", self._path(key))

    def _path(self, key: str = "") -> str:
        return f"/servicesNS/nobody/{self.app}/storage/collections/data/{self.name}/{quote(key, safe='')}".rstrip("/")
