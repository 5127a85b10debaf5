"""A value against the benign rows: its level, and what is normal."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rulegen.core.conditions import Value
from rulegen.core.features import Feature, level_key
from rulegen.core.quantities import quantity
from rulegen.core.schemas import FieldInfo
from rulegen.core.wording import listed, shortened, value_text

TAIL = 0.05  # of the benign rows, on each side of the normal range
RARE = 0.02
_MOST_LISTED = 4
_LONGEST_VALUE = 120


class Range:
    """The normal range of a number."""

    def __init__(self, benign: np.ndarray) -> None:
        known = np.sort(benign[~np.isnan(benign)]).tolist() or [np.nan]
        tail = int(TAIL * len(known))
        self.least, self.low, self.high, self.most = known[0], known[tail], known[-1 - tail], known[-1]

    @property
    def ends(self) -> tuple[float, float] | None:
        return None if np.isnan(self.low) else (self.low, self.high)

    def level(self, value: float) -> str:
        if np.isnan(value):
            return "missing"
        if value > self.high:
            return "very high" if value > self.most else "high"
        if value < self.low:
            return "very low" if value < self.least else "low"
        return "normal" if self.ends else "unseen"

    def text(self, unit: str) -> str:
        if not self.ends:
            return "missing"
        low, high = (_rounded(end, unit) for end in self.ends)
        if low == high:
            return amount(low, unit)
        return f"{quantity(low, unit, beside=high) if low else 0} to {quantity(high, unit)}"


class Usual:
    """The usual values of a code."""

    ends = None

    def __init__(self, feature: Feature, benign: np.ndarray) -> None:
        self._levels = feature.levels
        self._missing = len(feature.levels) + 1
        codes = np.where(np.isnan(benign), self._missing, benign).astype(int)
        self._shares = np.bincount(codes, minlength=self._missing + 1) / max(len(codes), 1)

    def level(self, code: float) -> str:
        if np.isnan(code):
            return "missing" if self._shares[self._missing] < RARE else "normal"
        share = self._shares[int(code)]
        return "unseen" if not share else "rare" if share < RARE else "normal"

    def text(self, spell: Callable[[Value], str]) -> str:
        names = [*map(spell, self._levels), "another value", "missing"]
        order = np.argsort(-self._shares, kind="stable")[:_MOST_LISTED].tolist()
        common = listed([names[code] for code in order if self._shares[code] >= RARE], "or")
        more = np.count_nonzero(self._shares >= RARE) > _MOST_LISTED
        return f"{common}, among others" if more else common or "varied"


def amount(number: float, unit: str) -> str:
    return quantity(_rounded(number, unit), unit)


def unit_of(info: FieldInfo) -> str:
    return "share" if info.words.startswith("share of") else info.unit


def code_text(value: Value, info: FieldInfo, explained: bool = False) -> str:
    text = value_text(shortened(value, _LONGEST_VALUE) if isinstance(value, str) else value)
    meant = next((words for code, words in info.value_words.items() if level_key(code) == level_key(value)), None)
    if meant and info.meaning == "transport":
        return meant
    return f"{text} ({meant})" if meant and explained else text


def _rounded(number: float, unit: str) -> float:
    """Counts stay exact."""
    whole = float(number).is_integer() and abs(number) < 1e6 and not unit.endswith("seconds")
    return number if whole else float(f"{number:.3g}")
