"""Packets as conversations between two sockets: who began each, and what came of it."""

from functools import cached_property

import numpy as np

from rulegen.packets.batch import ABSENT, ACK, ICMP, ICMPV6, RST, SYN, TCP
from rulegen.packets.keys import mixed
from rulegen.packets.traffic import Traffic

LARGEST_SYN = 78  # bytes of frame
_ECHO_REQUESTS = (8, 128)


class Conversations:
    """Each array has a value for each packet."""

    def __init__(self, traffic: Traffic) -> None:
        self._packets = packets = traffic.packets
        ends = mixed(traffic.src, packets.src_port), mixed(traffic.dst, packets.dst_port)
        keys = mixed(np.minimum(*ends), np.maximum(*ends), packets.protocol)
        _, first, self.number = np.unique(keys, return_index=True, return_inverse=True)
        self.forward = ends[0] == ends[0][first][self.number]  # from the end that was seen first

    def total(self, amounts: np.ndarray) -> np.ndarray:
        """The sum over the packet's conversation."""
        return np.bincount(self.number, amounts)[self.number]

    def holding(self, rows: np.ndarray) -> np.ndarray:
        """Whether the packet's conversation has any of these rows."""
        return np.bincount(self.number[rows], minlength=len(self.number))[self.number] > 0

    @cached_property
    def flagless(self) -> bool:
        """Kitsune's TSV has no TCP flags."""
        return not self._packets.tcp_flags.any()

    @cached_property
    def knocks(self) -> np.ndarray:
        """TCP packets that open, or probe for, a connection that never comes about."""
        packets = self._packets
        flags, is_tcp = packets.tcp_flags, (packets.protocol == TCP) & (packets.dst_port != ABSENT)
        if self.flagless:
            brief = (self.total(self.forward) <= 2) | self.unanswered
            return is_tcp & self.forward & brief & (self.total(packets.length > LARGEST_SYN) == 0)
        return is_tcp & (flags & (ACK | RST) == 0) & (self.total(flags & (SYN | ACK | RST) == ACK) == 0)

    @cached_property
    def unanswered(self) -> np.ndarray:
        replies = ~self.forward & (self._packets.tcp_flags & RST == 0)
        return self.forward & (self.total(replies) <= 0.02 * self.total(self.forward))

    @cached_property
    def pings(self) -> np.ndarray:
        return np.isin(self._packets.protocol, (ICMP, ICMPV6)) & np.isin(self._packets.icmp_type, _ECHO_REQUESTS)

    @cached_property
    def from_client(self) -> np.ndarray:
        """Without the handshake, the client is taken to be the end with the higher port."""
        packets = self._packets
        opens = packets.tcp_flags & (SYN | ACK) == SYN
        opened_here = self.total(opens & self.forward) > 0
        return np.where(self.total(opens) > 0, opened_here == self.forward, packets.src_port > packets.dst_port)
