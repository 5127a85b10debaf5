"""Rules that should have hit by now."""

import math
from collections.abc import Iterator

import numpy as np

from rulegen.rules.alert_tally import STEP
from rulegen.rules.backtest_result import RuleResult
from rulegen.upkeep.checks.baseline import Baseline
from rulegen.upkeep.checks.fields import moment
from rulegen.upkeep.checks.findings import Finding
from rulegen.upkeep.checks.scan import Scan
from rulegen.upkeep.checks.volume import ENOUGH_HITS, RISK, has_usual_attacks

_SLOTS = (1, 6, 144)  # in steps: ten minutes, an hour, a day
_LEAST_SLOTS = 8
_OVERDUE = 3  # times its longest pause
_STEADY = 0.75  # the share of slots in which it hit


def silence_findings(scan: Scan, baseline: Baseline) -> Iterator[Finding]:
    usual_attacks = has_usual_attacks(scan, baseline)
    for one, steps in zip(scan.result.rules, scan.steps_hit, strict=True):
        if not one.can_hit:  # its fields are reported
            continue
        if not one.hits:
            yield from _never_hits(one, scan, baseline, usual_attacks)
        elif len(steps) and _has_stopped(steps, scan.steps):
            message = f"{one.rule} hit steadily until {moment((steps[-1] + 1) * STEP)}, and not since."
            yield Finding("silence", message, rules=(one.rule.id,))


def _never_hits(one: RuleResult, scan: Scan, baseline: Baseline, usual_attacks: bool) -> Iterator[Finding]:
    """No attack is no fault. So it counts on the rule's attacks only where the other rules find theirs."""
    usual = baseline.rules.get(one.rule.id)
    if usual is None or usual.hit_rate is None or (expected := usual.hit_rate * scan.rows) < ENOUGH_HITS:
        return
    if baseline.is_live or (usual_attacks and _others_hit(one, scan, baseline)):
        message = f"{one.rule} has no hit, where its usual rate gives about {expected:,.0f}."
        # Hits come in bursts, and a day without one is ordinary.
        is_overdue = math.exp(-expected / usual.hits_per_episode) < RISK
        is_overdue &= not len(scan.steps) or len(scan.steps) >= _OVERDUE * usual.longest_pause
        yield Finding("silence", message, rules=(one.rule.id,), fails=is_overdue)


def _others_hit(one: RuleResult, scan: Scan, baseline: Baseline) -> bool:
    rates = {id: known.hit_rate or 0 for id, known in baseline.rules.items() if id != one.rule.id}
    others = [other.hits > 0 for other in scan.result.rules if rates.get(other.rule.id, 0) * scan.rows >= 3]
    return len(others) >= 3 and sum(others) >= _STEADY * len(others)


def _has_stopped(hit: np.ndarray, with_events: np.ndarray) -> bool:
    """Whether the last pause is far longer than its earlier ones. Times without events do not count."""
    places = np.searchsorted(with_events, hit)
    pause, longest = len(with_events) - 1 - places[-1], np.diff(places).max(initial=1)
    if pause < _OVERDUE * longest or pause < len(with_events) / 10:
        return False
    for size in _SLOTS:
        slots, slots_hit = np.unique(with_events // size), np.unique(hit // size)
        before = np.count_nonzero(slots <= slots_hit[-1])  # from the start, as an attack begins as well as ends
        share = len(slots_hit) / (before + 1)
        if before >= _LEAST_SLOTS and share >= _STEADY and (1 - share) ** (len(slots) - before) < RISK:
            return True
    return False
