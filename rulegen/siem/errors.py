"""The errors of a SIEM that is unreachable or refuses, for callers above this package. Imports no client."""

from connectors.errors import ConnectorError

__all__ = ["ConnectorError"]
