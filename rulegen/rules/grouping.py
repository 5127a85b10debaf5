"""The entity and the window that a backtest counts by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rulegen.core.conditions import And
from rulegen.core.errors import BadInput
from rulegen.core.windows import parse_duration
from rulegen.rules.rule import Rule, RuleSet


@dataclass(frozen=True)
class Grouping:
    by: tuple[str, ...]
    window: int | None
    names_entity: bool  # False where `by` is only what the correlations share
    fields: Rule  # has `by` as its keys, so that they are found in the data as any rule's fields are


def choose_grouping(rules: RuleSet, by: Sequence[str], window: str | None) -> Grouping:
    """As the user says, else as the pack does, else as the correlations do if they all agree."""
    correlations = [rule for rule in rules.rules if rule.correlation]
    shapes = {
        (frozenset(part.keys[: len(rule.correlation.group_by)]), rule.seconds)
        for rule in rules.rules
        if rule.correlation
        for part in rule.parts
    }
    context = (correlations or rules.rules or [Rule("", "", And(()))])[0].parts[0]
    fields = named = tuple([by] if isinstance(by, str) else by) or rules.by
    seconds = rules.window if window is None else parse_duration(window)
    if len(shapes) == 1:
        shared, span = shapes.pop()
        fields, seconds = named or tuple(key for key in dict.fromkeys(context.keys) if key in shared), seconds or span
    if window is not None and not fields:
        raise BadInput("--window needs the entity whose events share a window. Name its field with --by FIELD.")
    holder = replace(context, id="--by", title="--by", condition=And(()), derived=(), keys=fields)
    return Grouping(fields, seconds, bool(named), holder)
