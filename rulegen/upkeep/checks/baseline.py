"""How the fields and the rules usually behave: as a pack recorded it, or as in some reference events."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.core.windows import parse_duration
from rulegen.data.fields.profile import STEPS, field_profile
from rulegen.rules.figures.alerts import DEFAULT_SUPPRESS
from rulegen.rules.figures.confusion import CELLS, Confusion
from rulegen.rules.figures.uncertainty import upper_bound
from rulegen.rules.pack.pack import REPORT_JSON, Pack
from rulegen.upkeep.checks.scan import Scan


@dataclass(frozen=True)
class UsualHits:
    """One rule, on cases that it was not learned from."""

    hit_rate: float | None  # a share of the events of its kind; None where the cases were windows or captures
    confusion: Confusion | None
    longest_pause: int = 0  # in steps of time that have events; 0 where unknown
    hits_per_episode: float = 1  # of its class


@dataclass(frozen=True)
class Reference:
    fields: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    rules: Mapping[str, UsualHits] = field(default_factory=dict)
    overall: Confusion | None = None
    is_live: bool = False  # False where its share of attacks may be a lab's
    has_rows: bool = True  # False where it was drawn from captures, whose mix of events says nothing of another's
    label: str | None = None
    benign: tuple[str, ...] = ()
    max_fpr: float | None = None
    accepted_fpr: float = 0.0  # --max-fpr, or the most that the pack's measurement allows, which its owner saw
    max_alerts_per_day: float | None = None
    true_alerts_per_day: float = 0.0
    suppress: int = DEFAULT_SUPPRESS


def pack_baseline(rules: str | os.PathLike[str]) -> Reference:
    """Empty for rules that are not a pack."""
    pack = Pack.open(rules)
    if not pack.exists:
        return Reference()
    try:
        manifest, settings = pack.manifest, pack.manifest.get("settings") or {}
        report = pack.report if REPORT_JSON in pack.files else {"rules": [], "overall": None}
        by_row = bool(settings.get("label")) and not settings.get("window")
        overall, alerts = _confusion(report["overall"]), report.get("alerts")
        classes = {one["name"]: one for one in report.get("classes", ())}
        return Reference(
            fields={_text(name): _profile(one) for name, one in (manifest.get("fields") or {}).items()},
            rules={rule["id"]: _usual(rule, classes.get(rule["attack"]), by_row) for rule in _alerting(report)},
            overall=overall,
            has_rows=not report.get("shortlist"),
            label=_text(settings.get("label") or "") or None,
            benign=tuple(map(_text, settings.get("benign") or ())),
            max_fpr=_budget(settings.get("max_fpr")),
            accepted_fpr=upper_bound(overall.fpr, overall.fp + overall.tn) if overall and overall.fpr else 0.0,
            max_alerts_per_day=_budget(settings.get("max_alerts_per_day")),
            true_alerts_per_day=_amount((alerts["true"] or 0) / alerts["days"]) if alerts and alerts["days"] else 0.0,
            suppress=parse_duration(settings.get("suppress") or f"{DEFAULT_SUPPRESS}s"),
        )
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise BadInput(
            f"{rules}: pack.yml or report.json is not as rulegen wrote it ({error}). Restore it, or learn again."
        ) from error


def with_reference(baseline: Reference, reference: Scan) -> Reference:
    """The pack's budgets, and the reference's behaviour."""
    sample, result = reference.live.sample, reference.result
    return replace(
        baseline,
        fields=field_profile(sample.table, [name for name in sample.columns if reference.live.filled[name]]),
        rules={
            one.rule.id: UsualHits(
                one.hits / max(reference.events_of(one), 1), one.confusion, _longest_pause(hit, reference.steps)
            )
            for one, hit in zip(result.rules, reference.steps_hit, strict=True)
        },
        overall=result.counts.overall,
        is_live=True,
        has_rows=True,
    )


def _profile(profile: Mapping[str, Any]) -> dict[str, Any]:
    checked = {"type": _text(profile["type"]), **_shape(profile)}
    return checked | ({"benign": _shape(profile["benign"])} if "benign" in profile else {})


def _shape(shape: Mapping[str, Any]) -> dict[str, Any]:
    checked: dict[str, Any] = {"missing": _amount(shape["missing"])}
    if "top" in shape:
        checked["top"] = {str(value): _amount(share) for value, share in shape["top"].items()}
    if "positive" in shape:
        checked["positive"] = _amount(shape["positive"])
    if "steps" in shape:
        checked["steps"] = [float(step) for step, _ in zip(shape["steps"], STEPS, strict=True)]
    return checked


def _amount(value: Any) -> float:
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{value} is no count or share")
    return float(value)


def _budget(value: Any) -> float | None:
    return None if value is None else float(value)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.40} is not text")
    return value


def _alerting(report: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """In a pack of points the report's rules are signals, and the figures of the whole are the sum's."""
    if not report.get("points"):
        return list(report["rules"])
    commonest = max(report["classes"], key=lambda one: one["test_cases"], default={"name": None})
    own = {"id": report["points"]["id"], "test": report["overall"], "attack": commonest["name"]}
    return [{**own, "share_of_events": max(one["share_of_events"] for one in report["rules"])}]


def _usual(rule: Mapping[str, Any], attack: Mapping[str, Any] | None, by_row: bool) -> UsualHits:
    confusion, size = _confusion(rule["test"]), 1.0
    if attack and attack["episodes"]:
        size = _amount((attack["training_cases"] + attack["test_cases"]) / attack["episodes"])
    rate, seen = _hit_rate(confusion) if confusion and by_row else None, _amount(rule.get("share_of_events", 1))
    return UsualHits(rate / seen if rate is not None and seen else None, confusion, hits_per_episode=size)


def _longest_pause(hit: np.ndarray, with_events: np.ndarray) -> int:
    return int(np.diff([-1, *np.searchsorted(with_events, hit), len(with_events)]).max()) - 1


def _confusion(figures: Mapping[str, Any] | None) -> Confusion | None:
    return Confusion(*(_amount(figures[cell] or 0) for cell in CELLS)) if figures else None


def _hit_rate(confusion: Confusion) -> float | None:
    cases = confusion.tp + confusion.fp + confusion.fn + confusion.tn
    return (confusion.tp + confusion.fp) / cases if cases else None
