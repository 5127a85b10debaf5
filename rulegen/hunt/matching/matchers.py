"""The matchers that a hunt can use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rulegen.hunt.matching.pair import Alignment, Pair
from rulegen.hunt.matching.poirot import match_by_influence
from rulegen.hunt.matching.sgmnet import match_by_network
from rulegen.hunt.matching.weights import SHIPPED, load_weights


@dataclass(frozen=True)
class Matcher:
    name: str
    threshold: float  # a score at or above it is a match
    match: Callable[[Pair], Alignment]
    similarity: Callable[[Sequence[str], Sequence[str]], np.ndarray]  # query names, graph names -> matrix in 0..1


def load_matcher(name: str | Path = "sgmnet") -> Matcher:
    """`sgmnet` with the weights that come with the package, `poirot`, or the path of a weights file."""
    weights = load_weights(SHIPPED if name in ("sgmnet", "poirot") else Path(name))
    if name == "poirot":
        match = partial(match_by_influence, settings=weights.poirot)
        return Matcher("poirot", weights.poirot_threshold, match, weights.words.similarity)
    match = partial(match_by_network, parameters=weights.parameters)
    return Matcher("sgmnet", weights.threshold, match, weights.words.similarity)
