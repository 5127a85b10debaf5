"""Training rows and test rows, and how the learner sees them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulegen.core.derived import Derived
from rulegen.core.features import Feature
from rulegen.core.schemas import Schema
from rulegen.data.cases import Cases
from rulegen.data.guard import FieldChoice
from rulegen.data.read import Events
from rulegen.data.split import stratified_sample
from rulegen.data.transactions import Transactions
from rulegen.learning.parts import Part
from rulegen.learning.views import View
from rulegen.mining.training import TrainingSet

MAX_ROWS = 300_000
MAX_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class Dataset:
    events: Events
    schema: Schema | None
    fields: FieldChoice
    derived: tuple[Derived, ...]
    view: View
    train: Part  # the rows that are learned from, in time order, with weights that restore any left out
    training_rows: int  # before sampling
    test: Part
    split: str
    unlabelled_rows: int
    background: Part | None
    notes: list[str]
    transactions: Transactions | None = None  # of all training windows, where they are sets of items

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.view.features

    @cached_property
    def training(self) -> TrainingSet:
        cases, rows = self.train.cases, self.train.rows
        weights = np.ones(rows) if cases.weights is None else cases.weights
        ids = np.arange(rows) if cases.ids is None else cases.ids
        return TrainingSet(self.features, self.view.values(self.train), cases.classes, cases.names, weights, ids)

    @cached_property
    def probe(self) -> "Probe":
        rows, cases = sample_rows(self.test.cases, len(self.features), seed=0)
        return Probe(rows, cases, self.view.values(self.test.take(rows)))


@dataclass(frozen=True, eq=False)
class Probe:
    """The test rows as the learner sees them, or a weighted sample of very many. The pack is measured on all."""

    rows: np.ndarray
    cases: Cases
    values: np.ndarray


def sample_rows(cases: Cases, width: int, seed: int) -> tuple[np.ndarray, Cases]:
    """All rows, or as many as fit in a feature matrix, with weights that restore the rest."""
    limit = min(MAX_ROWS, MAX_CELLS // max(width, 1))
    if len(cases.classes) <= limit:
        return np.arange(len(cases.classes)), cases
    rows, weights = stratified_sample(cases, limit, seed)
    return rows, replace(cases.take(rows), weights=weights)
