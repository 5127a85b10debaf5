"""The columns that scikit-learn's trees split on, chosen so that every split reads as a test of a rule."""

from dataclasses import dataclass

import numpy as np

from rulegen.core.forest import as_float32
from rulegen.mining.training import TrainingSet

NUMBER = -1
MISSING = -2
MAX_LEVELS = 32  # per code


@dataclass(frozen=True, eq=False)
class TreeColumns:
    """A number is one column. A code is a yes/no column per level, as its order means nothing."""

    feature: np.ndarray
    level: np.ndarray  # NUMBER, MISSING or the level that the column marks

    def encode(self, values: np.ndarray) -> np.ndarray:
        encoded = np.empty((len(values), len(self.feature)), dtype=np.float32, order="F")
        for index, (feature, level) in enumerate(zip(self.feature, self.level, strict=True)):
            column = values[:, feature]
            if level == NUMBER:
                encoded[:, index] = as_float32(column)
            else:
                encoded[:, index] = np.isnan(column) if level == MISSING else column == level
        return encoded


def choose_columns(training: TrainingSet, row_weights: np.ndarray) -> TreeColumns:
    pairs = [
        (index, level)
        for index, feature in enumerate(training.features)
        for level in ([NUMBER] if feature.is_ordered else _marked_levels(training, index, row_weights))
    ]
    return TreeColumns(*np.array(pairs).T)


def _marked_levels(training: TrainingSet, index: int, row_weights: np.ndarray) -> list[int]:
    feature, column = training.features[index], training.values[:, index]
    missing = np.isnan(column)
    if feature.is_yes_no:
        return [0, 1, MISSING] if missing.any() else [1]
    named = len(feature.levels)
    mass = np.bincount(np.where(missing, named, column).astype(np.intp), row_weights, named + 1)[:named]
    common = np.argsort(-mass, kind="stable")[: min(MAX_LEVELS, np.count_nonzero(mass))].tolist()
    return sorted(common) + [MISSING] * bool(missing.any() or not common)
