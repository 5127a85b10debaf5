"""Correlations in ES|QL."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from rulegen.core.names import SIGNALS_FIELD
from rulegen.core.windows import FEWEST_GAP_PAIRS
from rulegen.rules.compile.base import joined, plain_decimal
from rulegen.rules.compile.correlations import (
    COUNT_NAMES,
    FIXED_FIELD,
    HALF_FIELD,
    RULE_FIELD,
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
from rulegen.rules.rule import Correlation, either

if TYPE_CHECKING:
    from rulegen.rules.compile.elastic import EsqlBackend

_TIME, _SCALE = "rulegen_time", "rulegen_scale"


def correlation_query(esql: "EsqlBackend", correlation: Correlation) -> str:
    if correlation.kind not in AGGREGATES:
        what = "each value's share of a window (`value_percentile` without a `percentile`)"
        raise esql.refusal(what, "Compile it with --target spl.")
    bases, (names, holders) = correlation.bases, key_names(correlation)
    commands = [esql.query(base_of_all(correlation) if correlation.also else either(bases))]
    time, is_numeric = esql.escape_and_quote_field(esql.time_field), correlation.is_numeric and not correlation.also
    if correlation.also:
        commands.append(f"eval {', '.join(_measured_values(esql, correlation, time))}")
        holders = holders[: len(names)]
    matched = [esql.expression(base.condition) for base in bases]
    if correlation.is_temporal:  # a row for each rule that an event matches; one `case` gives only the first
        marks = ", ".join(f'case({test}, ",{number}", "")' for number, test in enumerate(matched, 1))
        commands += [f'eval {RULE_FIELD}=split(concat("", {marks}), ",")', f"mv_expand {RULE_FIELD}"]
        commands.append(f'where {RULE_FIELD}!=""')
        matched = [f'{RULE_FIELD}=="{number}"' for number in range(1, len(bases) + 1)]
    names, holders = ([esql.escape_and_quote_field(name) for name in each] for each in (names, holders))
    assigned = []
    for place, holder in enumerate(holders):
        keys = [f"to_lower(to_string({esql.escape_and_quote_field(base.keys[place])}))" for base in bases]
        if holder == VALUE_FIELD and is_numeric:
            keys = [f"to_double({esql.escape_and_quote_field(base.keys[place])})" for base in bases]
        by_rule = ", ".join(f"{test}, {key}" for test, key in zip(matched, keys, strict=True))
        # Fields that are rewritten in place come last, as the others' tests still read them.
        assigned.append((holder in names, f"{holder}={keys[0] if len(set(keys)) == 1 else f'case({by_rule})'}"))
    assignments = [text for _, text in sorted(assigned, key=lambda pair: pair[0])]
    assignments += [f"{name}={holder}" for name, holder in zip(names, holders, strict=False) if name != holder]
    if is_numeric and any(base.scale != 1 for base in bases):
        scales = ", ".join(
            f"{test}, to_double({plain_decimal(base.scale)})" for test, base in zip(matched, bases, strict=True)
        )
        commands.append(f"eval {_SCALE}=case({scales})")
    # ES|QL divides whole numbers to a whole number, and a date in nanoseconds would give other ones.
    half, milliseconds = HALF_FIELD, correlation.seconds * 500
    number = f"{_TIME}/{milliseconds}" if correlation.overlaps else f"{_TIME}/{2 * milliseconds}*2"
    assignments += [f"{_TIME}=to_long(to_datetime({time}))", f"{half}={number}"]
    groups, name = list(dict.fromkeys(names)), COUNT_NAMES[correlation.kind]
    # `stats` would make a group of the events that lack a field.
    present = [half, *groups, *[VALUE_FIELD] * is_numeric]
    commands += [f"eval {', '.join(assignments)}", f"where {' and '.join(f'{one} is not null' for one in present)}"]
    if is_numeric:
        commands.append(f"mv_expand {VALUE_FIELD}")
        commands += [f"eval {VALUE_FIELD}={VALUE_FIELD}/{_SCALE}"] * any(base.scale != 1 for base in bases)
    if correlation.overlaps:
        commands += [f"eval {half}=mv_append({half}-1, {half})", f"mv_expand {half}"]
    by = ", ".join([half, *groups])
    commands += _several(correlation, by) if correlation.also else AGGREGATES[correlation.kind](correlation, name, by)
    listed = [SIGNALS_FIELD] * bool(correlation.points)
    if correlation.overlaps:  # a fixed window that fires claims the two shifted ones on it, which are then dropped
        kept = ", ".join([f"{name}=max({name})", *(f"{one}=values({one})" for one in listed)])
        commands += [
            f"eval {FIXED_FIELD}=1-{half}%2",
            f"eval {half}=mv_append({half}, mv_append({half}-{FIXED_FIELD}, {half}+{FIXED_FIELD}))",
            f"mv_expand {half}",
            f"stats {FIXED_FIELD}=max({FIXED_FIELD}), {kept} by {by}",
            f"where {half}%2==0 or {FIXED_FIELD}==0",
        ]
    commands.append(f"eval window_start=to_datetime({half}*{milliseconds})")
    return " | ".join([*commands, f"keep {', '.join([name, *listed, 'window_start', *groups])}"])


# From the correlation, the name of its figure and the `by` fields, to commands that leave the windows that meet it.
Aggregate = Callable[[Correlation, str, str], list[str]]


def _bounded(correlation: Correlation) -> str:
    return f"where {' and '.join(count_bounds(correlation, '=='))}"


def _stats(function: str) -> Aggregate:
    return lambda correlation, name, by: [f"stats {name}={function} by {by}", _bounded(correlation)]


def _distinct(field: str) -> Aggregate:
    """In two steps, since `count_distinct` only estimates."""
    return lambda correlation, name, by: [
        f"stats {SIZE_FIELD}=count(*) by {by}, {field}",
        *_stats(f"count({field})")(correlation, name, by),
    ]


def _in_order(correlation: Correlation, name: str, by: str) -> list[str]:
    """Each rule's first match that is not before the one that the rule before it reached."""
    first, *middle, last = times = [f"{_TIME}_{number}" for number in range(1, len(correlation.rules) + 1)]
    marks = (f'{time}=case({RULE_FIELD}=="{number}", {_TIME})' for number, time in enumerate(times, 1))

    def gathered(reached: str, waiting: list[str]) -> str:
        kept = [f"{first}=min({reached})", *(f"{one}=values({one})" for one in waiting), f"{last}=max({last})"]
        return f"stats {', '.join(kept)} by {by}"

    commands = [f"eval {', '.join(marks)}", gathered(first, middle)]
    for place, time in enumerate(middle, 1):
        commands += [f"mv_expand {time}", f"where {time}>={first}", gathered(time, middle[place:])]
    return [*commands, f"where {last}>={first}", f"eval {name}={len(times)}"]


