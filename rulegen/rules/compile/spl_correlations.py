"""Correlations in SPL."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rulegen.core.conditions import all_of, negated
from rulegen.core.names import SIGNALS_FIELD
from rulegen.core.windows import FEWEST_GAP_PAIRS
from rulegen.rules.compile.base import joined, plain_decimal
from rulegen.rules.compile.correlations import (
    COUNT_NAMES,
    FIXED_FIELD,
    HALF_FIELD,
    RULE_FIELD,
    SECOND_FIELD,
    SIZE_FIELD,
    VALUE_FIELD,
    base_of_all,
    count_bounds,
    figure_name,
    key_names,
    measure_bounds,
    quoted_labels,
    rank_tests,
)
from rulegen.rules.rule import Correlation, Rule, either

if TYPE_CHECKING:
    from rulegen.rules.compile.spl import SplBackend, WhereBackend


def correlated_events(spl: "SplBackend", where: "WhereBackend", correlation: Correlation) -> str:
    """The events that a correlation counts, each with its group under the result's names."""
    names, holders = key_names(correlation)
    if correlation.also:  # the measures come first, as they read fields that the keys rewrite
        base, assigned = base_of_all(correlation), _measured_values(where, correlation)
        assigned += [f"{where.target(key)}={where.key(key)}" for key in names]
        return f"{spl.query(base)} | eval {', '.join(assigned)}"
    searches = []
    for number, base in enumerate(_branches(correlation), 1):
        values = [where.key(key) for key in base.keys]
        if correlation.is_numeric:
            values[-1] = _number(where, base)
        assigned = [f"{where.target(holder)}={value}" for holder, value in zip(holders, values, strict=True)]
        assigned += [f"{RULE_FIELD}={number}"] * correlation.is_temporal
        searches.append(spl.query(base) + (f" | eval {', '.join(assigned)}" if assigned else ""))
    several = f"| multisearch {' '.join(f'[search {search}]' for search in searches)}"
    commands = [several if len(searches) > 1 else searches[0]]
    pairs = zip(names, holders, strict=False)
    commands += [f"eval {where.target(name)}={holder}" for name, holder in pairs if name != holder]
    return " | ".join(commands)


def correlation_query(spl: "SplBackend", where: "WhereBackend", correlation: Correlation) -> str:
    seconds, name = correlation.seconds, COUNT_NAMES[correlation.kind]
    groups = [spl.escape_and_quote_field(one) for one in dict.fromkeys(key_names(correlation)[0])]
    commands = [correlated_events(spl, where, correlation)]
    by, half = " ".join([HALF_FIELD, *groups]), HALF_FIELD
    # Not `bin`, which starts days at the searcher's midnight.
    if correlation.overlaps:
        commands.append(f"eval {half}=floor(_time*2/{seconds}), {half}=mvappend({half}-1, {half})")
    else:
        commands.append(f"eval {half}=floor(_time/{seconds})*2")
    commands += (
        _several(correlation, by, groups) if correlation.also else AGGREGATES[correlation.kind](correlation, name, by)
    )
    listed = [SIGNALS_FIELD] * bool(correlation.points)
    if correlation.overlaps:  # a fixed window that fires claims the two shifted ones on it, which are then dropped
        kept = " ".join([f"max({name}) as {name}", *(f"values({one}) as {one}" for one in listed)])
        commands += [
            f"eval {FIXED_FIELD}=1-{half}%2, {half}=if({FIXED_FIELD}=1, mvappend({half}-1, {half}, {half}+1), {half})",
            f"stats max({FIXED_FIELD}) as {FIXED_FIELD} {kept} by {by}",
            f"where {half}%2=0 OR {FIXED_FIELD}=0",
        ]
    shown = ["_time", *groups, *[VALUE_FIELD] * (correlation.kind == "value_share"), name, *listed]
    return " | ".join([*commands, f"eval _time=exact({half}*{seconds}/2)", f"fields {' '.join(shown)}"])


