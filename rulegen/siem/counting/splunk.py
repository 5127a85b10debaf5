"""Counting hits in Splunk: one search marks each event, and counts each combination of marks."""

from collections.abc import Iterator, Sequence
from typing import Any

from connectors.facts import FieldFacts
from connectors.scope import Scope
from connectors.splunk.search import quoted, search
from rulegen.data.labels import MISSING
from rulegen.rules.backends.spl import WhereBackend
from rulegen.rules.rule import Rule
from rulegen.siem.base import Advance
from rulegen.siem.counting.base import Counter, LabelCount, mark_field
from rulegen.siem.counting.bound import ALWAYS, NEVER
from rulegen.siem.splunk import SplunkSiem

_LABEL = "rulegen_label"


class SplunkCounter(Counter):
    def __init__(self, siem: SplunkSiem, scope: Scope) -> None:
        super().__init__()
        self.siem, self.scope = siem, scope
        self.facts: dict[str, FieldFacts] = {}

    def filled(self, fields: Sequence[str]) -> set[str]:
        self.facts = self.siem.facts(self.scope, fields)
        return {name for name, facts in self.facts.items() if facts.present}

    def translated(self, rule: Rule) -> tuple[list[str], str]:
        if rule.condition in (ALWAYS, NEVER):
            return [], str(int(rule.condition == ALWAYS))
        where = WhereBackend()
        return list(map(where.assignment, rule.derived)), f"if({where.query(rule)}, 1, 0)"

    def doubts(self, rules: Sequence[Rule], label: str | None) -> Iterator[str]:
        for field in dict.fromkeys([*(field for rule in rules for field in rule.fields), *filter(None, [label])]):
            if self.facts[field].multivalued:
                yield f"{field} has several values in some events, and Splunk's `eval` expects one"

    def count(self, queries: Sequence[Any], label: str | None) -> list[LabelCount]:
        marks = list(map(mark_field, range(len(queries))))
        name = label and f"'{quoted(label)[1:-1]}'"
        # `stats` would drop the events that lack a label.
        labelled = f'eval {_LABEL}=if(isnotnull({name}), {name}, "{MISSING}")' if label else f'eval {_LABEL}="all"'
        commands = [labelled, *_marking(queries), f"stats count as events by {' '.join([_LABEL, *marks])}"]
        counts = []
        for row in search(self.siem.service, self.scope, commands):
            events, hits = int(row["events"]), [row[mark] == "1" for mark in marks]
            by_rule = [events * hit for hit in hits]
            alone = by_rule if sum(hits) == 1 else [0] * len(hits)
            counts.append(LabelCount(row[_LABEL], events, events * any(hits), by_rule, alone))
        return counts

    def marked(self, queries: Sequence[Any], fields: Sequence[str], advance: Advance) -> Iterator[bytes]:
        marks = map(mark_field, range(len(queries)))
        return self.siem.json_lines(self.scope, [*fields, *marks], advance, _marking(queries))


def _marking(queries: Sequence[tuple[list[str], str]]) -> list[str]:
    return [
        command
        for place, (assignments, value) in enumerate(queries)
        for command in (*assignments, f"eval {mark_field(place)}={value}")
    ]
