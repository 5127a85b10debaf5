"""Made-up benign rows that lean towards the attacks.

A rule can have no false hit in training and still claim empty space, where tomorrow's unusual benign flow will land.
Blends fill that space, so that hitting it has a price and the search tightens rules around their attacks.
"""

from statistics import NormalDist

import numpy as np

from rulegen.data.cases import BENIGN
from rulegen.mining.selection.sample import Sample

MAX_BLENDS = 12_000
ATTACK_SHARE = 0.3  # of a blend's fields


def blend(sample: Sample, random: np.random.Generator) -> np.ndarray:
    """Benign rows with some fields taken from an attack."""
    count = min(MAX_BLENDS, 1000 + 2 * len(sample.classes))
    attacks = np.flatnonzero(sample.classes > BENIGN)
    # A rule for a rare class is as likely to misfire as one for a common class.
    chances = np.bincount(sample.classes)[sample.classes[attacks]] ** -0.5
    attack = sample.bins[random.choice(attacks, count, p=chances / chances.sum())]
    benign = sample.bins[random.choice(np.flatnonzero(sample.classes == BENIGN), count)]
    draws = _correlated_draws(np.vstack([benign[:1000], attack[:1000]]).astype(float), count, random)
    blends = np.where(draws < NormalDist().inv_cdf(ATTACK_SHARE), attack, benign)
    return blends[(blends != attack).any(axis=1)]


def _correlated_draws(rows: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Fields that say the same thing swap together, or a rule could look tight by testing one fact twice."""
    centred = rows - rows.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    likeness = 0.999 * (centred.T @ centred) ** 4
    np.fill_diagonal(likeness, 1.0)
    return random.standard_normal((count, len(likeness))) @ np.linalg.cholesky(likeness).T
