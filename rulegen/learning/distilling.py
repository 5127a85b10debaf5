"""Labels from a black box, so that the rules learned imitate it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.core.features import Feature
from rulegen.core.schemas import Schema
from rulegen.core.table import Numbers, Table
from rulegen.core.wording import shortened
from rulegen.data.cases import BENIGN, Cases
from rulegen.data.field_names import guess_field
from rulegen.data.labels import find_field
from rulegen.explain.surrogate import black_box_labels
from rulegen.explaining.detector import load_detector
from rulegen.report.document import LearnReport
from rulegen.report.figures import count, percent


class DetectorLabels:
    field = ""

    def __init__(self, detector: Any, inputs: Sequence[str], threshold: float) -> None:
        self.detector, self.inputs, self.threshold = load_detector(detector), list(inputs), threshold
        self.barred: dict[str, str] = {}

    def cases(self, table: Table, times: np.ndarray | None, schema: Schema | None) -> Cases:
        self.inputs = self.inputs or _measured(table, schema)
        names = [find_field(table, name, "--inputs") for name in self.inputs]
        if texts := [name for name in names if not isinstance(table.columns[name], Numbers)]:
            raise BadInput(f"--inputs {texts[0]} holds text, and a detector reads numbers. Encode it in the data.")
        labels = black_box_labels(self.detector, table, [Feature(name, "number") for name in names], self.threshold)
        return Cases(labels.codes.astype(int), tuple(labels.values))

    def check(self, cases: Cases) -> list[str]:
        flagged = np.count_nonzero(cases.classes != BENIGN)
        if flagged in (0, len(cases.classes)):
            raise BadInput(
                f"The detector scores {'every' if flagged else 'no'} event above {self.threshold:g}, so there is "
                "nothing to tell apart. Check --threshold and --inputs."
            )
        return [f"The labels are the detector's, which read {shortened(', '.join(self.inputs), 300)}."]


def with_fidelity(report: LearnReport) -> LearnReport:
    """The rules' figures are against the detector's verdicts, so their accuracy is their fidelity."""
    found = report.overall
    rows = found.tp + found.fp + found.fn + found.tn
    if not rows:
        return report
    fidelity = (found.tp + found.tn) / rows
    note = (
        f"Fidelity: the rules agree with the detector on {percent(fidelity)} of {count(rows)} test rows, and raise "
        f"{percent(found.recall)} of its alerts. No figure here says whether the detector is right."
    )
    return replace(report, fidelity=fidelity, data=replace(report.data, notes=[note, *report.data.notes]))


def _measured(table: Table, schema: Schema | None) -> list[str]:
    """The numeric fields, in the data's order, but for ids, times and labels."""
    roles = {name: ((schema and schema.field(name)) or guess_field(name)).role for name in table.columns}
    names = [name for name, role in roles.items() if role in ("measure", "code", "flag")]
    if numeric := [name for name in names if isinstance(table.columns[name], Numbers)]:
        return numeric
    raise BadInput("The data has no numeric field for the detector to read. Name its fields with --inputs.")
