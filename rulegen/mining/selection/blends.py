"""Made-up benign rows that lean towards the attacks.

A rule can have no false hit in training and still claim empty space, where tomorrow's unusual benign flow will land.
Blends fill that space, so that hitting it has a price and the search tightens rules around their attacks.
"""

from statistics import NormalDist

import numpy as np

from rulegen.data.cases import BENIGN
from rulegen.mining.selection.sample import Sample

MAX_BLENDS = 24_000
BLENDS_PER_FIELD = 1000  # the more fields, the more ways for a rule to slip between the blends
ATTACK_SHARE = 0.3  # of a blend's fields
GROUPS = 10


def blend(sample: Sample, random: np.random.Generator) -> np.ndarray:
    """Benign rows with some fields taken from an attack."""
    count = min(MAX_BLENDS, BLENDS_PER_FIELD * sample.bins.shape[1], 1000 + 2 * len(sample.classes))
    attacks = np.flatnonzero(sample.classes > BENIGN)
    # A rule for a rare class is as likely to misfire as one for a common class.
    chances = np.bincount(sample.classes)[sample.classes[attacks]] ** -0.5
    attack = sample.bins[random.choice(attacks, count, p=chances / chances.sum())]
    benign = sample.bins[random.choice(np.flatnonzero(sample.classes == BENIGN), count)]
    # Fields that say the same thing swap together, or a rule could look tight by testing one fact twice.
    strengths, directions = np.linalg.eigh(_likeness(np.vstack([benign[:500], attack[:500]])))
    mixing = directions * np.sqrt(strengths.clip(0))
    mixing = mixing @ directions.T  # the symmetric root is the same whatever signs the solver chose
    draws = random.standard_normal(attack.shape) @ (mixing / np.linalg.norm(mixing, axis=0))
    blends = np.where(draws < NormalDist().inv_cdf(ATTACK_SHARE), attack, benign)
    return blends[(blends != attack).any(axis=1)]


def _likeness(bins: np.ndarray) -> np.ndarray:
    """For each pair of fields, from 0 to 1: their correlation, sharpened, or the information that they share."""
    centred = bins - bins.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    likeness = np.maximum((centred.T @ centred) ** 4, _shared_information(bins))
    np.fill_diagonal(likeness, 1.0)
    return likeness


def _shared_information(bins: np.ndarray) -> np.ndarray:
    """Mutual information of coarse groups, as a share of what the poorer field holds."""
    indicators = []
    for column in bins.T:
        group = np.searchsorted(np.sort(column), column) * GROUPS // len(column)
        indicators.append(group == np.unique(group)[:, None])
    starts = np.cumsum([0, *map(len, indicators[:-1])])
    members = np.vstack(indicators).astype(np.float32)
    joint = members @ members.T / len(bins)
    terms = -joint * np.log(np.maximum(joint, 1e-9))
    entropy = np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1)
    own = np.diag(entropy)
    # A field that is nearly constant would seem to share all it has with anything.
    return (own + own[:, None] - entropy) / np.maximum(np.minimum(own, own[:, None]), 0.5)
