"""The evidence in an explanation: each feature or condition with the value seen, set against what is normal."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rulegen.core.conditions import Value, fields_of, sum_in
from rulegen.core.evaluate import evaluate_all
from rulegen.core.features import Derived, Feature, level_key, with_derived
from rulegen.core.model import StoredRule
from rulegen.core.names import SIGNALS_FIELD
from rulegen.core.schemas import FieldInfo, Schema, name_key
from rulegen.core.table import Numbers, Table
from rulegen.core.wording import (
    counted,
    field_info,
    listed,
    quantity,
    shortened,
    signal_labels,
    value_text,
)
from rulegen.explain.events import plain_number, quoted
from rulegen.explain.explanation import (
    SIGNALS_NAMED,
    ConditionEvidence,
    CountEvidence,
    FeatureEvidence,
    PointsEvidence,
    RuleEvidence,
    SignalEvidence,
)
from rulegen.explain.knowledge import knowledge

# A feature taken apart: who it is about, what it measures, and how fast.


_AFTERIMAGE = re.compile(r"(mi_dir|hh|hphp)_|dst_[0-9_]+new_")


@dataclass(frozen=True)
class Parts:
    words: str
    who: str | None
    what: str | None
    pace: str | None


def parts_of(info: FieldInfo) -> Parts:
    """Nothing is guessed of a field that no schema describes."""
    key = name_key(info.name)
    from_packets = _AFTERIMAGE.match(key)
    if info.words == info.name and not (from_packets or info.meaning):
        return Parts(info.words, None, None, None)
    text = key if from_packets else info.words.lower()
    who, what, pace = (
        next((words for pattern, words in knowledge("parts")[part] if re.search(pattern, text)), None)
        for part in ("who", "what", "pace")
    )
    return Parts(f"{what} for {who} {pace}" if from_packets and what else info.words, who, what, pace)


# A value against the benign rows: its level, and what is normal.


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


# The features that weigh most in an explanation, each with its value and what is normal.


class FeatureReader:
    def __init__(
        self, features: Sequence[Feature], reference: np.ndarray, schema: Schema | None, derived: Sequence[Derived]
    ) -> None:
        columns = list(zip(features, reference.T))
        self._described = [_Described(one, field_info(one.name, schema, derived), benign) for one, benign in columns]
        self.benign = Table(len(reference), {one.name: Numbers(benign) for one, benign in columns if one.is_ordered})

    def range_of(self, name: str) -> Range | None:
        column = self.benign.columns.get(name)
        return Range(column.values) if isinstance(column, Numbers) else None

    def top(
        self, weights: np.ndarray, most: int, values: np.ndarray, table: Table, row: int
    ) -> tuple[FeatureEvidence, ...]:
        order = np.argsort(-np.abs(weights), kind="stable")[:most].tolist()
        return tuple(
            self._described[index].evidence(float(weights[index]), float(values[index]), table, row)
            for index in order
            if weights[index]
        )


class _Described:
    def __init__(self, feature: Feature, info: FieldInfo, benign: np.ndarray) -> None:
        self._feature, self._info = feature, info
        self._parts = parts_of(info)
        self._normal = Range(benign) if feature.is_ordered else Usual(feature, benign)

    @cached_property
    def _normal_text(self) -> str:
        return self._normal.text(self._info.unit) if isinstance(self._normal, Range) else self._normal.text(self._code)

    def evidence(self, weight: float, encoded: float, table: Table, row: int) -> FeatureEvidence:
        feature = self._feature
        value: Value | None
        if np.isnan(encoded):
            value, text = None, "missing"
        elif feature.is_ordered:
            value, text = plain_number(encoded), amount(encoded, self._info.unit)
        else:
            named = encoded < len(feature.levels)
            value = feature.levels[int(encoded)] if named else quoted(table, feature.name, row)
            text = self._code("" if value is None else value, explained=True)
        level, ends = self._normal.level(encoded), self._normal.ends
        return FeatureEvidence(
            feature.name,
            weight,
            value,
            level,
            ends,
            value_text=text,
            normal_text=self._normal_text,
            **vars(self._parts),
        )

    def _code(self, value: Value, explained: bool = False) -> str:
        if self._feature.is_yes_no and value in self._feature.levels:
            return "yes" if self._feature.levels.index(value) else "no"
        return code_text(value, self._info, explained)


# Why a rule fired: each condition with the value seen, or a count against its threshold.


_LONGEST_TITLE = 80


class RuleReader:
    """One rule on one table."""

    def __init__(self, rule: StoredRule, table: Table) -> None:
        self._table = table = with_derived(table, rule.derived)
        self._rule = rule
        self.hits, *self._holding = evaluate_all([rule.condition, *(check for _, check in rule.checks)], table)
        self._fields = [next(iter(fields_of(check)), None) for _, check in rule.checks]
        self._sum = sum_in(rule.condition)
        self._matching = evaluate_all(self._sum.parts, table) if self._sum else []

    def evidence(self, row: int) -> RuleEvidence:
        """Of a rule that hits, the alternatives that played no part are left out."""
        if self._sum:
            return self._points(row, self._sum.threshold)
        places = (place for place, holds in enumerate(self._holding) if holds[row] or not self.hits[row])
        return RuleEvidence(self._rule.id, self._rule.title, tuple(self._condition(place, row) for place in places))

    def _points(self, row: int, threshold: int) -> RuleEvidence:
        signals, end = [], 0
        for (name, title, points, checks), hit in zip(self._rule.signals, self._matching):
            end += checks
            if hit[row]:
                held = (place for place in range(end - checks, end) if self._holding[place][row])
                signals.append(SignalEvidence(name, title, points, tuple(self._condition(one, row) for one in held)))
        total = points_evidence(sum(one.points for one in signals), threshold, signals)
        return RuleEvidence(self._rule.id, self._rule.title, count=total)

    def _condition(self, place: int, row: int) -> ConditionEvidence:
        field, holds = self._fields[place], bool(self._holding[place][row])
        return ConditionEvidence(self._rule.checks[place][0], field and quoted(self._table, field, row), holds)


def points_evidence(
    total: float, threshold: float, signals: Sequence[SignalEvidence], when: str = ""
) -> PointsEvidence:
    """The signals are named only if they account for the total. A SIEM's alert may carry nothing but the sum."""
    signals = sorted(signals, key=lambda one: -one.points) if sum(one.points for one in signals) == total else []
    terms = [f"{one.points:+} for '{shortened(one.title, _LONGEST_TITLE)}'" for one in signals]
    if len(terms) > SIGNALS_NAMED:
        rest = signals[SIGNALS_NAMED - 1 :]
        terms[SIGNALS_NAMED - 1 :] = [f"{sum(one.points for one in rest):+} for {len(rest)} more signals"]
    text = f"{counted(int(total), 'point')} {when}".strip() + f", against a threshold of {int(threshold):,}"
    text += f" ({', '.join(terms)})" if terms else ""
    return PointsEvidence(total, threshold, None, tuple(one.title for one in signals), text, tuple(signals))


