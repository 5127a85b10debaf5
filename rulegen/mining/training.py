"""The rows that methods learn from."""

from dataclasses import dataclass

import numpy as np

from rulegen.core.features import Feature


@dataclass(frozen=True, eq=False)
class TrainingSet:
    features: tuple[Feature, ...]
    values: np.ndarray  # (rows, features), from `feature_matrix`
    classes: np.ndarray  # 0 for benign, else an index into `class_names`
    class_names: tuple[str, ...]
    weights: np.ndarray  # how many cases the row's case stands for
    cases: np.ndarray  # rows with one id are one case

    @property
    def is_attack(self) -> np.ndarray:
        return self.classes > 0

    def take(self, rows: np.ndarray) -> "TrainingSet":
        values = np.asfortranarray(self.values[rows])
        return TrainingSet(
            self.features, values, self.classes[rows], self.class_names, self.weights[rows], self.cases[rows]
        )
