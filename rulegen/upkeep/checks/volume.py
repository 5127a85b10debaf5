"""Rules that hit more than the budget allows."""

import statistics
from collections.abc import Iterator

from rulegen.rules.alert_tally import STEP
from rulegen.rules.uncertainty import lower_bound, poisson_lower_bound
from rulegen.upkeep.checks.baseline import Baseline
from rulegen.upkeep.checks.findings import Finding, percent
from rulegen.upkeep.checks.scan import Scan

RISK = 0.001  # of a finding by chance: it runs every day, on every rule
ENOUGH_HITS = 20
DEFAULT_BUDGET = 0.001
_SURGE = 2  # times the usual hits
_NATURAL = 0.01  # attacks that are rarer than this were not put there by a lab
_FEW_ALERTS = 4
_NAMED = 3
_AS_LEARNED = "That is no more than the pack was measured with."


def has_usual_attacks(scan: Scan, baseline: Baseline) -> bool:
    """Whether the rules should hit about as often as in the baseline. A lab's attacks are absent from live events."""
    usual = {id: one.hit_rate for id, one in baseline.rules.items() if one.hit_rate}
    if baseline.is_live or sum(usual.values()) < _NATURAL:
        return True
    expected = [(one.hits, usual.get(one.rule.id, 0) * scan.rows) for one in scan.result.rules]
    ratios = [hits / usually for hits, usually in expected if usually >= 3]
    return bool(ratios) and statistics.median_high(ratios) >= 1 / _SURGE and statistics.median_low(ratios) > 0


def volume_findings(scan: Scan, baseline: Baseline) -> Iterator[Finding]:
    budget = DEFAULT_BUDGET if baseline.max_fpr is None else baseline.max_fpr
    usual_attacks = has_usual_attacks(scan, baseline)
    if scan.labelled:
        yield from _false_hits(scan, baseline, budget)
    else:
        yield from _hits(scan, baseline, budget, usual_attacks)
    alerts, limit = scan.result.alerts, baseline.max_alerts_per_day
    if alerts and alerts.per_day and limit is not None:
        count = round(alerts.per_day.mean * alerts.days)
        allowed = limit + (0 if scan.labelled else _SURGE * baseline.true_alerts_per_day * usual_attacks)
        if poisson_lower_bound(count, RISK) > allowed * alerts.days:
            counts = [(one.false if scan.labelled else one.alerts) or 0 for one in alerts.rules]
            ids, names = _loudest(scan, counts)
            what = "false alerts" if scan.labelled else "alerts"
            message = f"The rules raise {alerts.per_day.mean:,.1f} {what} a day, over the budget of {limit:g}. {names}"
            yield Finding("volume", message, rules=ids)


def _false_hits(scan: Scan, baseline: Baseline, budget: float) -> Iterator[Finding]:
    overall = scan.result.counts.overall
    assert overall is not None and overall.fpr is not None
    if (least := lower_bound(overall.fpr, overall.fp + overall.tn, RISK)) > budget:
        ids, names = _loudest(scan, [one.confusion.fp if one.confusion else 0 for one in scan.result.rules])
        message = f"The rules hit {percent(overall.fpr)} of benign cases, over the budget of {percent(budget)}. {names}"
        is_news = least > baseline.accepted_fpr
        yield Finding("volume", message if is_news else f"{message} {_AS_LEARNED}", rules=ids, fails=is_news)


def _hits(scan: Scan, baseline: Baseline, budget: float, usual_attacks: bool) -> Iterator[Finding]:
    """Without labels, any hit may be an attack."""
    explained, over = 0.0, False
    for one, alerts in zip(scan.result.rules, _few_alerts(scan, baseline), strict=True):
        usual = baseline.rules.get(one.rule.id)
        rate, usually = one.hits / scan.rows, usual.hit_rate if usual else None
        if usually is None and (usual or one.rule.correlation):  # its budget is not a share of events
            explained += rate
            continue
        allowed = _SURGE * (usually or 0) * usual_attacks
        # A pack without a budget still has the false hits that it was measured with.
        floor = min(budget, max(DEFAULT_BUDGET, _SURGE * ((usual and usual.confusion and usual.confusion.fpr) or 0)))
        floor = max(floor, baseline.accepted_fpr)
        explained += allowed
        if lower_bound(rate, scan.rows, RISK) > allowed + floor:
            against = f"its usual {percent(usually or 0)}" if allowed else f"a budget of {percent(min(floor, budget))}"
            message = f"{one.rule} hits {percent(rate)} of events ({one.hits:,}), against {against}."
            cause = "That is an attack, or the rule has become noisy."
            if alerts:
                cause = f"They make only {alerts} alert{'s' * (alerts > 1)}, as an attack would."
                explained += rate
            over |= not alerts
            yield Finding("volume", f"{message} {cause}", rules=(one.rule.id,), fails=not alerts)
    rate = scan.result.counts.hits / scan.rows
    if not over and lower_bound(rate, scan.rows, RISK) > budget:
        ids, names = _loudest(scan, [one.hits for one in scan.result.rules])
        message = f"The rules hit {percent(rate)} of events, and the budget for false hits is {percent(budget)}."
        if lower_bound(rate, scan.rows, RISK) > max(budget, baseline.accepted_fpr) + explained:
            yield Finding("volume", f"{message} {names}", rules=ids)
        elif not baseline.is_live:
            yield Finding("volume", f"{message} {_AS_LEARNED}", fails=False)


def _few_alerts(scan: Scan, baseline: Baseline) -> list[int]:
    """For each rule, its alerts if they are so few that its hits are a burst and no decay. Otherwise 0."""
    alerts = scan.result.alerts
    if not alerts or len(scan.steps) * STEP <= 2 * baseline.suppress:
        return [0] * len(scan.result.rules)
    return [one.alerts if one.alerts <= _FEW_ALERTS else 0 for one in alerts.rules]


def _loudest(scan: Scan, counts: list[float] | list[int]) -> tuple[tuple[str, ...], str]:
    ranked = sorted(zip(counts, scan.result.rules, strict=True), key=lambda pair: -pair[0])
    loud = [(count, one.rule) for count, one in ranked[:_NAMED] if count]
    names = ", ".join(f"'{rule.title}' ({count:,.0f})" for count, rule in loud)
    return tuple(rule.id for _, rule in loud), f"Most come from {names}."
