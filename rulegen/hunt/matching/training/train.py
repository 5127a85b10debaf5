"""Training from end to end."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rulegen.core.progress import Progress, silent
from rulegen.data.options import ReadOptions
from rulegen.data.read import Data
from rulegen.data.sources import files_in
from rulegen.hunt.graph.build import build_graph
from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.matching.coverage import Coverage, coverage_of
from rulegen.hunt.matching.links import paths_of
from rulegen.hunt.matching.network import Parameters
from rulegen.hunt.matching.poirot import match_by_influence
from rulegen.hunt.matching.sgmnet import alignments, match_by_network
from rulegen.hunt.matching.training.descent import fit_network, fit_verdict, gaussian
from rulegen.hunt.matching.training.sampling import Change, Sample, Sampler
from rulegen.hunt.matching.training.tuning import Errors, best_threshold, tune_poirot
from rulegen.hunt.matching.training.word2vec import learn_words
from rulegen.hunt.matching.weights import SHAPES, Weights

PAIRS = 8000
_PAIRS_PER_STEP = 4
_TUNING_SHARE = 4  # one capture in this many is kept for the thresholds


@dataclass(frozen=True, eq=False)
class Training:
    weights: Weights
    sgmnet: Errors  # on the pairs that chose the thresholds
    poirot: Errors
    tuned_apart: bool  # whether those pairs came from captures that the network never saw


def train_hunt(
    data: Data, *, pairs: int = PAIRS, seed: int = 0, options: ReadOptions | None = None, progress: Progress = silent
) -> Training:
    """Each of `data`, and each file in a folder, is one capture. The logs need no labels and no attack."""
    captures: list = []
    for one in data if isinstance(data, Sequence) and not isinstance(data, str) else [data]:
        captures += files_in(Path(one)) if isinstance(one, str | os.PathLike) and os.path.isdir(one) else [one]
    graphs = []
    for number, capture in enumerate(captures):
        progress("Reading", number / len(captures))
        graphs.append(build_graph(capture, options))
    return train_on_graphs(graphs, pairs=pairs, seed=seed, progress=progress)


def train_on_graphs(
    graphs: Sequence[ProvenanceGraph], *, pairs: int = PAIRS, seed: int = 0, progress: Progress = silent
) -> Training:
    """`pairs` train the network, and half as many choose the thresholds."""
    apart = len(graphs) >= 2 * _TUNING_SHARE
    tuning = graphs[_TUNING_SHARE - 1 :: _TUNING_SHARE] if apart else graphs
    training = [graph for graph in graphs if graph not in tuning] if apart else graphs
    progress("Learning words", None)
    words = learn_words(training, seed)

    sampler = Sampler(training, words, seed)
    changes = (Change.NONE, Change.TOLERABLE, Change.HEAVY, Change.TOLERABLE)
    planted = []
    for number in range(pairs):
        progress("Sampling pairs", number / pairs)
        planted.append(sampler.planted(changes[number % len(changes)]))
    parameters = fit_network(gaussian(SHAPES, seed), planted, pairs // _PAIRS_PER_STEP, seed, progress)

    progress("Learning the verdict", None)
    judged = planted[: pairs // 2] + [sampler.foreign(Change.TOLERABLE) for _ in range(pairs // 6)]
    parameters |= fit_verdict(parameters, _coverages(judged, parameters), _labels(judged))

    progress("Choosing thresholds", None)
    sampler = Sampler(tuning, words, seed + 1)
    samples = [
        draw(change)
        for _ in range(pairs // 8)
        for draw in (sampler.planted, sampler.foreign)
        for change in (Change.NONE, Change.TOLERABLE)
    ]
    positive = _labels(samples)
    scores = np.array([match_by_network(sample.pair, parameters).score for sample in samples])
    threshold = best_threshold(scores, positive)
    poirot, poirot_threshold = tune_poirot(samples)
    poirot_scores = np.array([match_by_influence(sample.pair, poirot).score for sample in samples])
    return Training(
        Weights(words, parameters, threshold, poirot, poirot_threshold),
        Errors.of(scores >= threshold, positive),
        Errors.of(poirot_scores >= poirot_threshold, positive),
        apart,
    )


def _coverages(samples: Sequence[Sample], parameters: Parameters) -> list[Coverage]:
    aligned = ((sample, next(alignments(sample.pair, sample.links, parameters))) for sample in samples)
    return [coverage_of(one.pair, nodes, paths_of(one.pair, one.links, nodes)) for one, nodes in aligned]


def _labels(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.positive for sample in samples])
