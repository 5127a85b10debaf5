"""What the analyst gets. JSON, text, HTML and a SIEM's fields are views of it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from rulegen.core.conditions import Value


@dataclass(frozen=True)
class FeatureEvidence:
    name: str
    weight: float  # how much of the score it accounts for; below zero it speaks for benign
    value: Value | None
    level: str  # very low, low, normal, high, very high; for a code normal, rare, unseen; or missing
    normal_range: tuple[float, float] | None  # the middle 90% of the benign rows, for a number
    words: str
    value_text: str
    normal_text: str
    who: str | None
    what: str | None
    pace: str | None


@dataclass(frozen=True)
class GroupEvidence:
    name: str
    weight: float


@dataclass(frozen=True)
class Behaviour:
    id: str
    name: str
    says: str  # what was seen, in a phrase
    evidence: tuple[str, ...]
    technique: str
    technique_name: str
    check: str
    mitigation: str


@dataclass(frozen=True)
class ConditionEvidence:
    condition: str
    value: Value | None
    holds: bool


@dataclass(frozen=True)
class CountEvidence:
    count: float
    threshold: float
    normal_range: tuple[float, float] | None
    items: tuple[str, ...]  # those seen, for a rule on several
    text: str


@dataclass(frozen=True)
class RuleEvidence:
    id: str
    title: str
    conditions: tuple[ConditionEvidence, ...] = ()
    count: CountEvidence | None = None


@dataclass(frozen=True)
class Explanation:
    row: int  # from 0
    summary: str
    score: float | None = None  # None where the event cannot be scored
    flagged: bool | None = None  # whether the score is over the model's threshold
    fidelity: float | None = None
    quality: str | None = None  # full, shared or reduced
    history: int | None = None  # for a detector with history: how many of the latest events keep the score
    features: tuple[FeatureEvidence, ...] = ()
    groups: tuple[GroupEvidence, ...] = ()
    behaviour: Behaviour | None = None
    rules: tuple[RuleEvidence, ...] = ()
    missing_fields: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    event: dict[str, Value] = field(default_factory=dict)  # its time and parties, to find it by

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)
