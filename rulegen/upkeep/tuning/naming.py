"""From the alerts' fields to the rule's, so that a filter is compiled along with its rule."""

from dataclasses import replace

from rulegen.core.conditions import Condition, fields_of
from rulegen.core.schemas import FieldMapping, Schema, map_field
from rulegen.rules.retarget import retargeted, source_schema
from rulegen.rules.rule import Rule


def in_rule_fields(condition: Condition, rule: Rule, bound: Rule, schema: Schema | None) -> Condition:
    """`bound` is the rule in the alerts' names, and `schema` is theirs. What has no exact equivalent keeps its name."""
    first = rule.parts[0]
    source, plain = source_schema(first), {name: own for own, name in first.source_names.items()}
    own_names = {first.source_names.get(field, field) for field in rule.fields}
    translated = source not in (None, schema) and (first.schema or not own_names >= set(bound.fields))
    mappings = {}
    for name in fields_of(condition):
        back = map_field(name, schema, source) if translated and schema and source else None
        mapping = back or FieldMapping(name)
        mappings[name] = replace(mapping, field=plain.get(mapping.field, mapping.field))
    lost: list[str] = []
    moved = retargeted(Rule("", "", condition), mappings, lost.append).condition
    return condition if lost else moved
