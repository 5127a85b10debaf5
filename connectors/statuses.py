"""HTTP statuses that are an answer and no failure."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from connectors.errors import RejectedRequest


@contextmanager
def tolerating(status: int) -> Iterator[None]:
    try:
        yield
    except RejectedRequest as error:
        if error.status != status:
            raise
