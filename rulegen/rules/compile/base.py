"""What the backends share. pySigma writes the logic, the bounds and the tests for presence; they write the rest."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar

from sigma.conditions import ConditionAND, ConditionFieldEqualsValueExpression, ConditionNOT, ConditionOR
from sigma.conversion.base import TextQueryBackend
from sigma.conversion.state import ConversionState
from sigma.types import CompareOperators, SigmaCompareExpression, SigmaExists, SigmaNumber, SigmaType

from rulegen.core.conditions import (
    And,
    Compare,
    Condition,
    Exists,
    Not,
    Or,
    Sum,
    Test,
    TimePart,
    Value,
    Wildcard,
    all_of,
    sum_in,
    unset_field,
)
from rulegen.core.errors import BadInput, Unsupported
from rulegen.core.features import Derived
from rulegen.core.names import POINTS_FIELD
from rulegen.rules.match.retarget import Rescaled
from rulegen.rules.rule import Correlation, Rule

OWN_PREFIX = "rulegen_"  # of fields that no pipeline or schema renames
SYMBOLS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<=", "neq": "!="}
_NO_SUMS = "a sum of points, as it cannot add"
_INDEX = re.compile(r"[\w*][\w.*:+-]*")


def plain_decimal(number: float | Decimal) -> str:
    """The shortest digits that give this number back, with no exponent."""
    text = format(Decimal(str(number)) + 0 if number == 0 else Decimal(str(number)), "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def index_names(index: str | None) -> list[str]:
    names = [] if index is None else [name.strip() for name in index.split(",")]
    if not all(map(_INDEX.fullmatch, names)):
        raise BadInput(f"{index!r} is not an index name. Use letters, digits and . _ - * :, with commas between names.")
    return names


def has_case(pattern: Iterable[Value | Wildcard]) -> bool:
    return any(isinstance(part, str) and part.lower() != part.upper() for part in pattern)


def joined(parts: Sequence[str], operator: str) -> str:
    """One term, whatever surrounds it."""
    return parts[0] if len(parts) == 1 else f"({f' {operator} '.join(parts)})"


class _PlainNumber(SigmaNumber):
    def __init__(self, number: float) -> None:
        self.number = number

    def __str__(self) -> str:
        return plain_decimal(self.number)


@dataclass
class _OwnTest(SigmaType):
    test: Test


@dataclass
class _Term(SigmaType):
    text: str


class TreeBackend(TextQueryBackend):
    """Comes before a pySigma backend among a class's bases."""

    language: ClassVar[str]
    parenthesize = True  # the languages, and even two SPL commands, disagree on whether AND or OR binds first

    def __init__(self, indices: Sequence[str] = ()) -> None:
        super().__init__()
        self.indices = indices
        self.warnings: list[str] = []

    @abstractmethod
    def query(self, rule: Rule) -> str:
        """The whole query, on one line. Raises `Unsupported` rather than change what the rule hits."""

    def correlation_query(self, correlation: Correlation) -> str:
        """A row for each window that fires: its start, its group and its count."""
        what = _NO_SUMS if correlation.points else "a correlation, as it cannot count"
        raise self.refusal(what, "Compile it with --target esql.")

    def total(self, condition: Sum) -> str:
        """An event's points, as a number."""
        raise self.refusal(_NO_SUMS, "Compile it with --target esql.")

    def summing(self, condition: Condition) -> tuple[list[str], Condition]:
        """The command that puts a rule's sum in a field, where it has one, and the condition on that field."""
        if (total := sum_in(condition)) is None:
            return [], condition
        parts = condition.parts if isinstance(condition, And) else (condition,)
        reached = Compare(POINTS_FIELD, "gte", total.threshold)
        return [f"eval {POINTS_FIELD}={self.total(total)}"], all_of(reached if one is total else one for one in parts)

    @abstractmethod
    def convert_test(self, test: Test) -> str:
        """One term."""

    def convert_unset(self, field: str) -> str | None:
        """One term for a field that is missing or holds a placeholder, where that is plainer than its two tests."""
        return None

    def convert_bound(self, test: Compare) -> str | None:
        """One term for a bound, where the field's type calls for another than pySigma's."""
        return None

    def expression(self, condition: Condition) -> str:
        return str(self.convert_condition(self._sigma_tree(condition), ConversionState()))

    def term(self, condition: Condition) -> str:
        return f"({self.expression(condition)})" if isinstance(condition, And | Or) else self.expression(condition)

    def refusal(self, what: str, way_out: str) -> Unsupported:
        return Unsupported(f"{self.language} cannot express {what}. {way_out}")

    def operands(self, computed: Derived, as_fraction: str = "{}") -> tuple[str, str]:
        """A computed field's two inputs, each in the unit that the rule was written for."""
        scales = computed.scales if isinstance(computed, Rescaled) else (Decimal(1), Decimal(1))
        names = (as_fraction.format(self.escape_and_quote_field(field)) for field in (computed.left, computed.right))
        left, right = (
            name if scale == 1 else f"({name}/{plain_decimal(scale)})"
            for name, scale in zip(names, scales, strict=True)
        )
        return left, right

    def convert_condition_field_eq_val(self, cond: ConditionFieldEqualsValueExpression, state: ConversionState) -> Any:
        if isinstance(cond.value, _OwnTest):
            return self.convert_test(cond.value.test)
        if isinstance(cond.value, _Term):
            return cond.value.text
        return super().convert_condition_field_eq_val(cond, state)

    def _sigma_tree(self, condition: Condition) -> Any:
        if (unset := unset_field(condition)) and (term := self.convert_unset(unset)):
            return ConditionFieldEqualsValueExpression("", _Term(term))
        match condition:
            case And(parts):
                return ConditionAND([self._sigma_tree(part) for part in parts])
            case Or(parts):
                return ConditionOR([self._sigma_tree(part) for part in parts])
            case Not(part):
                return ConditionNOT([self._sigma_tree(part)])
            case Sum():
                return ConditionFieldEqualsValueExpression(
                    "", _Term(f"({self.total(condition)})>={condition.threshold}")
                )
            case Compare() if term := self.convert_bound(condition):
                return ConditionFieldEqualsValueExpression("", _Term(term))
            case Compare(field, operator, bound):
                comparison = SigmaCompareExpression(_PlainNumber(bound), CompareOperators[operator.upper()])
                return ConditionFieldEqualsValueExpression(field, comparison)
            case Exists(field):
                return ConditionFieldEqualsValueExpression(field, SigmaExists(True))
            case TimePart(field, part):
                raise self.refusal(
                    f"`{field}|{part}` without the field's format and zone", "Schedule the query instead."
                )
        return ConditionFieldEqualsValueExpression("", _OwnTest(condition))
