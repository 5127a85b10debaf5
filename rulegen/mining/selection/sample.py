"""Binned rows with their classes, weights and cases."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from rulegen.core.features import Feature
from rulegen.core.windows import hashed
from rulegen.data.labels.cases import BENIGN
from rulegen.mining.training import TrainingSet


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
        words = np.ascontiguousarray(np.pad(self.bins, ((0, 0), (0, -self.bins.shape[1] % 8)))).view(np.uint64)
        keys = hashed([np.where(alone, -1, case), self.classes, *words.T], len(case))
        _, first, twin = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.where(alone[first], np.bincount(twin, self.weights), self.weights[first])
        return Sample(self.bins[first], self.classes[first], weights, case[first])

    def beside(self, other: "Sample") -> "Sample":
        return Sample(
            np.vstack([self.bins, other.bins]),
            np.append(self.classes, other.classes),
            np.append(self.weights, other.weights),
            np.append(self.cases, self.cases.max() + 1 + other.cases),
        )

    def avoiding(self, bins: np.ndarray, total_weight: float) -> "Sample":
        """With further rows that a rule should not hit, which share that weight."""
        count = len(bins)
        weights = np.full(count, total_weight / max(count, 1))
        return self.beside(Sample(bins, np.full(count, BENIGN), weights, np.arange(count)))

    def with_rows_as_cases(self, share: float) -> "Sample":
        """The rows of each attack case once more, each alone, and together worth that share of the case."""
        _, case, sizes = np.unique(self.cases, return_inverse=True, return_counts=True)
        rows = np.flatnonzero((self.classes > BENIGN) & (sizes[case] > 1))
        both = self.take(np.append(np.arange(len(case)), rows))
        both.weights[len(case) :] *= share / sizes[case[rows]]
        both.cases[len(case) :] = self.cases.max() + 1 + np.arange(len(rows))
        return both.merged()


# Cuts each feature into at most 255 bins, so that every test on it is a lookup in a small histogram.


MAX_BINS = 255
CLEAN_RUNS = 12


@dataclass(frozen=True, eq=False)
class Binning:
    """Bin b of a number holds the values in (cuts[b - 1], cuts[b]]. A code's bins are its levels, then "other"."""

    features: tuple[Feature, ...]
    cuts: tuple[np.ndarray, ...]  # empty for a code
    counts: np.ndarray  # bins per feature; the bin with that number holds missing values

    @property
    def slots(self) -> np.ndarray:
        """Where each feature starts in a histogram of all bins, and where the last one ends."""
        return np.append(0, np.cumsum(self.counts + 1))

    def apply(self, values: np.ndarray) -> np.ndarray:
        bins = np.empty(values.shape, dtype=np.uint8, order="F")
        for index, feature in enumerate(self.features):
            column = values[:, index]
            binned = np.searchsorted(self.cuts[index], column) if feature.is_ordered else column
            bins[:, index] = np.where(np.isnan(column), self.counts[index], binned)
        return np.ascontiguousarray(bins)


def choose_bins(training: TrainingSet) -> Binning:
    shares = _row_shares(training.classes)
    cuts = tuple(
        _cuts(training.values[:, index], shares, training.is_attack) if feature.is_ordered else np.empty(0)
        for index, feature in enumerate(training.features)
    )
    counts = [len(own) + len(feature.levels) + 1 for own, feature in zip(cuts, training.features, strict=True)]
    return Binning(training.features, cuts, np.array(counts))


def _row_shares(classes: np.ndarray) -> np.ndarray:
    """Half of the resolution goes to benign rows; among attacks, rare classes get more than their share."""
    sizes = np.bincount(classes).astype(float)
    class_shares = np.sqrt(sizes)
    class_shares[0] = class_shares[1:].sum()
    return (class_shares / np.maximum(sizes, 1))[classes]


def _cuts(column: np.ndarray, shares: np.ndarray, is_attack: np.ndarray) -> np.ndarray:
    """Like quantiles, but frequent values get bins of their own first: protocols and tools leave exact sizes."""
    present = ~np.isnan(column)
    distinct, position = np.unique(column[present], return_inverse=True)
    if len(distinct) <= MAX_BINS:
        return distinct[:-1]
    mass = np.bincount(position, shares[present]) ** 1.5
    pull = np.maximum(mass[:-1], mass[1:])
    pull[_clean_edges(position, shares[present], is_attack[present])] = pull.sum()
    # Find the pull that earns one cut, given that no gap can take more than one.
    ranked = np.sort(pull)[::-1]
    steps = np.cumsum(ranked[::-1])[::-1][: MAX_BINS - 1] / np.arange(MAX_BINS - 1, 0, -1)
    step = steps[np.argmax(ranked[: MAX_BINS - 1] <= steps)]
    filled = np.floor(np.cumsum(np.minimum(pull / step, 1.0)) + 0.5)
    return distinct[:-1][np.diff(filled, prepend=0) > 0][: MAX_BINS - 1]


