"""Numbers as rules spell them, and as people say them."""

from __future__ import annotations

from decimal import Decimal

_SECONDS = {"nanoseconds": "1e-9", "microseconds": "1e-6", "milliseconds": "1e-3", "seconds": "1"}
# From this size on, in this unit, of this size.
_TIME_STEPS = [("7200", "hours", "3600"), ("120", "minutes", "60"), ("1", "seconds", "1"), ("1e-3", "ms", "1e-3")]
_BYTE_STEPS = [("1e9", "GB", "1e9"), ("1e6", "MB", "1e6")]
_DIGITS = 5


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
