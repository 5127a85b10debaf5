"""Trying again, with pauses that double."""

from __future__ import annotations

import time
from typing import Callable, TypeVar

from connectors.errors import ConnectorError

RETRIES = 4
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0  # seconds
TIMEOUT = 120.0  # seconds of silence after which a request has failed

Answer = TypeVar("Answer")


def pause(attempt: int) -> None:
    time.sleep(min(FIRST_PAUSE * 2**attempt, LONGEST_PAUSE))


def retried(call: Callable[[], Answer], retries: int = RETRIES) -> Answer:
    """Only for calls that do no harm when they run twice."""
    for attempt in range(retries):
        try:
            return call()
        except ConnectorError as error:
            if not error.passing:
                raise
        pause(attempt)
    return call()
