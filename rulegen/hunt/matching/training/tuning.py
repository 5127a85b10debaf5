"""Thresholds, and the baseline's settings, chosen by one rule on the same pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from rulegen.hunt.matching.links import paths_of
from rulegen.hunt.matching.poirot import PoirotSettings, grow, influence_score
from rulegen.hunt.matching.training.sampling import Sample

_DECAYS = (0.8, 0.9, 0.97, 1.0)
_NAME_SHARES = (0.3, 0.4, 0.5, 0.6, 0.7)
_SHARPNESSES = (2.0, 8.0, 32.0)


@dataclass(frozen=True)
class Errors:
    positives: int
    negatives: int
    missed: int
    false_alarms: int

    @classmethod
    def of(cls, matched: np.ndarray, positive: np.ndarray) -> "Errors":
        return cls(*(int(part.sum()) for part in (positive, ~positive, positive & ~matched, matched & ~positive)))

    @property
    def total(self) -> int:
        return self.missed + self.false_alarms


def best_threshold(scores: np.ndarray, positive: np.ndarray, false_alarm_cost: int = 1) -> float:
    """The middle of the widest gap between scores among those that give the fewest errors."""
    levels = np.unique(np.concatenate([scores, [0.0, 1.0]]))
    cuts = (levels[1:] + levels[:-1]) / 2
    missed, cleared = (np.searchsorted(np.sort(scores[part]), cuts) for part in (positive, ~positive))
    errors = missed - false_alarm_cost * cleared
    return float(cuts[np.argmax(np.where(errors == errors.min(), np.diff(levels), -1))])


def tune_poirot(samples: Sequence[Sample]) -> tuple[PoirotSettings, float]:
    """The scoring is searched on alignments that are grown once, and the threshold on those of the best settings."""
    positive = np.array([sample.positive for sample in samples])

    def grown(settings: PoirotSettings) -> list[tuple]:
        alignments = ((sample, grow(sample.pair, sample.links, settings)) for sample in samples)
        return [(one.pair, nodes, paths_of(one.pair, one.links, nodes)) for one, nodes in alignments]

    def tried(settings: PoirotSettings, alignments: list[tuple]) -> tuple[int, float]:
        scores = np.array([influence_score(pair, nodes, paths, settings) for pair, nodes, paths in alignments])
        threshold = best_threshold(scores, positive)
        return Errors.of(scores >= threshold, positive).total, threshold

    first = grown(PoirotSettings())
    grid = (PoirotSettings(*values) for values in product(_DECAYS, _NAME_SHARES, _SHARPNESSES))
    best = min(grid, key=lambda settings: tried(settings, first)[0])
    return best, tried(best, grown(best))[1]