def items_in(alert: Mapping[str, Any], rule: StoredRule, count: float) -> Sequence[str]:
    """A sum's alert lists its signals. Another tells how many items were seen, and so which only if all were."""
    assert rule.counting is not None
    if not rule.signals:
        return rule.counting.items if count >= len(rule.counting.items) else ()
    named = alert.get(SIGNALS_FIELD) or ""
    listed = named.split("; ") if isinstance(named, str) else named
    labels = signal_labels((points, title) for _, title, points, _ in rule.signals)
    return [item for item, label in zip(rule.counting.items, labels) if label in listed]


def count_evidence(rule: StoredRule, count: float, items: Sequence[str], normal: Range | None) -> RuleEvidence:
    counting = rule.counting
    assert counting is not None
    if rule.signals:
        signals = {item: SignalEvidence(*signal[:3]) for item, signal in zip(counting.items, rule.signals)}
        total = points_evidence(count, counting.threshold, [signals[item] for item in items], counting.words)
        return RuleEvidence(rule.id, rule.title, count=total)
    if items:
        text = f"{listed(items, 'and')} seen together, where the rule fires on {counting.words}"
    else:
        text = f"{amount(count, '')} {counting.counted}, where the rule fires on {counting.words}"
        if normal and normal.ends:
            text += f" and normal is {normal.text('')}"
    found = CountEvidence(count, counting.threshold, normal.ends if normal else None, tuple(items), text)
    return RuleEvidence(rule.id, rule.title, count=found)
