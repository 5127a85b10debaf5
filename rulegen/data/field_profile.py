"""What the learned-on fields looked like, for comparing with live data later."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rulegen.core.names import plain_names
from rulegen.core.schemas import Schema, recognise
from rulegen.core.table import Lists, Numbers, Table
from rulegen.data.field_roles import field_role
from rulegen.data.levels import as_codes

PERCENTILES = (1, 25, 50, 75, 99)
TOP_CODES = 10
SAMPLE = 20_000


def field_profile(table: Table, names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """By name: `type`, the share `missing`, and `quantiles` or the `top` values with their shares.

    The values of identifiers, times and free text are never given, even where --use forced them in.
    """
    schema = recognise(table.columns)
    plain = plain_names(table.columns)
    sources = {spelling: name for name in plain for spelling in (plain[name], name)}
    rows = np.arange(table.rows)
    if table.rows > SAMPLE:
        rows = np.sort(np.random.default_rng(0).choice(table.rows, SAMPLE, replace=False))
    return {name: _profile(table, sources[name], schema, rows) for name in names if name in sources}


def _profile(table: Table, name: str, schema: Schema | None, rows: np.ndarray) -> dict[str, Any]:
    column = table.columns[name]
    if isinstance(column, Lists):
        return {"type": "list", "missing": _share(np.diff(column.offsets) == 0)}
    numeric = isinstance(column, Numbers)
    missing = np.isnan(column.values) if isinstance(column, Numbers) else column.codes < 0
    profile: dict[str, Any] = {"type": "number" if numeric else "text", "missing": _share(missing)}
    role = field_role(table, name, schema).role
    if role in ("code", "flag"):
        codes, values = as_codes(column)
        counts = np.bincount(codes[codes >= 0], minlength=len(values))
        top = [code for code in np.argsort(-counts, kind="stable")[:TOP_CODES].tolist() if counts[code]]
        profile["top"] = {str(values[code]): _rounded(counts[code] / table.rows) for code in top}
    elif role == "measure" and isinstance(column, Numbers) and not missing.all():
        present = rows[~missing[rows]]
        ordered = np.sort(column.values[present if len(present) else ~missing])
        profile["quantiles"] = {f"p{p}": _rounded(ordered[len(ordered) * p // 100]) for p in PERCENTILES}
    return profile


def _share(marks: np.ndarray) -> float:
    return _rounded(np.count_nonzero(marks) / max(len(marks), 1))


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
