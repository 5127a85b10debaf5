"""Packets with what watching adds to each: a steady time, and one number for each end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.packets.batch import ABSENT, MAPPED, PacketBatch, concatenate
from rulegen.packets.keys import among, mixed


@dataclass(frozen=True, eq=False)
class Traffic:
    packets: PacketBatch  # headers only; the ring has their bytes
    clock: np.ndarray  # seconds that never go back
    src: np.ndarray  # stands for the IP address, or else the MAC address
    dst: np.ndarray

    @classmethod
    def of(cls, batch: PacketBatch, clock: np.ndarray) -> Traffic:
        return cls(PacketBatch(batch.fields), clock, _host_keys(batch, "src"), _host_keys(batch, "dst"))

    @classmethod
    def joined(cls, parts: Sequence[Traffic]) -> Traffic:
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in ("clock", "src", "dst"))
        return cls(concatenate([part.packets for part in parts]), *columns)

    def __len__(self) -> int:
        return len(self.clock)

    def __getitem__(self, rows: slice | np.ndarray) -> Traffic:
        return Traffic(self.packets[rows], self.clock[rows], self.src[rows], self.dst[rows])

    def involving(self, hosts: np.ndarray | Sequence[int]) -> np.ndarray:
        return among(self.src, hosts) | among(self.dst, hosts)

    @property
    def to_group(self) -> np.ndarray:
        """Broadcast or multicast."""
        mac, high, low = self.packets.dst_mac, self.packets.fields["dst_high"], self.packets.fields["dst_low"]
        by_address = (high >> 56 == -1) | ((high == 0) & (low >= MAPPED | 224 << 24))
        return by_address | ((mac != ABSENT) & (mac >> 40 & 1 == 1))

    @property
    def pairs(self) -> np.ndarray:
        """The same in both directions."""
        return mixed(np.minimum(self.src, self.dst), np.maximum(self.src, self.dst))


def _host_keys(batch: PacketBatch, end: str) -> np.ndarray:
    """`end` is src or dst. A host that has no address yet sends from 0.0.0.0 or ::, and is known by its MAC."""
    high, low = batch.fields[f"{end}_high"], batch.fields[f"{end}_low"]
    has_address = (high != 0) | ((low != 0) & (low != MAPPED))
    return mixed(np.where(has_address, high, 1), np.where(has_address, low, batch.fields[f"{end}_mac"]))
