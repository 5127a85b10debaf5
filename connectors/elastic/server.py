"""What it takes to reach Elasticsearch, OpenSearch or Kibana."""

import ssl
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from connectors.retry import RETRIES, TIMEOUT


@dataclass(eq=False)
class Server:
    url: str
    _: KW_ONLY
    api_key: str | None = field(default=None, repr=False)
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    timeout: float = TIMEOUT
    retries: int = RETRIES

    def _login(self) -> tuple[str, str] | None:
        return (self.user, self.password) if self.user and self.password else None

    def _tls(self) -> dict[str, Any]:
        """As a client's keywords."""
        secured = self.url.startswith("https:")
        return {"ssl_context": ssl.create_default_context(cafile=self.ca_file)} if secured else {}
