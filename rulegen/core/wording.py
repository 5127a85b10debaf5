"""Fields, values, numbers and lists in plain English."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

from rulegen.core.conditions import Value
from rulegen.core.features import Derived
from rulegen.core.printable import printable
from rulegen.core.schemas import FieldInfo, Schema

# Numbers as rules spell them, and as people say them.


_SECONDS = {"nanoseconds": "1e-9", "microseconds": "1e-6", "milliseconds": "1e-3", "seconds": "1"}
# From this size on, in this unit, of this size.
_TIME_STEPS = [("7200", "hours", "3600"), ("120", "minutes", "60"), ("1", "seconds", "1"), ("1e-3", "ms", "1e-3")]
_BYTE_STEPS = [("1e9", "GB", "1e9"), ("1e6", "MB", "1e6")]
_DIGITS = 5
UNMEASURED = "unmeasured"


def decimal(number: float) -> str:
    """The shortest digits that read back as the same double, never with an exponent."""
    return format(_exact(number), "f")


def quantity(number: float, unit: str, beside: float | None = None) -> str:
    """`1500000` microseconds are `1.5 seconds`. The unit is left to the number `beside` it, if they share it."""
    figure, name = _scaled(_exact(number), unit)
    if name == "%":
        return f"{figure:,f}%"
    if not name or (beside is not None and _scaled(_exact(beside), unit)[1] == name):
        return f"{figure:,f}"
    first, space, rest = name.partition(" ")
    return f"{figure:,f} {first.removesuffix('s') if figure == 1 and first != 'ms' else first}{space}{rest}"


def count(number: float | None) -> str:
    if number is None:
        return UNMEASURED
    return f"{number:,.0f}" if number == int(number) else f"{number:,.1f}"


def counted(number: float, noun: str) -> str:
    """`1 rule`, `2 rules`."""
    return f"{count(number)} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def signal_labels(signals: Iterable[tuple[int, str]]) -> list[str]:
    """From points and titles, for `SIGNALS_FIELD`. No two are alike, none is active in a query, and none has a `;`."""
    labels, uses = [], Counter[str]()
    for points, title in signals:
        label = f"{points:+} " + shortened(" ".join(re.sub(r"[^\w,.:+()/=%-]", " ", title).split()), 120)
        uses[label] += 1
        labels.append(label if uses[label] == 1 else f"{label} #{uses[label]}")
    return labels


def percent(share: float | None) -> str:
    """Never rounded to none or to all."""
    if share is None:
        return UNMEASURED
    return "<0.01%" if 0 < share < 0.0001 else ">99.99%" if 0.9999 < share < 1 else f"{share:.2%}"


def rate(share: float | None) -> str:
    """A percentage with three significant digits, however small it is."""
    return UNMEASURED if share is None else decimal(float(f"{share * 100:.3g}")) + "%"


def score(number: float | None) -> str:
    """Never rounded up to perfect."""
    return UNMEASURED if number is None else ">0.999" if 0.999 < number < 1 else f"{number:.3f}"


def _exact(number: float) -> Decimal:
    return Decimal(repr(float(number) + 0.0)).normalize()  # adding zero drops the sign of -0.0


def _scaled(number: Decimal, unit: str) -> tuple[Decimal, str]:
    """In the largest unit that says it exactly in a few digits."""
    if unit == "share":
        return (number * 100).normalize(), "%"
    if unit in _SECONDS:
        base, steps = number * Decimal(_SECONDS[unit]), [*_TIME_STEPS, ("1e-6", "microseconds", "1e-6")]
    else:
        base, steps = number, _BYTE_STEPS if unit.startswith("bytes") else []
    for start, name, size in steps:
        figure = (base / Decimal(size)).normalize()
        if abs(base) >= Decimal(start) and len(figure.as_tuple().digits) <= _DIGITS:
            return figure, name + unit.removeprefix("bytes") if unit.startswith("bytes") else name
    return number, unit


# Fields, values and lists in plain English.


_BARE = re.compile(r"\w[\w.:/+-]*")


def listed(items: Sequence[str], joint: str) -> str:
    if len(items) < 2:
        return "".join(items)
    comma = "," if len(items) > 2 and any(f" {joint} " in item or " or " in item for item in items) else ""
    return f"{', '.join(items[:-1])}{comma} {joint} {items[-1]}"


def first_few(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """`a, b and 3 more`, or `a, b` where that is all."""
    shown = with_rest(items, most)
    return " and ".join([separator.join(shown[:most]), *shown[most:]])


def with_rest(items: Sequence[str], most: int) -> list[str]:
    """The first items, then `3 more` for any others."""
    return [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def value_text(value: Value) -> str:
    """Quoted unless it is a single word."""
    if isinstance(value, str):
        return value if _BARE.fullmatch(value) else printable(json.dumps(value, ensure_ascii=False))
    return str(value).lower() if isinstance(value, bool) else decimal(value)


_NAME_WORDS = {
    "length": "characters in the {}",
    "longest_label": "characters in the {}'s longest label",
    "randomness": "unusual pairs of characters in the {}",
    "domain": "registered domain",
}


def field_info(field: str, schema: Schema | None, derived: Sequence[Derived]) -> FieldInfo:
    for computed in derived:
        if computed.name == field:
            left, right = field_info(computed.left, schema, ()), field_info(computed.right, schema, ())
            if computed.reads_name:
                return FieldInfo(
                    (field,), words=_NAME_WORDS[computed.kind].format(left.words.removesuffix(" looked up"))
                )
            if computed.kind == "ratio":
                return FieldInfo((field,), words=f"ratio of {left.words} to {right.words}")
            unit = left.unit if left.unit == right.unit else ""
            return FieldInfo((field,), words=f"excess of {left.words} over {right.words}", unit=unit, signed=True)
    return (schema and schema.field(field)) or FieldInfo((field,), words=field)
