"""Field names as rules spell them."""

from __future__ import annotations

import re
from collections.abc import Iterable

POINTS_FIELD = "rulegen_points"  # in a query's result, an event's sum
SIGNALS_FIELD = "rulegen_signals"  # and the signals that made a sum

_PLAIN = re.compile(r"[^\W\d]\w*(\.\w+)*")


def plain_name(name: str) -> str:
    """`Flow Bytes/s` becomes `Flow_Bytes_s`. Dotted names such as `id.resp_p` are plain already."""
    if _PLAIN.fullmatch(name):
        return name
    plain = re.sub(r"\W+", "_", name).strip("_") or "field"
    return f"f_{plain}" if plain[0].isdigit() else plain


def plain_names(names: Iterable[str]) -> dict[str, str]:
    """Source name -> plain name. Names that would collide are numbered, whatever order they come in."""
    names = list(names)
    result = {name: name for name in names if plain_name(name) == name}
    taken = set(result)
    for name in sorted(set(names) - taken):
        plain, number = plain_name(name), 1
        while plain in taken:
            number += 1
            plain = f"{plain_name(name)}_{number}"
        taken.add(plain)
        result[name] = plain
    return {name: result[name] for name in names}
