"""Kibana's API, in one space, and its detection rules."""

import base64
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import orjson
import urllib3

from connectors.errors import PartialResult, network_error, status_error, wrong_product
from connectors.retry import RETRIES, TIMEOUT, retried
from connectors.statuses import tolerating

_RULES = "/api/detection_engine/rules"
_PAGE = 500


class Kibana:
    def __init__(
        self,
        url: str,
        *,
        space: str | None = None,
        api_key: str | None = None,
        user: str | None = None,
        password: str | None = None,
        ca_file: str | None = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
    ) -> None:
        self.url = url if space in (None, "default") else f"{url}/s/{quote(str(space), safe='')}"
        self.retries = retries
        headers = {"kbn-xsrf": "true", "Content-Type": "application/json", "elastic-api-version": "2023-10-31"}
        if api_key or password:
            login = base64.b64encode(f"{user}:{password}".encode()).decode()
            headers["Authorization"] = f"ApiKey {api_key}" if api_key else f"Basic {login}"
        context = ssl.create_default_context(cafile=ca_file)
        self._http = urllib3.PoolManager(headers=headers, timeout=timeout, retries=False, ssl_context=context)

    def request(
        self, method: str, path: str, params: Mapping[str, Any] | None = None, body: Any = None, repeatable: bool = True
    ) -> Any:
        """The JSON answer. A call that must not run twice is not `repeatable`."""
        target = f"{self.url}{path}?{urlencode(params or {})}".rstrip("?")
        return retried(lambda: self._send(method, target, body), self.retries if repeatable else 0)

    def rules(self) -> list[dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        page = 1
        while True:
            order = {"sort_field": "created_at", "sort_order": "asc"}
            answer = self.request("GET", f"{_RULES}/_find", {"page": page, "per_page": _PAGE, **order})
            if "data" not in answer:
                raise wrong_product(self.url, "Kibana")
            found |= {rule["id"]: rule for rule in answer["data"]}
            if len(found) >= answer["total"]:
                return list(found.values())
            if not answer["data"]:
                raise PartialResult(f"{self.url} listed {len(found)} of its {answer['total']} rules. Try again.")
            page += 1

    def rule(self, rule_id: str) -> dict[str, Any] | None:
        with tolerating(404):
            return self.request("GET", _RULES, {"rule_id": rule_id})
        return None

    def create_rule(self, rule: Mapping[str, Any]) -> None:
        """Changes nothing if the `rule_id` is taken, as it is when a first attempt lost only its answer."""
        with tolerating(409):
            self.request("POST", _RULES, body=rule)

    def patch_rule(self, changes: Mapping[str, Any]) -> None:
        """PUT would erase all that is left out, such as analysts' exceptions and actions."""
        self.request("PATCH", _RULES, body=changes)

    def _send(self, method: str, target: str, body: Any) -> Any:
        try:
            reply = self._http.request(method, target, body=body and orjson.dumps(body), redirect=False)
        except urllib3.exceptions.HTTPError as error:
            raise network_error(self.url, error) from error
        try:
            answer = orjson.loads(reply.data)
        except orjson.JSONDecodeError:
            answer = None
        if reply.status >= 400:
            raise status_error(
                self.url, reply.status, str(answer.get("message", "")) if isinstance(answer, dict) else ""
            )
        if reply.status >= 300 or not isinstance(answer, dict):
            raise wrong_product(self.url, "Kibana")
        return answer
