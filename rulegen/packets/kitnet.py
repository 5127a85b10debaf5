"""KitNET (Mirsky et al., Kitsune): a small autoencoder for each cluster of features, and one more over their errors.

It departs from the original in two ways. Inputs are on a log scale, as rates and variances span many orders of
magnitude. And it learns from shuffled batches, so the last packets seen count no more than the first.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

MOST_INPUTS = 10
_HIDDEN_SHARE = 0.75
_STEPS, _BATCH, _STEP_SIZE = 800, 128, 0.03
_CHUNK_ROWS = 2048  # stays in the processor's cache
# A column that barely moved in training would make any change look enormous.
_NARROWEST_INPUT, _NARROWEST_ERROR = 2.0, 0.1


@dataclass(frozen=True, eq=False)
class Autoencoders:
    """Side by side in one matrix, whose weights between different clusters are zero. Decoding uses its transpose."""

    cluster: np.ndarray  # per input
    low: np.ndarray  # per input, the value that is scaled to 0
    span: np.ndarray
    weights: np.ndarray  # (inputs, hidden units)
    hidden_bias: np.ndarray
    output_bias: np.ndarray

    def errors(self, rows: np.ndarray) -> np.ndarray:
        """(rows, clusters): the root mean square error of each autoencoder."""
        scaled = (rows - self.low) / self.span
        missed = self.rebuild(scaled)[1] - scaled
        members = np.eye(self.cluster.max() + 1, dtype=np.float32)[self.cluster]
        return np.sqrt(missed**2 @ (members / members.sum(axis=0)))

    def rebuild(self, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = _sigmoid(scaled @ self.weights + self.hidden_bias)
        return hidden, _sigmoid(hidden @ self.weights.T + self.output_bias)


@dataclass(frozen=True, eq=False)
class KitNet:
    ceiling: np.ndarray  # per feature; a higher value counts as this one
    ensemble: Autoencoders
    output: Autoencoders

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The anomaly score of each of (rows, features)."""
        scores = np.empty(len(rows))
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            scores[chunk] = self.output.errors(self.ensemble.errors(_log_scale(rows[chunk], self.ceiling)))[:, 0]
        return scores


def train_kitnet(benign: np.ndarray, seed: int = 0, ceiling: np.ndarray | float = np.inf) -> KitNet:
    ceiling = np.full(benign.shape[1], ceiling, np.float32)
    random, rows = np.random.default_rng(seed), _log_scale(benign, ceiling)
    ensemble = _train(rows, cluster_features(rows), _NARROWEST_INPUT, random)
    errors = ensemble.errors(rows)
    return KitNet(ceiling, ensemble, _train(errors, np.zeros(errors.shape[1], int), _NARROWEST_ERROR, random))


def cluster_features(rows: np.ndarray) -> np.ndarray:
    """Each column's cluster. The most correlated clusters merge first, for as long as they fit one autoencoder."""
    centred = rows - rows.mean(axis=0, dtype=float)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    likeness, cluster = np.abs(centred.T @ centred), np.arange(rows.shape[1])
    while True:
        members = np.eye(cluster.max() + 1)[cluster]
        sizes = members.sum(axis=0)
        means = members.T @ likeness @ members / np.outer(sizes, sizes)
        means[(sizes[:, None] + sizes > MOST_INPUTS) | np.tri(len(sizes), dtype=bool)] = -1
        if means.max() < 0:
            return cluster
        kept, merged = np.unravel_index(means.round(9).argmax(), means.shape)
        cluster = np.where(cluster == merged, kept, cluster - (cluster > merged))


def _train(rows: np.ndarray, cluster: np.ndarray, narrowest: float, random: np.random.Generator) -> Autoencoders:
    """Adam on the cross-entropy, whose gradient is the one that the original follows."""
    low, span = rows.min(axis=0), np.maximum(np.ptp(rows, axis=0), narrowest)
    units = np.concatenate([np.full(ceil(size * _HIDDEN_SHARE), one) for one, size in enumerate(np.bincount(cluster))])
    linked = (cluster[:, None] == units).astype(np.float32)
    weights = linked * random.uniform(-0.5, 0.5, linked.shape).astype(np.float32)
    learned = [weights, np.zeros(len(units), np.float32), np.zeros(len(cluster), np.float32)]
    found = Autoencoders(cluster, low, span, *learned)
    means, squares = ([np.zeros_like(one) for one in learned] for _ in range(2))
    for step in range(1, _STEPS + 1):
        scaled = (rows[random.integers(len(rows), size=_BATCH)] - low) / span
        hidden, rebuilt = found.rebuild(scaled)
        missed = rebuilt - scaled
        blame = missed @ weights * hidden * (1 - hidden)
        slopes = (scaled.T @ blame + missed.T @ hidden) * linked, blame.sum(axis=0), missed.sum(axis=0)
        size = _STEP_SIZE * min(1, 4 * (1 - step / _STEPS)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for values, slope, mean, square in zip(learned, slopes, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            values -= size * mean / (np.sqrt(square) + 1e-6)
    return found


def _log_scale(rows: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    rows = np.minimum(rows, ceiling, dtype=np.float32)
    return np.copysign(np.log1p(np.abs(rows)), rows)


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)
