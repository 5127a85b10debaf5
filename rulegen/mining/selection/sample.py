"""Binned rows with their classes, weights and cases."""

from dataclasses import dataclass

import numpy as np

from rulegen.data.cases import BENIGN


@dataclass(frozen=True, eq=False)
class Sample:
    bins: np.ndarray
    classes: np.ndarray
    weights: np.ndarray  # of the row's case
    cases: np.ndarray

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.bins[rows], self.classes[rows], self.weights[rows], self.cases[rows])

    def merged(self) -> "Sample":
        """One-row cases that no test can tell apart become one heavier row."""
        _, case, rows_in_case = np.unique(self.cases, return_inverse=True, return_counts=True)
        alone = rows_in_case[case] == 1
        owner = np.column_stack([np.where(alone, -1, case), self.classes]).astype(np.int32)
        keys = np.ascontiguousarray(np.hstack([self.bins, owner.view(np.uint8)]))
        _, first, twin = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True)
        weights = np.where(alone[first], np.bincount(twin, self.weights), self.weights[first])
        return Sample(self.bins[first], self.classes[first], weights, case[first])

    def avoiding(self, bins: np.ndarray, total_weight: float) -> "Sample":
        """With further rows that a rule should not hit, which share that weight."""
        count = len(bins)
        return Sample(
            np.vstack([self.bins, bins]),
            np.append(self.classes, np.full(count, BENIGN)),
            np.append(self.weights, np.full(count, total_weight / max(count, 1))),
            np.append(self.cases, self.cases.max() + 1 + np.arange(count)),
        )

    def with_rows_as_cases(self, share: float) -> "Sample":
        """The rows of each attack case once more, each alone, and together worth that share of the case."""
        _, case, sizes = np.unique(self.cases, return_inverse=True, return_counts=True)
        rows = np.flatnonzero((self.classes > BENIGN) & (sizes[case] > 1))
        both = self.take(np.append(np.arange(len(case)), rows))
        both.weights[len(case) :] *= share / sizes[case[rows]]
        both.cases[len(case) :] = self.cases.max() + 1 + np.arange(len(rows))
        return both.merged()
