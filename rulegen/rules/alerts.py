"""Hits as the alerts that an analyst would get: one for a rule and an entity, then none for a while."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rulegen.core.table import Texts
from rulegen.core.windows import combinations, distinct, key_codes
from rulegen.data.cases import BENIGN, Cases
from rulegen.data.episodes import episodes
from rulegen.rules.confusion import share
from rulegen.rules.totals import taken

DEFAULT_SUPPRESS = 3600
STEP = 600  # of the rows that nothing hits, only the first and last in each step matter, for a class and an entity
_DAY = 86_400
_LONGEST_PAUSE = 3600  # a longer one is a gap between captures
_LEAST_DAYS = 1 / 24
_PERIODS = 12


@dataclass(frozen=True)
class AlertCount:
    alerts: int
    true: int | None  # None without labels. An alert on unlabelled rows alone is neither true nor false.
    false: int | None


@dataclass(frozen=True)
class DailyRate:
    mean: float
    worst_day: int  # a calendar day in UTC
    upper_bound: float  # on the mean, at 95%, if alerts come independently


@dataclass(frozen=True)
class Period:
    start: int  # seconds since 1970
    end: int
    alerts: int
    true: int | None
    false: int | None
    precision: float | None  # of the alerts raised in it
    incidents: int | None  # that begin in it
    caught: int | None
    recall: float | None


@dataclass(frozen=True)
class AlertFindings:
    """Whatever needs labels is None without them, and so is any figure that the data does not define."""

    suppress: int  # seconds
    alerts: int
    true: int | None
    false: int | None
    precision: float | None
    rules: list[AlertCount]
    days: float  # that benign events cover or, without labels, all events
    per_day: DailyRate | None  # false alerts or, without labels, all; None with under an hour to go by
    incidents: int | None
    caught: int | None
    recall: float | None
    median_seconds_to_alert: float | None  # from the first event of a caught incident
    worst_seconds_to_alert: float | None
    periods: list[Period]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, eq=False)
class RuleHits:
    rows: np.ndarray
    entities: np.ndarray  # a whole number for each of the rows
    window: int = 0  # a correlation's seconds: it alerts when its window closes


def observed_days(times: np.ndarray) -> float:
    """The time from each event to the next, added up, without the pauses of over an hour."""
    pauses = np.diff(distinct(np.floor(times[~np.isnan(times)])))
    return float(pauses[pauses <= _LONGEST_PAUSE].sum()) / _DAY


def count_alerts(hit: np.ndarray, times: np.ndarray, entities: Texts | None, suppress: int) -> int:
    """For one rule. Hits without a time raise none."""
    rows = np.flatnonzero(hit)
    rows = rows[~np.isnan(times[rows])]
    codes = np.zeros(len(rows), np.int64) if entities is None else key_codes(taken(entities, rows))[0]
    return len(_openings(distinct(_timeline(np.floor(times[rows]).astype(np.int64), codes, suppress)), suppress))


def alert_findings(
    hits: Sequence[np.ndarray],
    cases: Cases | None,
    times: np.ndarray,
    entities: Texts | None,
    suppress: int = DEFAULT_SUPPRESS,
    windows: Sequence[int] = (),
) -> AlertFindings:
    """`windows` holds each rule's `Rule.seconds`. Rows without a time are left out, and weights play no part."""
    codes = np.zeros(len(times), np.int32) if entities is None else key_codes(entities)[0]
    spans = zip(map(np.flatnonzero, hits), windows or [0] * len(hits), strict=True)
    return findings([RuleHits(rows, codes[rows], window) for rows, window in spans], cases, times, codes, suppress)


def findings(
    rules: Sequence[RuleHits], cases: Cases | None, times: np.ndarray, entities: np.ndarray, suppress: int
) -> AlertFindings:
    """`alert_findings`, where each rule has entities of its own. `entities` tells episodes apart."""
    times = np.floor(times)
    classes = np.full(len(times), BENIGN) if cases is None else cases.classes
    first_alert = np.full(len(times), np.inf)
    by_rule = [_rule_alerts(rule, times, classes, suppress, first_alert) for rule in rules]
    alerts = np.concatenate([np.zeros((3, 0), np.int64), *by_rule], axis=1)
    began, delays = _incidents(cases, times, entities, first_alert)
    caught = delays[np.isfinite(delays)]
    days = observed_days(times[classes == BENIGN])
    labelled = cases is not None
    return AlertFindings(
        suppress=suppress,
        **_figures(alerts, delays, labelled),
        rules=[_counted(one, labelled) for one in by_rule],
        days=days,
        per_day=_daily_rate(alerts[0, alerts[2] > 0], days),
        median_seconds_to_alert=float(np.median(caught)) if len(caught) else None,
        worst_seconds_to_alert=float(caught.max()) if len(caught) else None,
        periods=[
            Period(
                start,
                end,
                **_figures(alerts[:, _within(alerts[0], start, end)], delays[_within(began, start, end)], labelled),
            )
            for start, end in _periods(times)
        ],
    )


