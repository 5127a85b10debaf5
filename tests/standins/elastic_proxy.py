"""A real OpenSearch behind a stand-in, so that it can misbehave, ask for a key, and speak Elasticsearch's dialect.

The dialect is the product header, the vendor media types, `GET /`, and the routes of a point in time.
Searching is left to the engine.
"""

import json
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.standins.server import Reply, StandIn

API_KEY = "a2V5OnNlY3JldA=="
PRODUCT = {"X-Elastic-Product": "Elasticsearch"}


def edited(change):
    """A misbehaviour: the proper answer, after `change` has altered its JSON in place."""

    def fault(request, answer):
        reply = answer()
        change(body := json.loads(reply.payload))
        return replace(reply, body=body)

    return fault


class EngineProxy(StandIn):
    def __init__(self, engine, dialect, tls_folder=None):
        super().__init__(tls_folder)
        self.engine, self.dialect = urlsplit(engine), dialect
        self.route(".*", ".*", self._forward)
        if dialect == "elasticsearch":
            self.route(".*", ".*/point_in_time", lambda request: Reply(400, {"error": "no handler found"}))
            self.route("GET", "/", lambda request: {"version": {"number": "9.1.0", "build_flavor": "default"}})
            self.route("POST", "/[^/]+/_pit", self._open)
            self.route("DELETE", "/_pit", self._close)

    def refusal(self, request):
        if request.headers.get("Authorization") != f"ApiKey {API_KEY}":
            return Reply(401, {"error": {"type": "security_exception", "reason": "unable to authenticate"}})
        if self.dialect == "elasticsearch":
            assert "vnd.elasticsearch" in request.headers["Accept"], "this is not the official client"
        return None

    def reply(self, request):
        reply = super().reply(request)
        return replace(reply, headers=reply.headers | PRODUCT) if self.dialect == "elasticsearch" else reply

    def _open(self, request):
        reply = self._forward(replace(request, target=request.target.replace("/_pit", "/_search/point_in_time")))
        answer = json.loads(reply.body)
        return reply if reply.status != 200 else {"id": answer["pit_id"], "_shards": answer["_shards"]}

    def _close(self, request):
        body = json.dumps({"pit_id": [request.json["id"]]}).encode()
        return self._forward(replace(request, target="/_search/point_in_time", body=body))

    def _forward(self, request):
        kind = "application/x-ndjson" if "ndjson" in request.headers.get("Content-Type", "") else "application/json"
        connection = HTTPConnection(self.engine.hostname, self.engine.port)
        try:
            connection.request(request.method, request.target, request.body, {"Content-Type": kind})
            response = connection.getresponse()
            return Reply(response.status, response.read())
        finally:
            connection.close()
