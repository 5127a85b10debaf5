"""Precision and recall that have fallen, by labels or by analysts' verdicts."""

from collections.abc import Iterator, Sequence

import numpy as np

from rulegen.core.progress import Progress
from rulegen.data.options import ReadOptions
from rulegen.data.read import Data, siem_addresses
from rulegen.rules.confusion import Confusion
from rulegen.rules.rule import Rule
from rulegen.rules.uncertainty import lower_bound, upper_bound
from rulegen.upkeep.checks.baseline import Baseline
from rulegen.upkeep.checks.findings import Finding, percent
from rulegen.upkeep.checks.scan import Scan
from rulegen.upkeep.tuning.alerts import Alerts, NoAlerts
from rulegen.upkeep.tuning.reading import read_alerts

_RISK = 0.005  # on each side of a comparison
_FALL = 0.1

Share = tuple[float, float]  # so many, of so many


def quality_findings(scan: Scan, baseline: Baseline) -> Iterator[Finding]:
    """For labelled events."""
    now, then = scan.result.counts.overall, baseline.overall
    if now is None:
        return
    for one in scan.result.rules:
        usual = baseline.rules.get(one.rule.id)
        # Fewer attacks lower the precision of a rule that has not changed, so its false hits must have risen too.
        if one.confusion and usual and usual.confusion and _has_more_false_hits(one.confusion, usual.confusion):
            yield from _against_usual(one.rule, (one.confusion.tp, one.confusion.tp + one.confusion.fp), baseline)
    if then and _has_fallen(before := (then.tp, then.tp + then.fn), after := (now.tp, now.tp + now.fn)):
        missed = sorted(scan.result.classes[1:], key=lambda one: one.caught - one.cases)[0]
        message = f"The rules catch {_words(after)} attack cases, against {_words(before)}."
        yield Finding("recall", f"{message} Most of those missed are {missed.name}.")


def verdict_findings(
    rules: Sequence[Rule], verdicts: Data, baseline: Baseline, options: ReadOptions, progress: Progress
) -> tuple[list[Finding], list[str]]:
    """Also returns what could not be checked."""
    findings: list[Finding] = []
    unjudged, events = [], None
    for rule in rules:
        if events is None or siem_addresses(verdicts)[0]:  # a SIEM is asked for each rule's alerts
            events = read_alerts(verdicts, None, rule, options, progress)[0]
        try:
            alerts = Alerts(rule, events, 0, None, (), options)
        except NoAlerts:
            unjudged.append(rule)
            continue
        # What a filter removes by now pages nobody.
        decided = np.flatnonzero((alerts.true | alerts.false) & ~alerts.removed_by([rule])[0])
        in_time = not np.isnan(alerts.times).all()
        findings += _by_verdicts(rule, alerts.true[decided[np.argsort(alerts.times[decided])]], in_time, baseline)
    return findings, [f"Precision of {len(unjudged)} of the rules: no alert of theirs has a verdict."] * bool(unjudged)


def _by_verdicts(rule: Rule, true: np.ndarray, in_time: bool, baseline: Baseline) -> Iterator[Finding]:
    earlier, later = ((float(part.sum()), len(part)) for part in np.array_split(true, 2))
    if in_time and _has_fallen(earlier, later):
        message = f"{rule}: {_words(later)} later alerts were true, against {_words(earlier)} earlier ones."
        yield Finding("precision", f"{message} `rulegen tune` can propose a filter.", rules=(rule.id,))
    else:
        yield from _against_usual(rule, (float(true.sum()), len(true)), baseline)


def _against_usual(rule: Rule, now: Share, baseline: Baseline) -> Iterator[Finding]:
    usual = baseline.rules.get(rule.id)
    if usual and (was := usual.confusion) and _has_fallen(before := (was.tp, was.tp + was.fp), now):
        message = f"{rule}: {_words(now)} hits were true, against {_words(before)}."
        yield Finding("precision", f"{message} `rulegen tune` can propose a filter.", rules=(rule.id,))


def _has_more_false_hits(now: Confusion, was: Confusion) -> bool:
    return _has_fallen((was.tn, was.tn + was.fp), (now.tn, now.tn + now.fp), 0)


def _has_fallen(before: Share, after: Share, by: float = _FALL) -> bool:
    if not before[1] or not after[1]:
        return False
    old, new = before[0] / before[1], after[0] / after[1]
    return old - new > by and lower_bound(old, before[1], _RISK) > upper_bound(new, after[1], _RISK)


def _words(share: Share) -> str:
    return f"{percent(share[0] / share[1])} of {share[1]:,.0f}"
