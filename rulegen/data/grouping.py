"""The labelled rows, case by case."""

from dataclasses import dataclass

import numpy as np

from rulegen.data.cases import UNLABELLED, Cases


@dataclass(frozen=True, eq=False)
class CaseRows:
    """Case i is `rows[starts[i]:starts[i] + sizes[i]]`."""

    rows: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    classes: np.ndarray

    def reduce(self, combine: np.ufunc, per_row: np.ndarray) -> np.ndarray:
        return combine.reduceat(per_row[self.rows], self.starts)

    def rows_of(self, chosen: np.ndarray) -> np.ndarray:
        """The sorted rows of the cases that a mask marks."""
        return np.sort(self.rows[np.repeat(chosen, self.sizes)])


def group_cases(cases: Cases) -> CaseRows:
    rows = np.flatnonzero(cases.classes != UNLABELLED)
    starts = np.arange(len(rows))
    if cases.ids is not None:
        rows = rows[np.argsort(cases.ids[rows], kind="stable")]
        starts = np.unique(cases.ids[rows], return_index=True)[1]
    return CaseRows(rows, starts, np.diff(starts, append=len(rows)), cases.classes[rows[starts]].astype(np.int64))
