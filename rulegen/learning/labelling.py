"""Where labels come from: a field, or a list of incidents."""

from dataclasses import replace

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.core.schemas import Schema
from rulegen.core.table import Table
from rulegen.data.cases import BENIGN, UNLABELLED, Cases
from rulegen.data.incidents import read_incidents
from rulegen.data.labels import Labeller, require_both_classes
from rulegen.data.read import Data, ReadOptions
from rulegen.learning.distilling import DetectorLabels
from rulegen.learning.settings import Settings


class FieldLabels:
    def __init__(self, settings: Settings) -> None:
        self.field = settings.label or ""
        self.labeller = Labeller(self.field, settings.benign, settings.weight)
        self.barred = {settings.weight: "the weight"} if settings.weight else {}

    def cases(self, table: Table, times: np.ndarray | None, schema: Schema | None) -> Cases:
        cases = self.labeller.cases(table)
        if cases.weights is None:
            return cases
        return replace(cases, classes=np.where(cases.weights > 0, cases.classes, UNLABELLED))

    def check(self, cases: Cases) -> list[str]:
        """Refuses labels that nothing can be learned from, and returns notes on the rest."""
        require_both_classes(cases, self.field)
        return self.labeller.notes


class IncidentLabels:
    field = ""

    def __init__(self, source: Data, settings: Settings, options: ReadOptions) -> None:
        self.incidents = read_incidents(source, options)
        self.by = settings.by
        self.barred: dict[str, str] = {}

    def cases(self, table: Table, times: np.ndarray | None, schema: Schema | None) -> Cases:
        fields = self.incidents.entity_fields(table, schema, self.by)
        self.barred |= dict.fromkeys(fields, "it made the labels")
        return self.incidents.cases(table, times, fields)

    def check(self, cases: Cases) -> list[str]:
        assert cases.ids is not None
        notes = self.incidents.unmatched(cases.ids)
        if not (cases.classes == BENIGN).any():
            raise BadInput("Every event belongs to an incident, so none is benign. Add events from quiet times.")
        return notes


Labels = FieldLabels | IncidentLabels | DetectorLabels
