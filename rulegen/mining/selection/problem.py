"""What the selector is asked for, and how wary of false hits its search is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulegen.core.conditions import Value
from rulegen.core.features import Feature, level_key
from rulegen.core.schemas import FieldInfo, Schema
from rulegen.data.labels.cases import BENIGN
from rulegen.mining.candidates import MAX_TESTS, Levels, Test
from rulegen.mining.selection.anneal import Goal
from rulegen.mining.selection.sample import Binning, Sample, blend, choose_bins, nudge
from rulegen.mining.selection.search import Search
from rulegen.mining.selection.tally import ErrorCounter
from rulegen.mining.training import TrainingSet

# Which of two equally accurate rules is likelier to work on another network.


# In errors. A test on a field that is no context pays a little more than the widest margin earns.
PLAIN_TOLL = 0.35
LOCAL_TOLL = 5.0  # in prices of a condition: one host's TCP window can stand in for several tests of behaviour
DYNAMIC_PORT_TOLL = 12.0
# A field that the forest hardly uses fits by accident. It pays this for each factor of e, up to so many of them.
NEGLECT_TOLL, MOST_NEGLECT = 0.5, 4.0
FIRST_REGISTERED_PORT, FIRST_DYNAMIC_PORT = 1024, 49152
_CONTEXT_ORDER = ("transport", "service", "server_port", "event_code")


@dataclass(frozen=True, eq=False)
class Preferences:
    schema: Schema | None = None
    background: np.ndarray | None = None  # a feature matrix of unlabelled local traffic
    broad: bool = False  # hitting much of an incident is better evidence than hitting one odd row of it
    importances: np.ndarray | None = None  # of each feature to the forest

    def info(self, feature: Feature) -> FieldInfo:
        return (self.schema and self.schema.field(feature.field)) or FieldInfo((feature.name,))

    def _is_dynamic_port(self, feature: Feature, level: Value) -> bool:
        """No service lives there, so the number describes one run of one tool, and behaviour should carry the rule."""
        numbered = self.info(feature).meaning == "server_port" and not isinstance(level, str)
        return numbered and float(level) >= FIRST_DYNAMIC_PORT

    def context_features(self, features: tuple[Feature, ...]) -> list[int]:
        """The broadest first."""
        meanings = [self.info(feature).meaning if feature.kind == "code" else "" for feature in features]
        return [meanings.index(meaning) for meaning in _CONTEXT_ORDER if meaning in meanings]

    def is_everyday_traffic(self, tests: Sequence[Test], features: tuple[Feature, ...]) -> bool:
        """Whether the tests say only where traffic goes, and not to an unusual port."""
        context = self.context_features(features)
        ports = [
            level_key(features[test.feature].levels[level])
            for test in tests
            if isinstance(test, Levels) and self.info(features[test.feature]).meaning == "server_port"
            for level in test.levels
        ]
        unusual = all(isinstance(port, float) and port >= FIRST_REGISTERED_PORT for port in ports)
        return all(test.feature in context for test in tests) and not (ports and unusual)

    def tolls(self, binning: Binning, price: float = 1.0) -> np.ndarray:
        """By histogram slot: a level's toll in its own, and the feature's in that of its missing values."""
        tolls = np.zeros(binning.slots[-1], dtype=np.float32)
        for feature, start, count in zip(binning.features, binning.slots, binning.counts, strict=False):
            info = self.info(feature)
            tolls[start + count] = 0 if info.context else PLAIN_TOLL if info.travels else LOCAL_TOLL * price
            for index, level in enumerate(feature.levels):
                tolls[start + index] = DYNAMIC_PORT_TOLL * self._is_dynamic_port(feature, level)
        if self.importances is not None and self.importances.any():
            typical = np.average(self.importances, weights=self.importances)
            neglect = np.log(typical / (self.importances + 1e-9)).clip(0, MOST_NEGLECT)
            tolls[binning.slots[1:] - 1] += NEGLECT_TOLL * neglect
        return tolls


# The limits, and the problem as a whole.


PRICE = 1.0  # a condition must save more errors than this
PRICE_PER_ATTACK = 1 / 12_000  # or this share of the attacks: finer distinctions are the first that drift undoes
FALSE_HITS_PER_CONDITION = 0.06  # what a fitted condition is taken to let through that training does not show
LEAST_RISK = 2.5  # errors: once false hits are dear, rules for a few odd attacks are the likeliest to cause them
BLEND_WEIGHT = 40.0  # of all blends, in budgets
NUDGE_WEIGHT = 0.035  # of all nudged rows, as a share of the real ones
SPARE_PRICE = 0.4  # of the usual one
BACKGROUND_WEIGHT = 30.0  # of all background rows, in errors: enough to break ties, as they may hold attacks
BREADTH_WEIGHT = 0.9  # of all the rows of a case, in cases
MAX_BACKGROUND_ROWS = 4000
FEWEST_MEASURABLE = 3  # false hits; a smaller allowance cannot be told from chance
WORK_PER_CELL, LEAST_WORK, MOST_WORK = 6000, 2e8, 6e9
MOST_FIELDS = 150  # that earn work: a longer search among more of them only finds more accidents


@dataclass(frozen=True)
class Limits:
    max_fpr: float = 0.001
    max_conditions: int = 50
    max_tests: int = MAX_TESTS  # in one rule
    case_worth: float = 1.0  # in errors; more where cases are few and each is much evidence


@dataclass(frozen=True)
class Penalty:
    false_cost: float = 1.0  # of a false hit, in misses
    blends: bool = False
    nudges: bool = False  # spare conditions are cheap, and go to keeping the verdicts on rows that are a little off


@dataclass(frozen=True, eq=False)
class Problem:
    training: TrainingSet
    limits: Limits
    preferences: Preferences
    seed: int
    binning: Binning
    bins: np.ndarray
    unvaried: ErrorCounter | None = None  # on the real rows alone, where `training` has made-up attacks too

    @classmethod
    def of(cls, training: TrainingSet, limits: Limits, preferences: Preferences, seed: int) -> "Problem":
        # Prices are in errors, so the lightest class's cases set the scale.
        class_weights = np.bincount(training.classes, training.weights) / np.maximum(np.bincount(training.classes), 1)
        scaled = replace(
            training, weights=training.weights * limits.case_worth / class_weights[class_weights > 0].min()
        )
        binning = choose_bins(training)
        return cls(scaled, limits, preferences, seed % 2**31, binning, binning.apply(training.values))

    def varied(self, training: TrainingSet) -> "Problem":
        """With made-up attacks among the rows, whose weights are on this problem's scale."""
        binning = choose_bins(training)
        return replace(
            self, training=training, binning=binning, bins=binning.apply(training.values), unvaried=self.tally
        )

    def guided_by(self, importances: np.ndarray) -> "Problem":
        return replace(self, preferences=replace(self.preferences, importances=importances))

    def part(self, rows: np.ndarray) -> "Problem":
        return replace(self, training=self.training.take(rows), bins=self.bins[rows])

    @cached_property
    def tally(self) -> ErrorCounter:
        return ErrorCounter(self.training)

    @property
    def rows(self) -> Sample:
        return Sample(self.bins, self.training.classes, self.training.weights, self.training.cases)

    @cached_property
    def sample(self) -> Sample:
        return self.rows.merged()

    @cached_property
    def benign_weight(self) -> float:
        return float(self.tally.weights[self.tally.classes == BENIGN].mean())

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
        rows, fields = self.sample.bins.shape
        return float(np.clip(WORK_PER_CELL * rows * min(fields, MOST_FIELDS), LEAST_WORK, MOST_WORK))

    def goal(self, penalty: Penalty, max_conditions: int | None = None) -> Goal:
        extra_cost = penalty.false_cost - 1
        risk = self.benign_weight * max(
            FALSE_HITS_PER_CONDITION * extra_cost * penalty.blends, min(extra_cost, LEAST_RISK)
        )
        price = max(PRICE, PRICE_PER_ATTACK * np.count_nonzero(self.sample.classes))
        price *= SPARE_PRICE if penalty.nudges else 1
        return Goal(max_conditions or self.limits.max_conditions, price + risk, penalty.false_cost)

    def search(self, sample: Sample, penalty: Penalty, share: float = 1.0) -> Search:
        return Search(self.to_fit(sample, penalty, share), self.binning, self.tolls, self.limits.max_tests, self.seed)

    def to_fit(self, sample: Sample, penalty: Penalty, share: float = 1.0) -> Sample:
        """With the made-up and unlabelled rows that guide a search. It gets that `share` of the blends' weight."""
        if self.preferences.broad:
            sample = sample.with_rows_as_cases(BREADTH_WEIGHT)
        if penalty.nudges:
            sample = sample.beside(self._nudged.take(np.isin(self._nudged.classes, sample.classes)))
        if penalty.blends:
            blends = blend(sample, np.random.default_rng(self.seed))
            sample = sample.avoiding(blends, BLEND_WEIGHT * self.measurable_allowance * share)
        if self._background is not None:
            sample = sample.avoiding(self._background, BACKGROUND_WEIGHT / penalty.false_cost)
        return sample

    @cached_property
    def _nudged(self) -> Sample:
        nudged = nudge(self.training, self.binning, self.bins, np.random.default_rng(self.seed))
        return replace(nudged, weights=nudged.weights * NUDGE_WEIGHT * self.tally.class_totals.sum())

    @cached_property
    def tolls(self) -> np.ndarray:
        return self.preferences.tolls(self.binning, self.goal(Penalty()).price)

    @cached_property
    def _background(self) -> np.ndarray | None:
        values = self.preferences.background
        if values is None:
            return None
        return self.binning.apply(
            values[np.random.default_rng(self.seed).permutation(len(values))[:MAX_BACKGROUND_ROWS]]
        )
