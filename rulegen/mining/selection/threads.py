"""Runs searches side by side. Each has its own seed, so the answers are those of one thread."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def side_by_side(
    work: Callable[[_Item], _Result], items: Sequence[_Item], cores_free: Event | None = None
) -> list[_Result]:
    """One at a time until `cores_free` is set, as more threads would slow the caller's other work."""
    done: list[_Result] = []
    while cores_free and not cores_free.is_set() and len(done) < len(items):
        done.append(work(items[len(done)]))
    with ThreadPoolExecutor(max(len(items), 1)) as threads:
        return done + list(threads.map(work, items[len(done) :]))
