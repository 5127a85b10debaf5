"""A computed field whose inputs come from another schema, in other units."""

from dataclasses import dataclass
from decimal import Decimal

from rulegen.core.derived import Derived
from rulegen.core.features import Feature, feature_matrix
from rulegen.core.table import Numbers, Table


@dataclass(frozen=True)
class Rescaled(Derived):
    """Each input is divided by its scale first, so the field keeps its name and its thresholds."""

    original_name: str
    scales: tuple[Decimal, Decimal] = (Decimal(1), Decimal(1))

    @property
    def name(self) -> str:
        return self.original_name

    def compute(self, table: Table) -> Numbers:
        numbers = feature_matrix([Feature(self.left, "number"), Feature(self.right, "number")], table)
        left, right = (Numbers(values / float(scale)) for values, scale in zip(numbers.T, self.scales, strict=True))
        return Derived(self.kind, "left", "right").compute(Table(table.rows, {"left": left, "right": right}))