def _rule_alerts(
    rule: RuleHits, times: np.ndarray, classes: np.ndarray, suppress: int, first_alert: np.ndarray
) -> np.ndarray:
    """A column for each alert: its first hit's time, whether it is true, whether it is false. Lowers `first_alert`."""
    timed = ~np.isnan(times[rule.rows])
    rows = rule.rows[timed]
    seconds = times[rows].astype(np.int64)
    raised = (seconds // rule.window + 1) * rule.window if rule.window else seconds
    np.minimum.at(first_alert, rows, raised.astype(float))
    timeline = _timeline(raised, rule.entities[timed], suppress)
    order = np.argsort(timeline)
    opens = _openings(timeline[order], suppress)
    worst = np.maximum.reduceat(classes[rows[order]], opens)
    return np.array([np.minimum.reduceat(seconds[order], opens), worst > BENIGN, worst == BENIGN], np.int64)


def _timeline(seconds: np.ndarray, entities: np.ndarray, suppress: int) -> np.ndarray:
    """The entities one after another, so far apart that none suppresses the next."""
    if not len(seconds):
        return seconds
    return combinations([entities])[0] * (int(np.ptp(seconds)) + suppress + 1) + (seconds - seconds.min())


def _openings(timeline: np.ndarray, suppress: int) -> np.ndarray:
    """Which of the sorted hits raise an alert."""
    following = np.searchsorted(timeline, timeline + max(suppress, 1)).data
    opens, hit, end = [], 0, len(timeline)
    while hit < end:
        opens.append(hit)
        hit = following[hit]
    return np.array(opens, np.intp)


def _incidents(
    cases: Cases | None, times: np.ndarray, entities: np.ndarray, first_alert: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """When each began, and the seconds to its first alert, which are infinite if it has none."""
    if cases is None:
        return np.zeros(0), np.zeros(0)
    rows = np.flatnonzero((cases.classes > BENIGN) & ~np.isnan(times))
    if cases.ids is None:
        ids = episodes(combinations([cases.classes[rows], entities[rows]])[0], times[rows], None, STEP)
    else:
        ids = cases.ids[rows]
    ids, count = combinations([ids])
    began, alerted = np.full((2, count), np.inf)
    np.minimum.at(began, ids, times[rows])
    np.minimum.at(alerted, ids, first_alert[rows])
    return began, alerted - began


def _counted(alerts: np.ndarray, labelled: bool) -> AlertCount:
    true, false = alerts[1:].sum(axis=1).tolist() if labelled else (None, None)
    return AlertCount(alerts.shape[1], true, false)


def _figures(alerts: np.ndarray, delays: np.ndarray, labelled: bool) -> dict[str, Any]:
    counted, caught = _counted(alerts, labelled), int(np.isfinite(delays).sum())
    with_labels = {
        "precision": share(counted.true or 0, (counted.true or 0) + (counted.false or 0)),
        "incidents": len(delays),
        "caught": caught,
        "recall": share(caught, len(delays)),
    }
    return {**asdict(counted), **(with_labels if labelled else dict.fromkeys(with_labels))}


def _daily_rate(raised: np.ndarray, days: float) -> DailyRate | None:
    if days < _LEAST_DAYS:
        return None
    worst = int(np.bincount(combinations([raised // _DAY])[0]).max(initial=0))
    return DailyRate(len(raised) / days, worst, _poisson_bound(len(raised)) / days)


def _poisson_bound(count: int) -> float:
    """The mean at which so few have a chance of 5%. By bisection, as SciPy takes longer to load than a backtest."""
    spread = 10 * math.isqrt(count) + 20
    counts = np.arange(max(0, count - spread), count + 1)
    log_factorials = np.array([math.lgamma(one + 1) for one in counts.tolist()])
    low, high = float(count), float(count + spread)
    for _ in range(50):
        mean = (low + high) / 2
        chance = np.exp(counts * math.log(mean) - mean - log_factorials).sum()
        low, high = (mean, high) if chance > 0.05 else (low, mean)
    return high


def _periods(times: np.ndarray) -> list[tuple[int, int]]:
    """Equal shares of the time that has events, so that gaps between captures make no empty periods."""
    steps = distinct(np.floor(times[~np.isnan(times)] / STEP)).astype(np.int64)
    runs = np.array_split(steps, min(_PERIODS, len(steps))) if len(steps) else []
    return [(int(run[0]) * STEP, (int(run[-1]) + 1) * STEP) for run in runs]


def _within(times: np.ndarray, start: int, end: int) -> np.ndarray:
    return (times >= start) & (times < end)