def _points(correlation: Correlation, name: str, by: str) -> list[str]:
    """A signal counts once, however many events it matches."""
    worth, labels = (
        ", ".join(f'{RULE_FIELD}=="{number}", {one}' for number, one in enumerate(each, 1))
        for each in (correlation.points, quoted_labels(correlation))
    )
    return [
        f"stats {SIZE_FIELD}=count(*) by {by}, {RULE_FIELD}",
        f"eval {name}=case({worth}), {SIGNALS_FIELD}=case({labels})",
        f"stats {name}=sum({name}), {SIGNALS_FIELD}=values({SIGNALS_FIELD}) by {by}",
        _bounded(correlation),
    ]


def _percentile(correlation: Correlation, name: str, by: str) -> list[str]:
    assert correlation.percentile is not None
    counted, tests = rank_tests(correlation)
    figures = [f"{SIZE_FIELD}=count(*)", *(f"{mark}=sum(case({test}, 1, 0))" for mark, test in counted.items())]
    figures.append(f"{name}=percentile({VALUE_FIELD}, {plain_decimal(correlation.percentile)})")
    return [f"stats {', '.join(figures)} by {by}", f"where {' and '.join(joined(sides, 'or') for sides in tests)}"]


def _measured_values(esql: "EsqlBackend", correlation: Correlation, time: str) -> list[str]:
    """What each measure takes from an event, under the name of its figure. Null where it takes nothing."""
    assigned = []
    for place, (measure, part) in enumerate(zip(correlation.measures, correlation.rules, strict=True)):
        value = f"to_long(to_datetime({time}))/1000" if measure.kind == "regularity" else "1"
        if measure.field:
            field = esql.escape_and_quote_field(part.keys[-1])
            value = f"to_double({field})" if measure.is_numeric else f"to_lower(to_string({field}))"
        if test := correlation.narrowing(place):
            value = f"case({esql.expression(test)}, {value})"
        assigned.append(f"{figure_name(correlation, place)}={value}")
    return assigned


