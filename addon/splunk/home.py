"""The installed app, and the splunkd that started its script."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from connectors.splunk.connection import Service

APP = "rulegen"
FOLDER = Path(__file__).parents[3]  # this is APP/lib/addon/splunk/home.py


def local_service(uri: str, session_key: str, timeout: float = 30, retries: int = 2) -> Service:
    """splunkd's own certificate is not made out to the loopback address, where no network lies between."""
    from connectors.splunk.connection import connect

    remote = urlsplit(uri).hostname not in ("127.0.0.1", "::1", "localhost")
    return connect(uri, session_key=session_key, app=APP, timeout=timeout, retries=retries, verify=remote)


def search_service(searchinfo: Any, **limits: Any) -> Service:
    """As the user who runs a search command."""
    return local_service(searchinfo.splunkd_uri, searchinfo.session_key, **limits)
