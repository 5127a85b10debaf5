"""Windows as counts of their events. A bound on one is an `event_count` or `value_count` correlation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulegen.core.conditions import And, Exists
from rulegen.core.errors import BadInput
from rulegen.core.features import Feature
from rulegen.core.names import plain_names
from rulegen.core.schemas import Schema, map_field
from rulegen.core.table import Table
from rulegen.core.windows import key_codes
from rulegen.data.field_names import guess_field
from rulegen.data.guard import in_fixed_order
from rulegen.data.incidents import may_hold_entities
from rulegen.learning.parts import Part, WindowPart
from rulegen.learning.views import FieldView, Logic
from rulegen.mining.candidates import Bound, Test, as_condition, passes_all, size
from rulegen.mining.counters import Counter, Counting, find_counters
from rulegen.mining.training import TrainingSet
from rulegen.rules.words import in_symbols
from rulegen.rules.write import LearnedCorrelation

# How many different ones an entity touches says something, even where the values themselves are identifiers.
_COUNTABLE = ("server_port", "server_address", "client_address", "dns_name", "http_host", "http_path")
_MOST_COUNTED_FIELDS = 5


@dataclass(frozen=True)
class CountView:
    events: FieldView
    counters: tuple[Counter, ...]
    by: tuple[str, ...]
    seconds: int
    max_tests: int = 1  # a correlation has one threshold

    @classmethod
    def of(
        cls, train: WindowPart, events: FieldView, counted: list[str], by: tuple[str, ...], seconds: int, seed: int
    ) -> "CountView":
        cases, rows = train.events.cases, train.events.rows
        training = TrainingSet(
            events.features, events.values(train), cases.classes, cases.names, np.ones(rows), np.arange(rows)
        )
        counters = find_counters(training, _counting(train, counted), train.cases, seed)
        if not counters:
            raise BadInput("No count tells attack windows from benign ones. Try another --by or --window, or --item.")
        return cls(events, tuple(counters), by, seconds)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(Feature(self._name(counter), "count", size=size(counter.tests) + 1) for counter in self.counters)

    def values(self, part: Part) -> np.ndarray:
        assert isinstance(part, WindowPart)
        counting = _counting(part, [counter.field for counter in self.counters if counter.field])
        values = self.events.values(part)
        counts = [counting.counts(np.flatnonzero(passes_all(each.tests, values)), each.field) for each in self.counters]
        return np.array(counts, dtype=float).T

    def logic(self, tests: Sequence[Test]) -> Logic:
        (test,) = tests
        assert isinstance(test, Bound)
        counter = self.counters[test.feature]
        base = as_condition(counter.tests, self.events.features) if counter.tests else And((Exists(self.by[0]),))
        if test.threshold < 1 and counter.field is None:
            return base, None
        kind = "event_count" if counter.field is None else "value_count"
        return base, LearnedCorrelation(kind, (base,), self.by, self.seconds, int(test.threshold), counter.field)  # type: ignore[arg-type]

    def _name(self, counter: Counter) -> str:
        counted = "events" if counter.field is None else f"distinct {counter.field}"
        where = in_symbols(as_condition(counter.tests, self.events.features)) if counter.tests else ""
        return f"{counted} where {where}" if where else counted


def countable_fields(table: Table, schema: Schema | None, target: Schema | None, barred: list[str]) -> dict[str, str]:
    """The fields whose distinct values are worth counting, by their names in rules."""
    meanings = {}
    for name in in_fixed_order(table.columns, schema):
        info = schema.field(name) if schema else None
        meaning = info.meaning if info else guess_field(name).meaning
        countable = meaning in _COUNTABLE or may_hold_entities(name, schema)
        if countable and name not in barred and (target is None or map_field(name, schema, target)):
            meanings[name] = (*_COUNTABLE, meaning).index(meaning)
    plain = plain_names(table.columns)
    return {plain[name]: name for name in sorted(meanings, key=meanings.__getitem__)[:_MOST_COUNTED_FIELDS]}


def _counting(part: WindowPart, fields: list[str]) -> Counting:
    columns = {field: part.events.table.get(field) for field in fields}
    absent = np.full(len(part.of_event), -1)
    codes = {field: absent if column is None else key_codes(column)[0] for field, column in columns.items()}
    return Counting(part.of_event, part.rows, codes)
