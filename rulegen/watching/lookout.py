"""Attacks that are too slow or too small to be anomalous, but plain from their pattern."""

import numpy as np

from rulegen.packets.batch import ABSENT
from rulegen.packets.keys import among
from rulegen.packets.traffic import Traffic
from rulegen.watching.patterns import Finding, Search

MEMORY_SECONDS = 900.0
LOOK_SECONDS, LOOK_PACKETS = 60.0, 25_000  # between two looks, at most
_KEPT_PACKETS = 10_000  # of the last minute's, and again of the older ones


class Lookout:
    """Remembers the latest packets, and ARP and fruitless attempts for much longer."""

    def __init__(self) -> None:
        self._kept: list[Traffic] = []

    def look(self, new: Traffic) -> list[Finding]:
        traffic = Traffic.joined([*self._kept, new])
        search = Search(traffic)
        age = traffic.clock[-1] - traffic.clock
        recent = max(len(traffic) - _KEPT_PACKETS, np.count_nonzero(age > LOOK_SECONDS))
        telling = (traffic.packets.arp_op != ABSENT) | search.talks.holding(np.flatnonzero(search.fruitless))
        older = np.flatnonzero((telling & (age < MEMORY_SECONDS))[:recent])[-_KEPT_PACKETS:]
        self._kept = [traffic[older], traffic[recent:]]
        return list(search.unmistakable())

    def forget(self, sent: Traffic, last_id: int) -> None:
        """What is over must not be found again with its sender's next failed connection."""
        self._kept = [part[~among(part.src, sent.src) | (part.packets.id > last_id)] for part in self._kept]


def look_through(traffic: Traffic) -> list[Finding]:
    lookout, found, start = Lookout(), [], 0
    while start < len(traffic):
        stop = min(start + LOOK_PACKETS, int(traffic.clock.searchsorted(traffic.clock[start] + LOOK_SECONDS)))
        found += lookout.look(traffic[start:stop])
        start = stop
    return found
