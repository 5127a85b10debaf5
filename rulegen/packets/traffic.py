"""Packets with what watching adds to each: a steady time, and one number for each end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.packets.batch import MAPPED, PacketBatch, concatenate

_SET_BACK = 1.0  # seconds. A smaller step back is packets out of order


@dataclass(frozen=True, eq=False)
class Traffic:
    packets: PacketBatch  # headers only; the ring has their bytes
    clock: np.ndarray  # seconds that never go back
    src: np.ndarray  # stands for the IP address, or else the MAC address
    dst: np.ndarray

    @classmethod
    def of(cls, batch: PacketBatch, clock: np.ndarray) -> Traffic:
        return cls(PacketBatch(batch.fields), clock, host_keys(batch, "src"), host_keys(batch, "dst"))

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
    def pairs(self) -> np.ndarray:
        """The same in both directions."""
        return mixed(np.minimum(self.src, self.dst), np.maximum(self.src, self.dst))


class SteadyClock:
    """The capture's time, which goes on from where it was when the capturing machine's clock is set back."""

    def __init__(self) -> None:
        self._last_time, self._shift, self._latest = 0.0, 0.0, 0.0

    def read(self, batch: PacketBatch) -> np.ndarray:
        times = batch.time
        steps = np.diff(times, prepend=self._last_time)
        shifts = self._shift - np.where(steps < -_SET_BACK, steps, 0).cumsum()
        clock = np.maximum.accumulate(np.maximum(times + shifts, self._latest))
        self._last_time, self._shift, self._latest = times[-1], shifts[-1], clock[-1]
        return clock


def host_keys(batch: PacketBatch, end: str) -> np.ndarray:
    """`end` is src or dst. A host that has no address yet sends from 0.0.0.0 or ::, and is known by its MAC."""
    high, low = batch.fields[f"{end}_high"], batch.fields[f"{end}_low"]
    has_address = (high != 0) | ((low != 0) & (low != MAPPED))
    return mixed(np.where(has_address, high, 1), np.where(has_address, low, batch.fields[f"{end}_mac"]))


def among(keys: np.ndarray, known: np.ndarray | Sequence[int]) -> np.ndarray:
    """As `np.isin`, which is ten times slower on many hashes."""
    if not len(known):
        return np.zeros(len(keys), bool)
    ordered = np.sort(known)
    return ordered[ordered[:-1].searchsorted(keys)] == keys


def mixed(*columns: np.ndarray) -> np.ndarray:
    """A hash of each row."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        keys = (keys + column + 1) * 0x5851F42D4C957F2D
        keys ^= (keys >> 29) & 0x7FFFFFFFF
    return keys
