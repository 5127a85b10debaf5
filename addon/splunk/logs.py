"""Logs where Splunk indexes them: rotated files in var/log/splunk, one line an entry, with key=value pairs."""

from __future__ import annotations

import json
import logging
import os
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

_FORMAT = "%(asctime)s log_level=%(levelname)s pid=%(process)d component=%(name)s %(message)s"


def logger(name: str) -> logging.Logger:
    """Writes NAME.log, where NAME starts with `rulegen_`. A log that cannot be opened stops nothing."""
    found = logging.getLogger(name)
    if not found.handlers:
        handler: logging.Handler = logging.NullHandler()
        with suppress(KeyError, OSError):
            path = Path(os.environ["SPLUNK_HOME"], "var", "log", "splunk", f"{name}.log")
            handler = RotatingFileHandler(path, maxBytes=25_000_000, backupCount=5, encoding="utf-8")
        handler.setFormatter(logging.Formatter(_FORMAT, "%Y-%m-%d %H:%M:%S %z"))
        found.addHandler(handler)
        found.setLevel(logging.INFO)
        found.propagate = False
    return found


def pairs(**values: object) -> str:
    """Quoted, so that no value can start a line or a pair of its own."""
    return " ".join(f"{key}={json.dumps(str(value))}" for key, value in values.items())
