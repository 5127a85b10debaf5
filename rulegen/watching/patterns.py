"""Known attacks among packets. Each pattern picks packets, groups them by a party, and tests each group."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulegen.packets.batch import ABSENT, ACK, ICMP, ICMPV6, RST, SYN, TCP, UDP
from rulegen.packets.traffic import Traffic, mixed

ARP_REQUEST = 1
MANY_SOURCES = 20
_ECHO_REQUESTS = (8, 128)
_LARGEST_SYN = 78  # bytes of frame
_SHORTEST_RUN, _SLOWEST_REPLY = 8, 1.0  # packets, seconds
_MOST_GROUPS = 8  # of each pattern, the largest first
_SWEPT_ADDRESSES, _SCANNED_PORTS, _SCANNED_HOSTS = 20, 15, 30
# The fewest packets, and the fewest in the busiest second.
_ARP_STORM, _SYN_FLOOD, _PACKET_FLOOD = (50, 20), (100, 30), (500, 200)
_UPLOAD_BYTES, _SLOW_UPLOAD_BYTES, _SLOW_UPLOAD_SECONDS, _UPLOAD_SIZE = 1_000_000, 300_000, 20, 600
# Kinds of one family, by one party, are one burst.
_FAMILIES = {"arp-sweep": 1, "arp-storm": 1, "arp-poisoning": 1, "port-scan": 2, "service-scan": 2, "ping-sweep": 2}
_FAMILIES |= {"syn-flood": 3, "packet-flood": 3, "exfiltration": 4}


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str
    party: int  # who stays the same throughout: the sender, or a flood's victim
    sent: Traffic
    both_ways: Traffic  # with the replies
    owner_mac: int = ABSENT  # for ARP: who had the address that the sender claims

    @property
    def key(self) -> int:
        return int(mixed(np.array([_FAMILIES[self.kind]]), np.array([self.party]))[0])


def peak_rate(traffic: Traffic) -> int:
    """The most packets in any one second."""
    return int((traffic.clock.searchsorted(traffic.clock + 1) - np.arange(len(traffic))).max())


def distinct(values: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.sort(values)))) + bool(len(values))


def find_attacks(traffic: Traffic) -> Iterator[Finding]:
    """A conversation belongs to the first pattern that it fits."""
    if len(traffic):
        search = _Search(traffic)
        for pattern in (search.arp, search.syn_floods, search.scans, search.uploads, search.packet_floods):
            yield from pattern()


class _Search:
    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.packets = traffic, traffic.packets
        packets = self.packets
        ends = mixed(traffic.src, packets.src_port), mixed(traffic.dst, packets.dst_port)
        keys = mixed(np.minimum(*ends), np.maximum(*ends), packets.protocol)
        _, first, self.talk = np.unique(keys, return_index=True, return_inverse=True)
        self.forward = ends[0] == ends[0][first][self.talk]  # from the end that was seen first
        self.free = np.ones(len(traffic), bool)

    def arp(self) -> Iterator[Finding]:
        traffic, packets = self.traffic, self.packets
        is_arp = packets.arp_op != ABSENT
        if not is_arp.any():
            return
        macs = np.where(is_arp, packets.arp_src_mac, packets.src_mac)
        _, first, host = np.unique(traffic.src, return_index=True, return_inverse=True)
        owners = macs[first][host]
        usurps = is_arp & (macs != owners) & (owners != ABSENT)
        senders = np.where(packets.src_mac == ABSENT, macs, packets.src_mac)
        # A busy gateway asks and answers a lot, but each request has its answer.
        asks, answers = (self._per_talk(is_arp & ((packets.arp_op == ARP_REQUEST) == side)) for side in (True, False))
        unmatched = np.abs(asks - answers) > np.minimum(asks, answers)
        repeated = self._per_talk(is_arp) >= _ARP_STORM[0]
        found = set()
        for least, chosen in ((_SWEPT_ADDRESSES, is_arp), (1, usurps)):
            for mac, rows in self._groups(chosen, senders, least):
                asked = traffic.dst[rows[(packets.arp_op[rows] == ARP_REQUEST) & unmatched[rows]]]
                owner = next(iter(owners[rows[usurps[rows]]].tolist()), ABSENT)
                if mac in found:
                    continue
                if distinct(asked) >= _SWEPT_ADDRESSES:
                    kind = "arp-sweep"
                elif self._is_rush(rows[(unmatched | repeated)[rows]], *_ARP_STORM):
                    kind = "arp-storm"
                elif chosen is usurps:
                    kind = "arp-poisoning"
                else:
                    continue
                found.add(mac)
                yield self._finding(kind, mac, rows, owner)

    def syn_floods(self) -> Iterator[Finding]:
        flags = self.packets.tcp_flags
        for victim, rows in self._groups(
            self._knocks & ((flags & SYN > 0) | self._flagless), self.traffic.dst, _SYN_FLOOD[0]
        ):
            few_ports = 5 * distinct(self.packets.dst_port[rows]) <= len(rows)
            if self._is_rush(rows, *_SYN_FLOOD) and (few_ports or distinct(self.traffic.src[rows]) >= MANY_SOURCES):
                yield self._finding("syn-flood", victim, rows)

    def scans(self) -> Iterator[Finding]:
        packets = self.packets
        # A server's answers go to many ports too, but from a low one.
        probes = (packets.protocol == UDP) & self._unanswered & (self._per_talk(self.forward) <= 3)
        probes &= (packets.src_port >= 1024) | (packets.src_port == packets.dst_port)
        for source, rows in self._groups(self._knocks | probes | self._pings, self.traffic.src, _SCANNED_PORTS):
            hosts, ports = distinct(self.traffic.dst[rows]), distinct(packets.dst_port[rows])
            if ports >= max(_SCANNED_PORTS, hosts):
                if ports < _PACKET_FLOOD[0] or packets.length[rows].mean() < 2 * _LARGEST_SYN:
                    yield self._finding("port-scan", source, rows)
            elif hosts >= _SCANNED_HOSTS:
                yield self._finding("ping-sweep" if self._pings[rows].mean() > 0.5 else "service-scan", source, rows)

    def uploads(self) -> Iterator[Finding]:
        traffic, packets = self.traffic, self.packets
        sizes, opens = packets.length.astype(float), packets.tcp_flags & (SYN | ACK) == SYN
        # Without the handshake, the client is taken to be the end with the higher port.
        opened_here = self._per_talk(opens & self.forward) > 0
        from_client = np.where(
            self._per_talk(opens) > 0, opened_here == self.forward, packets.src_port > packets.dst_port
        )
        mostly_up = self._per_talk(sizes * ~from_client) <= 0.15 * self._per_talk(sizes * from_client)
        # Unanswered UDP is a flood. Answered, it may be QUIC or a tunnel.
        carries = (packets.protocol == TCP) | ((packets.protocol == UDP) & ~self._unanswered)
        chosen = carries & from_client & mostly_up
        for pair, rows in self._groups(chosen, mixed(traffic.src, traffic.dst), 20):
            sustained = np.ptp(traffic.clock[rows]) >= _SLOW_UPLOAD_SECONDS
            enough = sizes[rows].sum() >= (_SLOW_UPLOAD_BYTES if sustained else _UPLOAD_BYTES)
            if enough and sizes[rows].mean() >= _UPLOAD_SIZE:
                yield self._finding("exfiltration", pair, rows)

    def packet_floods(self) -> Iterator[Finding]:
        one_way = np.isin(self.packets.protocol, (TCP, UDP)) & self._unanswered & (self.packets.tcp_flags & RST == 0)
        for victim, rows in self._groups(one_way | self._pings, self.traffic.dst, _PACKET_FLOOD[0]):
            if self._is_rush(rows, *_PACKET_FLOOD):
                yield self._finding("packet-flood", victim, rows)

    @cached_property
    def _flagless(self) -> bool:
        """Kitsune's TSV has no TCP flags."""
        return not self.packets.tcp_flags.any()

    @cached_property
    def _knocks(self) -> np.ndarray:
        """TCP packets that open, or probe for, a connection that never comes about."""
        packets = self.packets
        flags, is_tcp = packets.tcp_flags, (packets.protocol == TCP) & (packets.dst_port != ABSENT)
        if self._flagless:
            brief = (self._per_talk(self.forward) <= 2) | self._unanswered
            return is_tcp & self.forward & brief & (self._per_talk(packets.length > _LARGEST_SYN) == 0)
        return is_tcp & (flags & (ACK | RST) == 0) & (self._per_talk(flags & (SYN | ACK | RST) == ACK) == 0)

    @cached_property
    def _unanswered(self) -> np.ndarray:
        replies = ~self.forward & (self.packets.tcp_flags & RST == 0)
        return self.forward & (self._per_talk(replies) <= 0.02 * self._per_talk(self.forward))

    @cached_property
    def _pings(self) -> np.ndarray:
        return np.isin(self.packets.protocol, (ICMP, ICMPV6)) & np.isin(self.packets.icmp_type, _ECHO_REQUESTS)

    def _per_talk(self, amounts: np.ndarray) -> np.ndarray:
        """For each packet, the sum over its conversation."""
        return np.bincount(self.talk, amounts)[self.talk]

    def _groups(self, chosen: np.ndarray, parties: np.ndarray, least: int) -> Iterator[tuple[int, np.ndarray]]:
        rows = np.flatnonzero(chosen & self.free)
        if len(rows) >= least:
            keys, counts = np.unique(parties[rows], return_counts=True)
            for group in np.argsort(-counts, kind="stable")[: min(_MOST_GROUPS, np.count_nonzero(counts >= least))]:
                yield int(keys[group]), self._without_strays(rows[parties[rows] == keys[group]])

    def _without_strays(self, rows: np.ndarray) -> np.ndarray:
        """A host's everyday packets of the same kind, well before or after, would blur the attack's pace and end."""
        gaps = np.diff(self.traffic.clock[rows], prepend=self.traffic.clock[rows[0]])
        runs = np.cumsum(gaps > max(0.5, 20 * np.quantile(gaps, 0.75)))
        in_run = np.bincount(runs)[runs] >= _SHORTEST_RUN
        return rows[in_run] if in_run.mean() > 0.5 else rows

    def _is_rush(self, rows: np.ndarray, packets: int, per_second: int) -> bool:
        return len(rows) >= packets and peak_rate(self.traffic[rows]) >= per_second

    def _finding(self, kind: str, party: int, rows: np.ndarray, owner_mac: int = ABSENT) -> Finding:
        taken = np.bincount(self.talk[rows], minlength=len(self.talk))[self.talk] > 0
        clock = self.traffic.clock
        taken &= (clock >= clock[rows[0]]) & (clock <= clock[rows[-1]] + _SLOWEST_REPLY)
        self.free &= ~taken
        return Finding(kind, party, self.traffic[rows], self.traffic[taken], owner_mac)