# From the correlation, the name of its figure and the `by` fields, to commands that leave the windows that meet it.
Aggregate = Callable[[Correlation, str, str], list[str]]


def _bounded(correlation: Correlation) -> str:
    return f"where {' AND '.join(count_bounds(correlation, '='))}"


def _stats(function: str) -> Aggregate:
    return lambda correlation, name, by: [f"stats {function} as {name} by {by}", _bounded(correlation)]


def _in_order(correlation: Correlation, name: str, by: str) -> list[str]:
    """Each rule's first match that is not before the one that the rule before it reached."""
    first, *middle, last = times = [f"rulegen_time_{number}" for number in range(1, len(correlation.rules) + 1)]
    marks = (f"{time}=if({RULE_FIELD}={number}, _time, null())" for number, time in enumerate(times, 1))
    kept = [f"min({first}) as {first}", *(f"values({one}) as {one}" for one in middle), f"max({last}) as {last}"]
    steps = [f"eval {first}=min(mvmap({time}, if({time}>={first}, {time}, null())))" for time in middle]
    gathered = [f"eval {', '.join(marks)}", f"stats {' '.join(kept)} by {by}"]
    return [*gathered, *steps, f"where {last}>={first}", f"eval {name}={len(times)}"]


def _points(correlation: Correlation, name: str, by: str) -> list[str]:
    """A signal counts once, however many events it matches."""
    worth = "+".join(f"if({RULE_FIELD}={at}, {points}, 0)" for at, points in enumerate(correlation.points, 1))
    labels = ", ".join(f"{RULE_FIELD}={at}, {label}" for at, label in enumerate(quoted_labels(correlation), 1))
    return [
        f"stats count as {SIZE_FIELD} by {by} {RULE_FIELD}",
        f"eval {name}={worth}, {SIGNALS_FIELD}=case({labels})",
        f"stats sum({name}) as {name} values({SIGNALS_FIELD}) as {SIGNALS_FIELD} by {by}",
        _bounded(correlation),
    ]


def _percentile(correlation: Correlation, name: str, by: str) -> list[str]:
    assert correlation.percentile is not None
    counted, tests = rank_tests(correlation)
    marks = (f"{mark}=coalesce(mvcount(mvfilter({test})), 0)" for mark, test in counted.items())
    shown = "max" if correlation.percentile == 100 else f"perc{plain_decimal(correlation.percentile)}"
    figures = [f"count({VALUE_FIELD}) as {SIZE_FIELD}", *(f"sum({mark}) as {mark}" for mark in counted)]
    return [
        f"eval {', '.join(marks)}",
        f"stats {' '.join(figures)} {shown}({VALUE_FIELD}) as {name} by {by}",
        f"where {' AND '.join([f'{SIZE_FIELD}>0', *(joined(sides, 'OR') for sides in tests)])}",
    ]


def _share(correlation: Correlation, name: str, by: str) -> list[str]:
    return [
        f"stats count as {name} by {by} {VALUE_FIELD}",
        f"eventstats sum({name}) as {SIZE_FIELD} by {by}",
        f"eval {name}=exact({name}*100/{SIZE_FIELD})",
        _bounded(correlation),
    ]


AGGREGATES: dict[str, Aggregate] = {
    "event_count": _stats("count"),
    "value_count": _stats(f"dc({VALUE_FIELD})"),
    "temporal": _stats(f"dc({RULE_FIELD})"),
    "temporal_ordered": _in_order,
    "points": _points,
    "value_sum": _stats(f"sum({VALUE_FIELD})"),
    "value_avg": _stats(f"avg({VALUE_FIELD})"),
    "value_percentile": _percentile,
    "value_share": _share,
}


def _measured_values(where: "WhereBackend", correlation: Correlation) -> list[str]:
    """What each measure takes from an event, under the name of its figure. Null where it takes nothing."""
    assigned = []
    for place, (measure, part) in enumerate(zip(correlation.measures, correlation.rules, strict=True)):
        value = _number(where, part) if measure.is_numeric else where.key(part.keys[-1]) if measure.field else "1"
        if test := correlation.narrowing(place):
            value = f"if({where.expression(test)}, {value}, null())"
        assigned.append(f"{figure_name(correlation, place)}={value}")
    return assigned


