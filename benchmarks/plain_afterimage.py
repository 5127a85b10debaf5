"""AfterImage in plain Python, straight from its definition: the benchmark's peer, and the tests' independent answer.

It keeps sums where rulegen keeps means, names streams by their addresses, and never forgets one.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from rulegen.packets.batch import PacketBatch

DECAYS = (5, 3, 1, 0.1, 0.01)


@dataclass(slots=True)
class Sums:
    weight: float = 0.0
    total: float = 0.0
    squares: float = 0.0
    time: float = -math.inf

    def add(self, value: float, time: float, decay: float) -> None:
        factor = 2 ** (-decay * max(0.0, time - self.time))
        self.weight = self.weight * factor + 1
        self.total = self.total * factor + value
        self.squares = self.squares * factor + value * value
        self.time = max(self.time, time)

    def statistics(self) -> tuple[float, float, float]:
        if not self.weight:
            return 0.0, 0.0, 0.0
        mean = self.total / self.weight
        return self.weight, mean, abs(self.squares / self.weight - mean * mean)


def plain_features(batch: PacketBatch) -> Iterator[list[float]]:
    streams: dict[tuple, Sums] = defaultdict(Sums)
    residuals: dict[tuple, float] = defaultdict(float)

    def one_way(key: tuple, value: float, time: float, decay: float) -> tuple[float, float, float]:
        stream = streams[key, decay]
        stream.add(value, time, decay)
        return stream.statistics()

    def two_way(src: tuple, dst: tuple, size: float, time: float, decay: float) -> tuple[float, ...]:
        weight, mean, variance = one_way(src, size, time, decay)
        _, peer_mean, peer_variance = (streams[dst, decay] if src != dst else Sums()).statistics()
        product = (size - mean) * residuals[dst, src, decay] if src != dst else 0.0
        residuals[src, dst, decay] = size - mean
        covariance = one_way(("link", frozenset((src, dst))), product, time, decay)[1]
        spread = math.sqrt(variance * peer_variance)
        correlation = max(-1.0, min(1.0, covariance / spread)) if spread else 0.0
        radius, magnitude = math.hypot(variance, peer_variance), math.hypot(mean, peer_mean)
        return weight, mean, variance, radius, magnitude, covariance, correlation

    columns = (batch.time, batch.captured, batch.src_mac, batch.dst_mac, batch.src_port, batch.dst_port)
    packets = zip(*(column.tolist() for column in (*columns, batch.arp_op, batch.protocol)), strict=True)
    for packet, src, dst in zip(packets, batch.sources(), batch.destinations(), strict=True):
        time, size, src_mac, dst_mac, src_port, dst_port, arp_op, protocol = packet
        if protocol == 1 and src_port < 0:
            src_port = dst_port = "icmp"
        sockets = (src, src_port), (dst, dst_port)
        if arp_op >= 0 or src == src_mac.to_bytes(8, signed=True)[2:].hex(":"):
            sockets = (src_mac, "mac"), (dst_mac, "mac")
        earlier = streams[("jitter", src, dst), DECAYS[0]]
        pause = max(0.0, time - earlier.time) if earlier.weight else 0.0
        yield [
            *(value for decay in DECAYS for value in one_way(("device", src_mac, src), size, time, decay)),
            *(value for decay in DECAYS for value in two_way((src,), (dst,), size, time, decay)),
            *(value for decay in DECAYS for value in one_way(("jitter", src, dst), pause, time, decay)),
            *(value for decay in DECAYS for value in two_way(*sockets, size, time, decay)),
        ]
