"""A computed field whose inputs come from another schema, in other units."""

from dataclasses import dataclass
from decimal import Decimal

from rulegen.core.derived import Derived
from rulegen.core.table import Column, Numbers, Table


@dataclass(frozen=True)
class Rescaled(Derived):
    """Each input is divided by its scale first, so the field keeps its name and its thresholds."""

    original_name: str
    scales: tuple[Decimal, Decimal] = (Decimal(1), Decimal(1))

    @property
    def name(self) -> str:
        return self.original_name

    def compute(self, table: Table) -> Numbers:
        inputs: dict[str, Column] = {}
        for side, field, scale in zip(("left", "right"), (self.left, self.right), self.scales, strict=True):
            if isinstance(column := table.get(field), Numbers):
                inputs[side] = Numbers(column.values / float(scale))
        return Derived(self.kind, "left", "right").compute(Table(table.rows, inputs))
