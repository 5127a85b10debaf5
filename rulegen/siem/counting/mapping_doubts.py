"""Where an Elastic index would read a rule otherwise than the events say. It gives no error in any of these cases.

Some follow from the mapping alone. For the others, only the events that sit on a threshold, or that the index has no
value for, can be counted wrongly; so that one field is fetched from a sample of just those.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from connectors.elastic.fields import KEYWORD_TYPES, NUMBER_TYPES, WHOLE_NUMBER_BITS, Mapped
from connectors.elastic.search import Json
from connectors.scope import Scope
from rulegen.core.conditions import Compare, Exists, InNetwork, Keyword, OneOf, Test, field_tests
from rulegen.core.text_tests import TRUTH, as_number, network_test
from rulegen.rules.backends.elastic import LOWER_CASE_FIELDS
from rulegen.rules.rule import Rule
from rulegen.siem.elastic import SAMPLED_EVENTS, ElasticSiem

_EXACT_NUMBERS = {*WHOLE_NUMBER_BITS, "double"}
_NETWORKS = ("0.0.0.0/0", "::/0")


class MappingDoubts:
    def __init__(self, siem: ElasticSiem, scope: Scope, mapped: Mapping[str, Mapped], notes: list[str]) -> None:
        self.siem, self.scope, self.mapped, self.notes = siem, scope, mapped, notes
        self.sampled_only: dict[str, None] = {}

    def of(self, rules: Sequence[Rule], label: str | None) -> Iterator[str]:
        for field in dict.fromkeys([*(field for rule in rules for field in rule.fields), *filter(None, [label])]):
            yield from self._of_field(field)
        for field in dict.fromkeys(name for rule in rules for one in rule.derived for name in (one.left, one.right)):
            yield from self._of_input(field)
        for test in dict.fromkeys(test for rule in rules for test in field_tests(rule.condition)):
            if not isinstance(test, Keyword | Exists) and test.field in self.mapped:
                for kind in self.mapped[test.field].types:
                    yield from self._of_test(test, kind)
        if self.sampled_only:
            self.notes.append(
                f"That the index holds {', '.join(self.sampled_only)} as sent was checked on {SAMPLED_EVENTS:,} of "
                "the events where it matters. --compare-local checks them all."
            )

    def _of_field(self, field: str) -> Iterator[str]:
        if field not in self.mapped:
            yield f"{field} is in the events but not in the mapping, so no query finds it"
        elif self._witness(field, {"bool": {"must_not": {"exists": {"field": field}}}}) is not None:
            yield f"{field} has values that the index left out, as too long, malformed or not mapped"
        elif field in LOWER_CASE_FIELDS and self._witness(field, {"regexp": {field: ".*[A-Z].*"}}) is not None:
            yield f"{field} has capitals, which ECS does not allow and the queries do not expect"

    def _of_input(self, field: str) -> Iterator[str]:
        for kind in self.mapped[field].types if field in self.mapped else ():
            if kind not in _EXACT_NUMBERS:
                yield f"{field} is mapped as {kind}, so a field computed from it would not be exact"
            elif kind != "double":
                yield from self._altered(field, kind, {"exists": {"field": field}}, lambda value: value % 1 > 0)

    def _of_test(self, test: Any, kind: str) -> Iterator[str]:
        field = test.field
        if not _fits(test, kind):
            how = "compares as text" if kind in KEYWORD_TYPES else "is searched word by word" if kind == "text" else ""
            yield f"{field} is mapped as {kind}, which {how or 'changes what the test on it means'}"
        elif kind in NUMBER_TYPES:
            for bound in [test.bound] if isinstance(test, Compare) else map(_number, test.values):
                yield from self._of_bound(field, kind, bound)

    def _of_bound(self, field: str, kind: str, bound: float) -> Iterator[str]:
        if kind in WHOLE_NUMBER_BITS and abs(bound) >= 2 ** (WHOLE_NUMBER_BITS[kind] - 1):
            yield f"{field} is mapped as {kind}, which cannot hold {bound:.15g}"
        elif kind in WHOLE_NUMBER_BITS:
            tie = math.trunc(bound)
            yield from self._altered(field, kind, {"term": {field: tie}}, lambda value: 0 < abs(value - tie) < 1)
        elif kind == "float":
            single = np.float32(bound)
            ties = {"term": {field: float(bound)}}
            yield from self._altered(field, kind, ties, lambda value: value != bound and np.float32(value) == single)

    def _altered(self, field: str, kind: str, query: Json, is_altered: Callable[[float], bool]) -> Iterator[str]:
        if (value := self._witness(field, query, lambda value: is_altered(_number(value)))) is not None:
            yield f"{field} is mapped as {kind}, which rounds values such as {value}"

    def _witness(self, field: str, query: Json, shows: Callable[[Any], bool] = lambda value: True) -> Any:
        values, events = self.siem.sampled(self.scope, query, field)
        if events > SAMPLED_EVENTS:
            self.sampled_only[field] = None
        return next(filter(shows, values.get(field, ())), None)


def _fits(test: Test, kind: str) -> bool:
    """Whether a field of this type gives the test its meaning."""
    if kind in (*_EXACT_NUMBERS, "float"):
        numbers = isinstance(test, OneOf) and not any(math.isnan(_number(value)) for value in test.values)
        return numbers or isinstance(test, Compare)
    if isinstance(test, OneOf):
        if kind == "boolean":
            return all(str(value).lower() in ("true", "false") for value in test.values)
        if kind == "ip":
            return all(any(network_test(network)(str(one)) for network in _NETWORKS) for one in test.values)
        return kind in KEYWORD_TYPES and not any(str(value).lower() in TRUTH for value in test.values)
    if isinstance(test, InNetwork):
        return kind == "ip"
    return kind in KEYWORD_TYPES and not isinstance(test, Compare)


def _number(value: object) -> float:
    return as_number(str(value))
