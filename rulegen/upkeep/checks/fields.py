"""Findings about fields, in all the events and in the latest ones."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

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
_NAMED = 8


def field_findings(scan: Scan, baseline: Baseline) -> Iterator[Finding]:
    rules, live = [one.rule for one in scan.result.rules], scan.live
    tails = list(_tails(live.sample, scan.steps))
    untested = [name for name in baseline.fields if not _testing(rules, name)]
    absent = [name for name in untested if not live.filled[name]]
    # An export of chosen fields, or another schema, lacks many at once.
    is_narrower = bool(absent) and (len(absent) > max(2, len(baseline.fields) / 3) or bool(live.translated))
    reported = set()
    for name, profile in baseline.fields.items():
        translated = name in live.translated
        change = field_change(profile, live.sample.columns[name], translated)
        if change is None or change[0] == "drift":
            change = _latest_change(name, baseline, tails, translated) or change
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


def _tails(sample: Sample, steps: np.ndarray) -> Iterator[tuple[int, Sample]]:
    for share in _LATEST:
        if (count := int(len(steps) * share)) >= _LEAST_STEPS:
            start = int(steps[-count]) * STEP
            if len(rows := np.flatnonzero(sample.times >= start)) >= _LEAST_ROWS:
                yield start, sample.take(rows)


def _latest_change(name: str, baseline: Baseline, tails: list[tuple[int, Sample]], translated: bool) -> Change | None:
    """A feed that broke this morning is hidden by the rest of the day. Drift in so short a time is only weather."""
    for start, tail in tails:
        change = field_change(baseline.fields[name], tail.columns[name], translated)
        if change and change[0] != "drift":
            return change[0], f"(since {moment(start)} at the latest) {change[1]}"
    return None


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
