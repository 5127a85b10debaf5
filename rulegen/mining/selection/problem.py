"""What the selector is asked for, and how wary of false hits its search is."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulegen.data.cases import BENIGN
from rulegen.mining.selection.anneal import Goal
from rulegen.mining.selection.binning import choose_bins
from rulegen.mining.selection.blends import blend
from rulegen.mining.selection.preferences import Preferences
from rulegen.mining.selection.sample import Sample
from rulegen.mining.selection.search import Search
from rulegen.mining.selection.tally import Tally
from rulegen.mining.training import TrainingSet

PRICE = 1.0  # a condition must save more errors than this
FALSE_HITS_PER_CONDITION = 0.03  # what a fitted condition is taken to let through that training does not show
BLEND_WEIGHT = 40.0  # of all blends, in budgets
BACKGROUND_WEIGHT = 30.0  # of all background rows, in errors: enough to break ties, as they may hold attacks
MAX_BACKGROUND_ROWS = 4000
FEWEST_MEASURABLE = 3  # false hits; a smaller allowance cannot be told from chance
WORK_PER_CELL, LEAST_WORK, MOST_WORK = 6000, 2e8, 6e9


@dataclass(frozen=True)
class Limits:
    max_fpr: float = 0.001
    max_conditions: int = 50


@dataclass(frozen=True)
class Caution:
    false_cost: float = 1.0  # of a false hit, in misses
    blends: bool = False


class Problem:
    def __init__(self, training: TrainingSet, limits: Limits, preferences: Preferences, seed: int) -> None:
        # Prices are in errors, so the lightest class's cases are made to weigh one.
        class_weights = np.bincount(training.classes, training.weights) / np.maximum(np.bincount(training.classes), 1)
        unit = class_weights[class_weights > 0].min()
        self.training = replace(training, weights=training.weights / unit)
        self.benign_weight = float(class_weights[BENIGN] / unit)
        self.limits, self.preferences, self.seed = limits, preferences, seed % 2**31
        self.tally = Tally(self.training)
        self.binning = choose_bins(training)
        self.tolls = preferences.tolls(self.binning)
        self.rows = Sample(self.binning.apply(training.values), training.classes, self.training.weights, training.cases)
        self.sample = self.rows.merged()

    @property
    def allowance(self) -> float:
        """The weight of benign training cases that may be hit."""
        return np.inf if self.limits.max_fpr >= 1 else self.limits.max_fpr * self.tally.class_totals[BENIGN]

    @property
    def measurable_allowance(self) -> float:
        return max(self.allowance, FEWEST_MEASURABLE * self.benign_weight)

    @property
    def work(self) -> float:
        """For the whole selection, in the search's own steps of about a nanosecond."""
        return float(np.clip(WORK_PER_CELL * self.sample.bins.size, LEAST_WORK, MOST_WORK))

    def goal(self, caution: Caution, max_conditions: int | None = None) -> Goal:
        risk = FALSE_HITS_PER_CONDITION * self.benign_weight * (caution.false_cost - 1) if caution.blends else 0.0
        return Goal(max_conditions or self.limits.max_conditions, PRICE + risk, caution.false_cost)

    def search(self, sample: Sample, caution: Caution, share: float = 1.0) -> Search:
        """`share` is how much of the training set the sample stands for."""
        if caution.blends:
            blends = blend(sample, np.random.default_rng(self.seed))
            sample = sample.avoiding(blends, BLEND_WEIGHT * self.measurable_allowance * share)
        if self._background is not None:
            sample = sample.avoiding(self._background, BACKGROUND_WEIGHT / caution.false_cost)
        return Search(sample, self.binning, self.tolls, self.seed)

    @cached_property
    def _background(self) -> np.ndarray | None:
        values = self.preferences.background
        if values is None:
            return None
        return self.binning.apply(
            values[np.random.default_rng(self.seed).permutation(len(values))[:MAX_BACKGROUND_ROWS]]
        )
