"""What every method is given, and the work that they share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulegen.data.transactions import Transactions
from rulegen.mining.evidence import Evidence
from rulegen.mining.forest import TrainedForest
from rulegen.mining.itemsets.class_items import ClassItems, of_training, of_transactions
from rulegen.mining.split_reader import SplitReader
from rulegen.mining.training import TrainingSet
from rulegen.mining.tree_shap import tree_shap

_EXPLAINED_BENIGN_ROWS = 64
_EXPLAINED_ATTACK_ROWS = 320  # over all classes
_EXPLAINED_PER_CLASS = (16, 128)


@dataclass(frozen=True, eq=False)
class Attributions:
    """TreeSHAP values. Each row's values add up to its score less the forest's mean score."""

    rows: np.ndarray  # of the training set: a sample of each class, benign included
    values: np.ndarray  # (rows, features)


@dataclass(frozen=True, eq=False)
class MethodInput:
    training: TrainingSet
    forest: TrainedForest
    seed: int
    # All training transactions, where `training` is a sample of them. Their items are its features, in order.
    transactions: Transactions | None = None

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.training, self.seed % 2**32)

    @cached_property
    def class_items(self) -> list[ClassItems]:
        if self.transactions is None:
            return of_training(self.training, self.evidence)
        return of_transactions(self.transactions)

    @cached_property
    def splits(self) -> SplitReader:
        return SplitReader(self.forest)

    @cached_property
    def attributions(self) -> Attributions:
        sampled = self.evidence.rows
        per_class = self.evidence.per_class(_EXPLAINED_ATTACK_ROWS, *_EXPLAINED_PER_CLASS)
        rows = np.concatenate([sampled[label][: per_class if label else _EXPLAINED_BENIGN_ROWS] for label in sampled])
        return Attributions(rows, tree_shap(self.forest, self.training.values[rows]))

    def random(self, attack: int) -> np.random.Generator:
        """A fresh generator, so that results do not depend on the order that methods and classes run in."""
        return np.random.default_rng([self.seed % 2**32, attack])
