"""When each event happened, and who caused it."""

import re

import numpy as np

from rulegen.core.schemas import Schema
from rulegen.core.table import Column, Lists, Numbers, Table, Texts
from rulegen.data.arrow import to_table
from rulegen.data.buffers import from_numpy
from rulegen.data.disk_table import DiskTable
from rulegen.data.field_names import guess_field, name_tokens
from rulegen.data.field_roles import field_role, looks_like_times
from rulegen.data.levels import as_codes
from rulegen.data.options import DEFAULTS, ReadOptions
from rulegen.data.read import Events
from rulegen.data.time_habits import TimeHabits
from rulegen.data.times import epoch_seconds

_SLICE = 1_000_000


def event_times(
    table: Table, schema: Schema | None, options: ReadOptions = DEFAULTS, habits: TimeHabits | None = None
) -> np.ndarray | None:
    """Epoch seconds, NaN where missing; None without a time field. Raises BadInput where times are ambiguous."""
    name = schema.time_field(table.columns) if schema else None
    found = (name, table.columns[name]) if name else _guess_times(table, schema)
    if found is None:
        return None
    times = epoch_seconds(found[1], found[0], options, habits)
    return None if np.isnan(times).all() else times


def all_event_times(events: Events, schema: Schema | None, options: ReadOptions) -> np.ndarray | None:
    """`event_times`, in slices where they are many: times as text take hundreds of bytes each to read."""
    rows = events.table.rows
    if not isinstance(events.arrow, DiskTable):
        return event_times(events.table, schema, options)
    times, habits = np.full(rows, np.nan), TimeHabits()
    for part in np.array_split(np.arange(rows), -(-rows // _SLICE)):
        if (found := event_times(to_table(events.arrow.take(from_numpy(part))), schema, options, habits)) is not None:
            times[part] = found
    return None if np.isnan(times).all() else times


def event_entities(table: Table, schema: Schema | None) -> Texts | None:
    """The client's address or, in host logs, the host."""
    meanings = (schema.entity if schema else "client_address", "client_address", "host")
    known = [schema.find(meaning, table.columns) for meaning in meanings] if schema else []
    guessed = [name for meaning in meanings for name in _named_like(meaning, table, schema)]
    for name in filter(None, known + guessed):
        column = table.columns[name]
        if not isinstance(column, Lists):
            codes, values = as_codes(column)
            if len(values):
                return column if isinstance(column, Texts) else Texts(codes, [str(value) for value in values])
    return None


def _named_like(meaning: str, table: Table, schema: Schema | None) -> list[str]:
    """Fields that the schema lacks and whose names suggest this meaning, the surest first."""
    names = [
        name
        for name in table.columns
        if guess_field(name).meaning == meaning
        and not (schema and schema.field(name))
        and field_role(table, name, None).role == guess_field(name).role
    ]
    return sorted(names, key=lambda name: not guess_field(name).certain)


def _guess_times(table: Table, schema: Schema | None) -> tuple[str, Column] | None:
    day = clock = None
    for name in _named_like("time", table, schema):
        column = table.columns[name]
        if isinstance(column, Numbers) and looks_like_times(column.values):
            return name, column
        if not (isinstance(column, Texts) and column.values and re.search(r"\d", column.values[0])):
            continue
        if re.fullmatch(r"\s*\d\d?:[\d:.]+\s*([ap]m)?", column.values[0], re.IGNORECASE):
            clock = clock or column
        elif "date" in name_tokens(name) and ":" not in column.values[0]:
            day = day or (name, column)
        else:
            return name, column
    return (day[0], _joined(day[1], clock)) if day and clock else day


def _joined(day: Texts, clock: Texts) -> Texts:
    """Firewalls log the date and the time of day apart."""
    width = len(clock.values)
    pairs = np.where((day.codes < 0) | (clock.codes < 0), np.nan, day.codes.astype(float) * width + clock.codes)
    codes, distinct = as_codes(Numbers(pairs))
    parts = (divmod(int(pair), width) for pair in distinct)
    return Texts(codes, [f"{day.values[first].strip()} {clock.values[second].strip()}" for first, second in parts])