def _several(correlation: Correlation, by: str) -> list[str]:
    """All the measures of a correlation with `also`. Regularity costs most, so it comes last."""
    figures, results, bounds, timed = [f"{SIZE_FIELD}=count(*)"], [], [], []
    for place, (measure, part) in enumerate(zip(correlation.measures, correlation.rules, strict=True)):
        name = value = figure_name(correlation, place)
        figures.append(f"{name}={_FUNCTIONS[measure.kind]}({name})")
        if measure.kind == "regularity":
            timed.append(place)
            continue
        if measure.kind == "value_count":
            value = f"coalesce(mv_count({name}), 0)"
        elif measure.kind == "event_share":
            value = f"to_double({name})*100/{SIZE_FIELD}"
        elif measure.is_numeric:
            value = f"coalesce({name}, 0.0)" if measure.kind == "value_sum" and place else name
            value += f"/{plain_decimal(part.scale)}" * (part.scale != 1)
        results += [f"{name}={value}"] * (value != name)
        bounds += measure_bounds(correlation, place, "==")
    commands = [f"stats {', '.join(figures)} by {by}", *[f"eval {', '.join(results)}"] * bool(results)]
    commands.append(f"where {' and '.join(bounds)}")
    for done, place in enumerate(timed, 1):
        kept = [f"{name}=values({name})" for name in (figure_name(correlation, at) for at in (0, *timed[done:]))]
        commands += _regularity(figure_name(correlation, place), kept, by)
        commands.append(f"where {' and '.join(measure_bounds(correlation, place, '=='))}")
    return commands


def _regularity(name: str, kept: list[str], by: str) -> list[str]:
    """From a window's seconds. ES|QL cannot look at the row before, so each three in turn are zipped into a row."""
    size, before, after = f"{name}_n", "rulegen_gap_1", "rulegen_gap_2"
    first, second, third = (f"mv_slice({name}, {at}, {size}-{3 - at})" for at in range(3))
    shorter, longer = f"least({before}, {after})", f"greatest({before}, {after})"
    return [
        f"eval {name}=to_string(mv_sort({name})), {size}=coalesce(mv_count({name}), 0)",
        f"eval {name}=case({size}>2, mv_zip(mv_zip({first}, {second}), {third}))",
        f"mv_expand {name}",
        f'eval {name}=to_long(split(to_string({name}), ","))',
        f"eval {before}=mv_median({name})-mv_min({name}), {after}=mv_max({name})-mv_median({name})",
        f"eval {name}=case({shorter}>1, {shorter}*100/{longer})",
        f"stats {', '.join([f'{name}=sum({name})', f'{size}=count(*)', *kept])} by {by}",
        f"eval {name}=coalesce(to_double({name}), 0.0)/greatest({size}, to_long({FEWEST_GAP_PAIRS}))",
    ]


_FUNCTIONS = {
    "event_count": "count",
    "event_share": "count",
    "value_count": "values",  # `count_distinct` only estimates
    "value_sum": "sum",
    "value_avg": "avg",
    "regularity": "values",
}
AGGREGATES: dict[str, Aggregate] = {
    "event_count": _stats("count(*)"),
    "value_count": _distinct(VALUE_FIELD),
    "temporal": _distinct(RULE_FIELD),
    "temporal_ordered": _in_order,
    "points": _points,
    "value_sum": _stats(f"sum({VALUE_FIELD})"),
    "value_avg": _stats(f"avg({VALUE_FIELD})"),
    "value_percentile": _percentile,
}
