"""Findings about fields, in all the events and in the latest ones."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from rulegen.core.names import plain_name
from rulegen.core.wording import listed
from rulegen.rules.alert_tally import STEP
from rulegen.rules.rule import Rule
from rulegen.upkeep.checks.baseline import Baseline
from rulegen.upkeep.checks.field_changes import Change, field_change
from rulegen.upkeep.checks.findings import Finding
from rulegen.upkeep.checks.live_sample import Sample
from rulegen.upkeep.checks.scan import Scan

_LATEST = (1 / 2, 1 / 4, 1 / 10)  # shares of the time
_LEAST_STEPS = 3  # or the latest events may be one burst
_LEAST_ROWS = 200
_BURST = 5  # times the usual events of a step
_NAMED = 8

View = tuple[int | None, tuple[Sample, ...]]  # since when, and samples that must all show a change


def field_findings(scan: Scan, baseline: Baseline) -> Iterator[Finding]:
    rules, live = [one.rule for one in scan.result.rules], scan.live
    views = [(start, (sample, *_without_bursts(sample))) for start, sample in _spans(live.sample, scan.steps)]
    untested = [name for name in baseline.fields if not _testing(rules, name)]
    absent = [name for name in untested if not live.filled[name]]
    # An export of chosen fields, or another schema, lacks many at once.
    is_narrower = bool(absent) and (len(absent) > max(2, len(baseline.fields) / 3) or bool(live.translated))
    reported = set()
    for name, profile in baseline.fields.items():
        change = _change(name, profile, views, name in live.translated)
        if change is None or (is_narrower and name in absent):
            continue
        (kind, words), ids = change, _testing(rules, name)
        effect = f"{len(ids)} of the rules test{'s' * (len(ids) == 1)} it" if ids else "No rule tests it"
        fails = kind != "drift" or (bool(ids) and baseline.has_rows)
        reported.add(plain_name(name))
        yield Finding(kind, f"{name} {words}. {effect}.", name, ids, fails)
    for name in dict.fromkeys(name for one in scan.result.rules if not one.can_hit for name in one.missing_fields):
        if plain_name(name) not in reported:
            ids = tuple(one.rule.id for one in scan.result.rules if not one.can_hit and name in one.missing_fields)
            message = f"{name} is empty or absent in every event, so {len(ids)} of the rules cannot hit."
            yield Finding("field_gone", message, name, ids)
    if is_narrower:
        names = [*absent[:_NAMED], *([f"{len(absent) - _NAMED} more"] if len(absent) > _NAMED else [])]
        message = f"The events lack {listed(names, 'and')}. No rule tests those, but explanations use them."
        yield Finding("field_gone", message, fails=False)


def _testing(rules: Sequence[Rule], name: str) -> tuple[str, ...]:
    return tuple(
        rule.id
        for rule in rules
        if any(name in (field, part.source_names.get(field)) for part in rule.parts for field in part.fields)
    )


def _spans(sample: Sample, steps: np.ndarray) -> Iterator[tuple[int | None, Sample]]:
    """All the events, then the latest: a feed that broke this morning is hidden by the rest of the day."""
    yield None, sample
    for share in _LATEST:
        if (count := int(len(steps) * share)) >= _LEAST_STEPS:
            start = int(steps[-count]) * STEP
            if len(rows := np.flatnonzero(sample.times >= start)) >= _LEAST_ROWS:
                yield start, sample.take(rows)


def _without_bursts(sample: Sample) -> Iterator[Sample]:
    """One flood can be most of a day's events, and is no fault of the feed. Yields nothing where there is none."""
    if np.isnan(sample.times).any():
        return
    _, step, counts = np.unique(sample.times // STEP, return_inverse=True, return_counts=True)
    if len(counts) >= _LEAST_STEPS:
        calm = np.flatnonzero(counts[step] <= _BURST * np.quantile(counts, 0.75, method="lower"))
        if len(calm) < 0.9 * len(step):
            yield sample.take(calm)


def _change(name: str, profile: Mapping[str, Any], views: list[View], translated: bool) -> Change | None:
    drift = None
    for start, samples in views:
        changes = [field_change(profile, sample.columns[name], translated) for sample in samples]
        if not all(changes) or not (change := changes[-1]):
            continue
        if change[0] != "drift":
            return change if start is None else (change[0], f"(since {moment(start)} at the latest) {change[1]}")
        if start is None:  # in a shorter time, drift is only weather
            drift = change
    return drift


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
