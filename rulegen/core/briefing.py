"""What is worked out at learn time and stored with a model, so that it can explain alerts without its pack."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from rulegen.core.conditions import Condition
from rulegen.core.derived import Derived
from rulegen.core.features import Feature
from rulegen.core.stored_conditions import from_stored, to_stored


@dataclass(frozen=True)
class Counting:
    """What a correlation counts."""

    words: str  # when it fires, as in "more than 40 in 5m"
    counted: str  # such as "events"
    threshold: float
    feature: str = ""  # the model's name for this count
    meaning: str = ""  # of the field whose values are counted
    items: tuple[str, ...] = ()  # of a `temporal` rule: its base rules


@dataclass(frozen=True)
class StoredRule:
    id: str
    title: str
    condition: Condition
    checks: tuple[tuple[str, Condition], ...]  # each test, negated where the rule negates it, and its text
    derived: tuple[Derived, ...] = ()
    counting: Counting | None = None


@dataclass(frozen=True)
class Briefing:
    schema: str | None = None
    by_window: bool = False  # the model judges windows of events, and so cannot score one
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    rules: tuple[StoredRule, ...] = ()
    optional: Mapping[str, Sequence[str]] = field(default_factory=dict)  # see `optional_features`

    def to_stored(self) -> dict[str, Any]:
        rules = [
            {**asdict(rule), "condition": to_stored(rule.condition), "checks": to_stored(rule.checks)}
            for rule in self.rules
        ]
        return {**vars(self), "rules": rules}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Briefing:
        return cls(**{**stored, "rules": tuple(map(_rule, stored.get("rules", ())))})


def optional_features(features: Sequence[Feature], values: np.ndarray) -> dict[str, list[str]]:
    """The features that events leave unset, each with those that are then always unset too."""
    unset, names = np.isnan(values), [feature.name for feature in features]
    return {
        names[index]: [names[other] for other in np.flatnonzero(unset[unset[:, index]].all(axis=0))]
        for index in np.flatnonzero(unset.any(axis=0))
    }


def _rule(entry: Mapping[str, Any]) -> StoredRule:
    counting = entry["counting"]
    return StoredRule(
        entry["id"],
        entry["title"],
        from_stored(entry["condition"]),
        from_stored(entry["checks"]),
        tuple(Derived(**computed) for computed in entry["derived"]),
        counting and Counting(**{**counting, "items": tuple(counting["items"])}),
    )
