"""Cuts each feature into at most 255 bins, so that every test on it is a lookup in a small histogram."""

from dataclasses import dataclass

import numpy as np

from rulegen.core.features import Feature
from rulegen.mining.training import TrainingSet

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