def _several(correlation: Correlation, by: str, groups: Sequence[str]) -> list[str]:
    """All the measures of a correlation with `also`. For regularity they are first gathered second by second."""
    figures = {figure_name(correlation, at): one.kind for at, one in enumerate(correlation.measures)}
    gathered, totals, gaps, results = [f"count as {SIZE_FIELD}"], [f"sum({SIZE_FIELD}) as {SIZE_FIELD}"], [], []
    for name, kind in figures.items():
        first, then = ("values", "dc") if kind == "value_count" else ("sum", "sum")
        gathered.append(f"{first}({name}) as {name}")
        totals.append(f"{then}({name}) as {name}")
        if kind == "value_avg":
            gathered.append(f"count({name}) as {name}_n")
            totals.append(f"sum({name}_n) as {name}_n")
            results.append(f"{name}=exact({name}/{name}_n)")
        elif kind == "regularity":
            gaps += _gap_scores(name, by)
            totals.append(f"count({name}) as {name}_n")
            results.append(f"{name}=exact(coalesce({name}, 0)/max({name}_n, {FEWEST_GAP_PAIRS}))")
        elif kind == "event_share":
            results.append(f"{name}=exact(coalesce({name}, 0)*100/{SIZE_FIELD})")
        elif kind != "value_count" and name != COUNT_NAMES[correlation.kind]:
            results.append(f"{name}=coalesce({name}, 0)")
    commands = [f"stats {' '.join(gathered)} by {by}"]
    if gaps:  # a window's rows must be neighbours, as `streamstats` looks only so far back
        order = " ".join([HALF_FIELD, *(f"str({group})" for group in groups), SECOND_FIELD])
        commands = [
            f"eval {SECOND_FIELD}=floor(_time)",
            f"{commands[0]} {SECOND_FIELD}",
            f"sort 0 {order}",
            *gaps,
        ]
    commands += [f"stats {' '.join(totals)} by {by}", *[f"eval {', '.join(results)}"] * bool(results)]
    bounds = (bound for place in range(len(figures)) for bound in measure_bounds(correlation, place, "="))
    return [*commands, f"where {' AND '.join(bounds)}"]


def _gap_scores(name: str, by: str) -> list[str]:
    """In place of each second's count, how alike the two gaps before it are. `last` skips nulls."""
    gap, before = "rulegen_gap", f"{name}_gap"
    shorter, longer = f"min({gap}, {before})", f"max({gap}, {before})"
    return [
        f"eval {name}=if({name}>0, {SECOND_FIELD}, null())",
        f"streamstats current=false last({name}) as {name}_second by {by}",
        f"eval {gap}={name}-{name}_second",
        f"streamstats current=false last({gap}) as {before} by {by}",
        f"eval {name}=if({gap}>0 AND {before}>0, if({shorter}>1, floor({shorter}*100/{longer}), 0), null())",
    ]


def _number(where: "WhereBackend", base: Rule) -> str:
    """Each item of the measured field, in the unit that the rule was written for."""
    field = where.escape_and_quote_field(base.keys[-1])
    number = f"tonumber({field})" if base.scale == 1 else f"exact(tonumber({field})/{plain_decimal(base.scale)})"
    return f"mvmap({field}, {number})"


def _branches(correlation: Correlation) -> Sequence[Rule]:
    """The searches. Only the temporal types let an event come from more than one."""
    bases = correlation.rules
    if correlation.is_temporal:
        return bases
    if len({(base.keys, base.scale) for base in bases}) == 1:
        return [either(bases)]
    return [
        replace(
            base,
            condition=all_of([base.condition, *(negated(earlier.condition) for earlier in bases[:place])]),
            derived=either(bases[: place + 1]).derived,
        )
        for place, base in enumerate(bases)
    ]
