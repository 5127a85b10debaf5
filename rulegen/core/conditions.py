"""The condition tree that learned and hand-written rules share.

A test on a missing value is false, and `Not` of it is then true. Text ignores case.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Union

Operator = Literal["gt", "gte", "lt", "lte"]
Value = Union[float, str, bool]


@dataclass(frozen=True)
class Compare:
    field: str
    operator: Operator
    bound: float


@dataclass(frozen=True)
class OneOf:
    """The field equals one of the values. Text is literal: a star is a star."""

    field: str
    values: tuple[Value, ...]


@dataclass(frozen=True)
class Exists:
    field: str


@dataclass(frozen=True)
class Not:
    part: Condition


@dataclass(frozen=True)
class And:
    parts: tuple[Condition, ...]


@dataclass(frozen=True)
class Or:
    parts: tuple[Condition, ...]


Condition = Union[Compare, OneOf, Exists, Not, And, Or]


def field_tests(condition: Condition) -> list[Condition]:
    """The leaves of the tree, in order."""
    if isinstance(condition, Not):
        return field_tests(condition.part)
    if isinstance(condition, (And, Or)):
        return [test for part in condition.parts for test in field_tests(part)]
    return [condition]


def fields_of(condition: Condition) -> list[str]:
    return list(dict.fromkeys(test.field for test in field_tests(condition) if hasattr(test, "field")))


def size_of(condition: Condition) -> int:
    """Each bound and each value in a list counts as one condition."""
    return sum(len(test.values) if isinstance(test, OneOf) else 1 for test in field_tests(condition))