def _clean_edges(position: np.ndarray, shares: np.ndarray, is_attack: np.ndarray) -> np.ndarray:
    """The gaps on both sides of the heaviest runs of values that only attacks have, or only benign rows."""
    side = np.sign(np.bincount(position, is_attack)) - np.sign(np.bincount(position, ~is_attack))
    starts = np.flatnonzero(np.diff(side, prepend=2))
    heaviest = np.argsort(-np.add.reduceat(np.bincount(position, shares) * np.abs(side), starts))[:CLEAN_RUNS]
    edges = np.append(starts[heaviest], np.append(starts, len(side))[heaviest + 1]) - 1
    return edges[(edges >= 0) & (edges < len(side) - 1)]


# Made-up rows: blends, which are benign rows that lean towards the attacks, and nudged copies of real ones.
#
# A rule can have no false hit in training and still claim empty space, where tomorrow's unusual benign flow will land.
# Blends fill that space, so that hitting it has a price and the search tightens rules around their attacks.


MAX_BLENDS = 24_000
BLENDS_PER_FIELD = 1000  # the more fields, the more ways for a rule to slip between the blends
ATTACK_SHARE = 0.3  # of a blend's fields
FEWEST_GROUPS, MOST_GROUPS = 3, 10  # of one field's values
GROUPS_IN_ALL = 1500  # every pair of groups is counted, so a wide table gets coarser ones
NUDGES = 8000
NUDGE = 0.5  # a third of a row's numbers change by this many factors of e, or more
NUDGED_BENIGN = 0.45  # to each attack


def blend(sample: Sample, random: np.random.Generator) -> np.ndarray:
    """Benign rows with some fields taken from an attack."""
    count = min(MAX_BLENDS, BLENDS_PER_FIELD * sample.bins.shape[1], 1000 + 2 * len(sample.classes))
    attacks = np.flatnonzero(sample.classes > BENIGN)
    # A rule for a rare class is as likely to misfire as one for a common class.
    chances = np.bincount(sample.classes)[sample.classes[attacks]] ** -0.5
    attack = sample.bins[random.choice(attacks, count, p=chances / chances.sum())]
    benign = sample.bins[random.choice(np.flatnonzero(sample.classes == BENIGN), count)]
    draws = _linked_draws(count, np.vstack([benign[:500], attack[:500]]), random)
    blends = np.where(draws < NormalDist().inv_cdf(ATTACK_SHARE), attack, benign)
    return blends[(blends != attack).any(axis=1)]


def nudge(training: TrainingSet, binning: Binning, bins: np.ndarray, random: np.random.Generator) -> Sample:
    """Rows of all classes with some of their numbers a little off, as they are when traffic drifts. They weigh 1."""
    count, classes = min(NUDGES, len(bins)), training.classes
    shares = np.sqrt(np.bincount(classes))
    shares[BENIGN] = NUDGED_BENIGN * shares[1:].sum()
    chances = shares[classes] / np.bincount(classes)[classes]
    rows = random.choice(len(classes), count, p=chances / chances.sum())
    draws = _linked_draws(count, bins[rows[:1000]], random)
    is_moved = (np.abs(draws) > 1) & [feature.kind == "number" for feature in training.features]
    values = training.values[rows] * np.exp(NUDGE * draws * is_moved)
    return Sample(binning.apply(values), classes[rows], np.full(count, 1 / count), np.arange(count))


def _linked_draws(count: int, bins: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Normal, by row and field. Fields that say the same move together, or testing one fact twice would look safe."""
    strengths, directions = np.linalg.eigh(_likeness(bins))
    mixing = directions * np.sqrt(strengths.clip(0))
    mixing = mixing @ directions.T  # the symmetric root is the same whatever signs the solver chose
    return random.standard_normal((count, bins.shape[1])) @ (mixing / np.linalg.norm(mixing, axis=0))


def _likeness(bins: np.ndarray) -> np.ndarray:
    """For each pair of fields, from 0 to 1: their correlation, sharpened, or the information that they share."""
    centred = bins - bins.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    likeness = np.maximum((centred.T @ centred) ** 4, _shared_information(bins))
    np.fill_diagonal(likeness, 1.0)
    return likeness


def _shared_information(bins: np.ndarray) -> np.ndarray:
    """Mutual information of coarse groups, as a share of what the poorer field holds."""
    indicators, groups = [], int(np.clip(GROUPS_IN_ALL // bins.shape[1], FEWEST_GROUPS, MOST_GROUPS))
    for column in bins.T:
        group = np.searchsorted(np.sort(column), column) * groups // len(column)
        indicators.append(group == np.unique(group)[:, None])
    starts = np.cumsum([0, *map(len, indicators[:-1])])
    members = np.vstack(indicators).astype(np.float32)
    joint = members @ members.T / len(bins)
    terms = -joint * np.log(np.maximum(joint, 1e-9))
    entropy = np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1)
    own = np.diag(entropy)
    # A field that is nearly constant would seem to share all it has with anything.
    return (own + own[:, None] - entropy) / np.maximum(np.minimum(own, own[:, None]), 0.5)
