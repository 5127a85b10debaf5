"""A graph's distinct texts in one block of bytes, which columns refer to by number."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_SEARCH_TEXTS = 1 << 16


@dataclass(frozen=True, eq=False)
class Texts:
    """Number 0 is the empty text, which stands for "not logged"."""

    offsets: np.ndarray  # int64, one more than there are texts
    data: np.ndarray  # uint8, in UTF-8

    @staticmethod
    def of(texts: Iterable[str]) -> Texts:
        encoded = [text.encode(errors="replace") for text in texts]
        return Texts(offsets_of(np.fromiter(map(len, encoded), np.int64)), np.frombuffer(b"".join(encoded), np.uint8))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, number: int | np.integer) -> str:
        return self.data[self.offsets[number] : self.offsets[number + 1]].tobytes().decode(errors="replace")

    def take(self, numbers: np.ndarray) -> list[str]:
        data, starts, ends = self.data.data, self.offsets[numbers].tolist(), self.offsets[1:][numbers].tolist()
        return [str(data[start:end], "utf-8", "replace") for start, end in zip(starts, ends, strict=True)]

    def containing(self, part: str) -> np.ndarray:
        """One flag for each text: whether it holds `part`, in any letter case."""
        if not part or not part.isascii():
            return np.array([part.lower() in text.lower() for text in self.take(np.arange(len(self)))])
        found, needle = np.zeros(len(self), bool), part.lower().encode()
        for low, high in pairwise([*range(0, len(self), _SEARCH_TEXTS), len(self)]):
            base = self.offsets[low]
            block, bounds = self.data[base : self.offsets[high]].tobytes().lower(), self.offsets[low : high + 1] - base
            hits, at = [], -1
            while (at := block.find(needle, at + 1)) >= 0:
                hits.append(at)
            starts = np.array(hits, np.int64)
            holders = np.searchsorted(bounds, starts, "right") - 1
            found[low + holders[starts + len(needle) <= bounds[holders + 1]]] = True
        return found


class Interner(dict[str, int]):
    """Gives each text its number when first asked for it."""

    def __init__(self) -> None:
        super().__init__({"": 0})

    def __missing__(self, text: str) -> int:
        number = self[text] = len(self)
        return number


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each run begins, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(offsets: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """The positions inside these runs, one run after another."""
    starts = offsets[runs]
    lengths = offsets[1:][runs] - starts
    bounds = offsets_of(lengths)
    return np.repeat(starts - bounds[:-1], lengths) + np.arange(bounds[-1])
