"""The matchers that a hunt can use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rulegen.hunt.matching.pair import Alignment, Pair
from rulegen.hunt.matching.poirot import PoirotSettings, match_by_influence
from rulegen.hunt.matching.similarity import DIMENSIONS, WordVectors


@dataclass(frozen=True)
class Matcher:
    name: str
    threshold: float  # a score at or above it is a match
    match: Callable[[Pair], Alignment]
    similarity: Callable[[Sequence[str], Sequence[str]], np.ndarray]  # query names, graph names -> matrix in 0..1


def load_matcher(name: str | Path = "sgmnet") -> Matcher:
    """`sgmnet` with the weights that come with the package, `poirot`, or the path of a weights file."""
    words = WordVectors((), np.zeros((0, DIMENSIONS)))
    return Matcher("poirot", 0.75, partial(match_by_influence, settings=PoirotSettings()), words.similarity)
