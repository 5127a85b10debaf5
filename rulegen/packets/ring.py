"""The latest packets, kept so that an alert can be traced to them (EXP-SEC, section 3.2)."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from rulegen.packets.batch import PacketBatch, concatenate
from rulegen.packets.traffic import Traffic

_BATCH_OVERHEAD, _PACKET_OVERHEAD = 1000, 24  # bytes


class PacketRing:
    """A packet's id is its frame number. Whole batches leave once they are too old or too many, but never the last."""

    def __init__(self, most_seconds: float, most_bytes: int) -> None:
        self._most_seconds, self._most_bytes = most_seconds, most_bytes
        self._held: deque[tuple[Traffic, PacketBatch]] = deque()
        self.nbytes = 0

    def add(self, batch: PacketBatch, clock: np.ndarray) -> Traffic:
        batch = batch.take(slice(None))  # a slice would keep all of its parent's bytes alive
        traffic = Traffic.of(batch, clock.copy())
        self._held.append((traffic, batch))
        self.nbytes += _size(batch)
        # Age counts from the batch before, as the caller may not have looked at that one yet.
        oldest = self._held[-2][0].clock[-1] - self._most_seconds if len(self._held) > 1 else -np.inf
        while len(self._held) > 1 and (self.nbytes > self._most_bytes or self._held[0][0].clock[-1] < oldest):
            self.nbytes -= _size(self._held.popleft()[1])
        return traffic

    def latest(self, last_id: int, since: float, most: int, hosts: np.ndarray | Sequence[int] | None = None) -> Traffic:
        """At most the last `most` packets that are later than `since`, up to `last_id`, to or from the hosts."""
        parts = [self._held[-1][0][:0]]
        for traffic, _ in reversed(self._held):
            if most <= 0 or traffic.clock[-1] <= since:
                break
            start, stop = traffic.clock.searchsorted(since, "right"), np.count_nonzero(traffic.packets.id <= last_id)
            part = traffic[start:stop]
            parts.append((part if hosts is None else part[part.involving(hosts)])[-most:])
            most -= len(parts[-1])
        return Traffic.joined(parts[::-1])

    def fetch(self, ids: np.ndarray) -> PacketBatch:
        """With their bytes. `ids` rise, and those that have left the ring are left out."""
        parts = []
        for _, batch in self._held:
            first = batch.id[0]
            start, stop = ids.searchsorted([first, first + len(batch)])
            if start < stop:
                parts.append(batch.take(ids[start:stop] - first))
        return concatenate(parts)


def _size(batch: PacketBatch) -> int:
    return batch.nbytes + _PACKET_OVERHEAD * len(batch) + _BATCH_OVERHEAD
