"""Fields computed from two others."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rulegen.core.features import Feature, feature_matrix
from rulegen.core.names import plain_name
from rulegen.core.table import Column, Numbers, Table


@dataclass(frozen=True)
class Derived:
    """`left / right` or `left - right`. Missing where either side is, or where a ratio's `right` is zero."""

    kind: Literal["ratio", "difference"]
    left: str
    right: str

    @property
    def name(self) -> str:
        joint = "per" if self.kind == "ratio" else "minus"
        return plain_name(f"{self.left} {joint} {self.right}")

    def compute(self, table: Table) -> Numbers:
        left, right = feature_matrix([Feature(self.left, "number"), Feature(self.right, "number")], table).T
        with np.errstate(all="ignore"):
            values = left / right if self.kind == "ratio" else left - right
        return Numbers(np.where(np.isfinite(values), values, np.nan))


def with_derived(table: Table, derived: Iterable[Derived]) -> Table:
    computed: dict[str, Column] = {field.name: field.compute(table) for field in derived}
    return Table(table.rows, ChainMap(computed, table.columns)) if computed else table  # type: ignore[arg-type]
