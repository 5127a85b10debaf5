"""Secrets in storage/passwords."""

from __future__ import annotations

from urllib.parse import quote

from connectors.splunk.connection import Service, request
from connectors.statuses import tolerating


def read_secret(service: Service, app: str, realm: str, name: str) -> str | None:
    with tolerating(404):
        answer = request(service, "GET", f"{_path(app)}/{quote(f'{realm}:{name}:', safe='')}")
        return answer["entry"][0]["content"]["clear_password"]
    return None


def add_secret(service: Service, app: str, realm: str, name: str, secret: str) -> None:
    """One that exists is left as it is."""
    with tolerating(409):
        request(service, "POST", _path(app), {"realm": realm, "name": name, "password": secret})


def _path(app: str) -> str:
    return f"/servicesNS/nobody/{app}/storage/passwords"
