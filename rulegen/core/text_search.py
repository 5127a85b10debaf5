"""Patterns on many texts at once."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

from rulegen.core.conditions import Wildcard
from rulegen.core.text_tests import longest_text, pattern_test

_SHORT = 200  # characters, on average. In longer texts, looking at each in turn costs little more
_COMMON = 8  # a text that one in so many hold is not worth finding


class TextSearch:
    """Most patterns fit nothing, which one search through all the texts shows far sooner than a test on each."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._ends = list(accumulate(map(len, texts)))
        self._joined = "".join(texts) if texts and self._ends[-1] <= _SHORT * len(texts) else None

    def fitting(self, pattern: Sequence[str | Wildcard]) -> list[int]:
        """The numbers of the texts that fit."""
        hopeful, texts = self._holding(longest_text(pattern)), self._texts
        if not hopeful:
            return []
        fits = pattern_test(pattern)
        return [number for number in hopeful if fits(texts[number])]

    def _holding(self, needle: str) -> Iterable[int]:
        """Every text that holds the needle, and perhaps others."""
        count, joined = len(self._texts), self._joined
        if joined is None or not needle:
            return range(count)
        found, place = [], joined.find(needle)
        while place >= 0:
            found.append(bisect_right(self._ends, place))
            if len(found) * _COMMON > count:
                return [*found, *range(found[-1] + 1, count)]
            place = joined.find(needle, self._ends[found[-1]])
        return found
