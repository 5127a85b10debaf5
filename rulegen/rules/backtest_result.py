"""What a backtest found."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from rulegen.core.windows import duration_text
from rulegen.rules.alerts import AlertFindings
from rulegen.rules.confusion import CELLS, METRICS, Confusion, plain_count, share
from rulegen.rules.counts import Counts
from rulegen.rules.gates import GateResult
from rulegen.rules.rule import Refusal, Rule


@dataclass(frozen=True)
class RuleResult:
    rule: Rule
    hits: int
    hits_alone: int
    windows: int | None  # that fire, for a correlation
    confusion: Confusion | None
    added: Confusion | None  # of the cases that no other rule catches
    classes: dict[str, float]  # the cases that it catches, for each class with any
    missing_fields: list[str]
    can_hit: bool  # False if the missing fields rule out every hit, so that 0 hits says nothing

    def as_dict(self) -> dict[str, Any]:
        return {
            "id": self.rule.id,
            "title": self.rule.title,
            "hits": self.hits,
            "hits_alone": self.hits_alone,
            "windows": self.windows,
            **{name: getattr(self.confusion, name, None) for name in ("tp", "fp", "precision", "recall", "fpr")},
            "tp_alone": self.added and self.added.tp,
            "fp_alone": self.added and self.added.fp,
            "classes": self.classes,
            "missing_fields": self.missing_fields,
            "can_hit": self.can_hit,
        }


@dataclass(frozen=True)
class ClassResult:
    name: str
    cases: float
    caught: float


@dataclass(frozen=True)
class BacktestResult:
    counts: Counts
    rules: list[RuleResult]
    schemas: list[str]  # recognised in the data
    warnings: list[str]
    notes: list[str]  # on how the data and its fields were read
    skipped: list[Refusal]
    unit: Literal["rows", "windows", "incidents"]  # what a case is; beside incidents, each benign row is one
    by: tuple[str, ...]
    window: int | None  # seconds, where cases are windows
    alerts: AlertFindings | None  # None without times
    gates: list[GateResult] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.gates)

    @property
    def overall(self) -> dict[str, float | None]:
        counts, confusion = self.counts, self.counts.overall
        labelled = confusion.as_dict() if confusion else dict.fromkeys(CELLS + METRICS)
        return {"rows": counts.rows, "hits": counts.hits, "hit_rate": share(counts.hits, counts.rows), **labelled}

    @property
    def figures(self) -> dict[str, float | None]:
        """What a gate can limit."""
        per_day = self.alerts.per_day if self.alerts else None
        return {**self.overall, "alerts_per_day": per_day.mean if per_day else None}

    @property
    def classes(self) -> list[ClassResult]:
        tally = self.counts.tally
        return [
            ClassResult(self.counts.names[index], plain_count(tally.cases[index]), plain_count(tally.caught[index]))
            for index in np.flatnonzero(tally.cases)
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            "overall": self.overall,
            "cases": {"unit": self.unit, "by": list(self.by), "window": self.window and duration_text(self.window)},
            "alerts": self.alerts.as_dict() if self.alerts else None,
            "rules": [rule.as_dict() for rule in self.rules],
            "classes": [asdict(one) for one in self.classes],
            "gates": [{**asdict(one.gate), "value": one.value, "passed": one.passed} for one in self.gates],
            "schemas": self.schemas,
            "warnings": self.warnings,
            "notes": self.notes,
            "skipped": [asdict(refusal) for refusal in self.skipped],
        }
