"""A Sigma correlation section. pySigma's own reader cuts 10.7 to 10 and refuses a range, so it is not used."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, get_args

from rulegen.core.errors import BadInput, Unsupported
from rulegen.core.text_tests import as_number
from rulegen.core.windows import parse_duration
from rulegen.rules.rule import COMPARISONS, Correlation, CorrelationKind, Rule

_KINDS = get_args(CorrelationKind)
_OTHER_KINDS = ("temporal_ordered", "value_sum", "value_avg", "value_median", "value_percentile")
_KEYS = ("type", "rules", "group-by", "timespan", "condition", "aliases", "generate", "field")


def references(section: Any) -> list[str]:
    """The ids and names of the base rules, even if the rest of the section is broken."""
    named = section.get("rules") if isinstance(section, Mapping) else None
    return [str(name) for name in (named if isinstance(named, list) else [named]) if name is not None]


def parse_correlation(section: Any, find: Callable[[str], Rule]) -> Correlation:
    """`find` gives the rule with an id or a name. An error says what is wrong; the caller names the rule."""
    kind = str(section.get("type")).lower() if isinstance(section, Mapping) else None
    if kind not in _KINDS:
        if kind in _OTHER_KINDS:
            raise Unsupported(f"it is a {kind} correlation, and only {', '.join(_KINDS)} are supported.")
        raise BadInput(f"its correlation needs a `type`: {', '.join(_KINDS)}.")
    if unknown := [key for key in section if key not in _KEYS]:
        raise BadInput(f"its correlation has the unknown key `{unknown[0]}`. The keys are {', '.join(_KEYS[:-1])}.")
    if isinstance(section.get("condition"), str):
        raise Unsupported("its condition is an expression, and only bounds on the count are supported, as in `gte: 2`.")
    bases = list({id(base): base for base in map(find, references(section))}.values())
    if not bases or "timespan" not in section:
        raise BadInput("its correlation needs `rules`, by id or name, and a `timespan` such as 10m.")
    condition = section.get("condition") or ({"gte": len(bases)} if kind == "temporal" else None)
    if not isinstance(condition, Mapping):
        raise BadInput("its correlation needs a `condition`, such as `gte: 10`.")
    group_by = tuple(dict.fromkeys(_names(section.get("group-by"), "group-by")))
    counted = _names(condition.get("field", section.get("field")), "field") if kind == "value_count" else []
    if kind == "value_count" and not counted:
        raise BadInput("its condition needs the `field` whose values are counted.")
    if len(counted) > 1:
        raise Unsupported("it counts the values of several fields at once. Write one correlation for each.")
    aliases = section.get("aliases") or {}
    if not isinstance(aliases, Mapping) or not all(isinstance(fields, Mapping) for fields in aliases.values()):
        raise BadInput("each of its `aliases` must give a field for each rule's name.")
    keyed = [
        replace(base, keys=tuple(_own_field(name, aliases, base, find) for name in (*group_by, *counted)))
        for base in bases
    ]
    return Correlation(
        kind,  # type: ignore[arg-type]
        tuple(keyed),
        group_by,
        parse_duration(section["timespan"]),
        _bounds(condition),
        counted[0] if counted else None,
    )


def _names(value: Any, key: str) -> list[str]:
    names = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and name for name in names):
        raise BadInput(f"`{key}` in its correlation must hold field names.")
    return names


def _own_field(name: str, aliases: Mapping[str, Any], base: Rule, find: Callable[[str], Rule]) -> str:
    own = [field for reference, field in aliases.get(name, {}).items() if find(str(reference)) is base]
    return _names(own, "aliases")[0] if own else name


def _bounds(condition: Mapping[str, Any]) -> tuple[tuple[str, float], ...]:
    written = [(key, value) for key, value in condition.items() if key not in ("field", "range")]
    if "range" in condition:
        low, _, high = str(condition["range"]).partition("..")
        written += [("gte", low), ("lte", high)]
    bounds = tuple((key, as_number(str(value).strip())) for key, value in written)
    if not bounds or any(key not in COMPARISONS or math.isnan(number) for key, number in bounds):
        raise BadInput(f"its condition must compare the count with a number, by {', '.join(COMPARISONS)}.")
    return bounds
