"""What the correlations of every query language share.

A query numbers the halves of windows from 1970. A fixed window starts at an even half, and a shifted one at an odd.
"""

from dataclasses import replace

from rulegen.core.errors import Unsupported
from rulegen.core.wording import signal_labels
from rulegen.rules.compile.base import SYMBOLS, plain_decimal
from rulegen.rules.rule import Correlation, Rule, either

COUNT_NAMES = {
    **{kind: kind for kind in ("event_count", "value_count", "value_sum", "value_avg", "value_percentile")},
    "value_share": "value_percent",
    "points": "points",
    "temporal": "rule_count",
    "temporal_ordered": "rule_count",
}
RULE_FIELD, VALUE_FIELD, HALF_FIELD, FIXED_FIELD = "rulegen_rule", "rulegen_value", "rulegen_half", "rulegen_fixed"
SIZE_FIELD, SECOND_FIELD = "rulegen_events", "rulegen_second"


def count_bounds(correlation: Correlation, equals: str) -> list[str]:
    return measure_bounds(correlation, 0, equals)


def measure_bounds(correlation: Correlation, place: int, equals: str) -> list[str]:
    name, bounds = figure_name(correlation, place), correlation.measures[place].condition
    return [f"{name}{SYMBOLS.get(key, equals)}{plain_decimal(bound)}" for key, bound in bounds]


def figure_name(correlation: Correlation, place: int) -> str:
    return f"rulegen_{correlation.measures[place].kind}_{place}" if place else COUNT_NAMES[correlation.kind]


def quoted_labels(correlation: Correlation) -> list[str]:
    """As string literals that need no escapes in either language."""
    titles = (signal.title for signal in correlation.rules)
    return [f'"{label}"' for label in signal_labels(zip(correlation.points, titles, strict=True))]


def base_of_all(correlation: Correlation) -> Rule:
    """The base rule of a correlation with `also`, which computes the fields of every measure."""
    return replace(correlation.rules[0], derived=either(correlation.rules).derived)


def rank_tests(correlation: Correlation) -> tuple[dict[str, str], list[list[str]]]:
    """Servers estimate percentiles, but which side of a bound one lies on follows from how many values are below it.

    Returns the tests on a value to count, by name, and for each bound the tests on those counts of which one must hold.
    """
    assert correlation.percentile is not None
    counted: dict[str, str] = {}
    tests = []
    for key, bound in correlation.condition:
        sides: dict[str, str] = {}
        for side, opposite, symbol in (("gt", "lte", "<="), ("gte", "lt", "<")):
            if key in (side, opposite, "eq", "neq"):
                name = f"rulegen_below_{len(counted) + 1}"
                counted[name] = f"{VALUE_FIELD}{symbol}{plain_decimal(bound)}"
                rank = f"{SIZE_FIELD}*{plain_decimal(correlation.percentile)}"
                sides |= {side: f"{name}*100<{rank}", opposite: f"{name}*100>={rank}"}
        if key == "eq":
            tests += [[sides["gte"]], [sides["lte"]]]
        else:
            tests.append([sides["gt"], sides["lt"]] if key == "neq" else [sides[key]])
    return counted, tests


def key_names(correlation: Correlation) -> tuple[list[str], list[str]]:
    """The result's name for each group-by field; and where each of the base rules' `keys` is put until then.

    An alias is filled by way of a spare field, since it may have the name of a field that is still to be read.
    """
    names, holders = [], []
    for place, name in enumerate(correlation.group_by):
        own = {base.keys[place] for base in correlation.rules}
        names.append(name if len(own) > 1 else min(own))
        holders.append(f"rulegen_key_{place + 1}" if len(own) > 1 else min(own))
    if len(set(names) - {COUNT_NAMES[correlation.kind], "window_start", "_time"}) < len(set(holders)):
        raise Unsupported(f"its results would have two columns of one name. Check `group-by`: {', '.join(names)}.")
    return names, holders + [VALUE_FIELD] * (correlation.field is not None)
