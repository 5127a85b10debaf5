"""Writing events in batches, and what came of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

BATCH_BYTES = 800_000  # under the 1 MB that some collectors take


@dataclass
class Written:
    count: int = 0
    failures: dict[int, str] = field(default_factory=dict)  # an event's position -> why the server refused it


def batches(lines: Iterable[bytes]) -> Iterator[list[tuple[int, bytes]]]:
    """Each line with its position."""
    batch: list[tuple[int, bytes]] = []
    size = 0
    for position, line in enumerate(lines):
        if batch and size + len(line) > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append((position, line))
        size += len(line)
    if batch:
        yield batch
