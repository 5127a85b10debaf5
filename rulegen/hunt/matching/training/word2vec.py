"""Word2Vec (skip-gram with negative sampling) on the words of paths."""

import codecs
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.vocabulary import Kind
from rulegen.hunt.matching.similarity import DIMENSIONS, WordVectors, plain, words

MAX_WORDS = 5000
_MAX_PATHS = 100_000  # of one graph
_LEAST_GRAPHS = 3  # a word of fewer captures tells of them, and not of the system
_WINDOW, _NEGATIVES, _BATCH, _STEPS, _RATE = 3, 5, 512, 1500, 0.05


def learn_words(graphs: Sequence[ProvenanceGraph], seed: int) -> WordVectors:
    """No word of the graphs' host, account or domain names enters the vocabulary."""
    paths = [_names(graph, graph.nodes.name, (Kind.PROCESS, Kind.FILE, Kind.REGISTRY)) for graph in graphs]
    spread = Counter(word for names in paths for word in {word for name in names for word in words(plain(name))})
    private = {word for graph in graphs for word in _private_words(graph)}
    common = [
        word
        for word in sorted(spread, key=lambda word: (-spread[word], word))
        if spread[word] >= min(_LEAST_GRAPHS, len(graphs)) and word.isalpha() and 2 < len(word) <= 40
    ]
    vocabulary = sorted([word for word in common if word not in private][:MAX_WORDS])
    place = {word: number for number, word in enumerate(vocabulary)}
    sentences = {tuple(place[w] for w in words(plain(name)) if w in place) for names in paths for name in names}
    contexts = [
        (first, second)
        for sentence in sorted(sentences)
        for gap in range(1, _WINDOW + 1)
        for first, second in zip(sentence, sentence[gap:], strict=False)
    ]
    if not contexts:
        return WordVectors((), np.zeros((0, DIMENSIONS), np.float32))
    vectors = _skip_gram(np.array(contexts), len(vocabulary), np.random.default_rng(seed))
    vectors -= vectors.mean(axis=0)  # or all words would be alike
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    return WordVectors(tuple(vocabulary), vectors.astype(np.float16).astype(np.float32))


def _names(graph: ProvenanceGraph, column: np.ndarray, kinds: Sequence[Kind] = tuple(Kind)) -> list[str]:
    numbers = np.unique(column[np.isin(graph.nodes.kind, kinds)])
    return [graph.texts[number] for number in numbers[:: len(numbers) // _MAX_PATHS + 1]]


def _private_words(graph: ProvenanceGraph) -> set[str]:
    nodes = graph.nodes
    own = [*_names(graph, nodes.host), *_names(graph, nodes.user), *_names(graph, nodes.name, (Kind.DOMAIN,))]
    found = {word for name in own for word in words(name.lower())}
    for name in _names(graph, nodes.name):
        found |= set(words(name.lower())) - set(words(plain(name)))  # the owners of home folders
    return found | {codecs.encode(word, "rot13") for word in found}  # as the UserAssist keys spell them


def _skip_gram(contexts: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    contexts, counts = np.unique(np.concatenate([contexts, contexts[:, ::-1]]), axis=0, return_counts=True)
    chances = counts**0.5 / (counts**0.5).sum()  # damped, so that "windows" does not take all the training
    noise = np.bincount(contexts[:, 1], chances, size) ** 0.75
    centres = rng.normal(0, 0.1, (size, DIMENSIONS))
    surroundings = np.zeros_like(centres)
    steps = min(_STEPS, len(contexts) // 2 + 1)
    true = np.arange(1 + _NEGATIVES) == 0
    for step, batch in enumerate(rng.choice(len(contexts), (steps, _BATCH), p=chances)):
        centre, context = contexts[batch].T
        others = np.column_stack([context, rng.choice(size, (_BATCH, _NEGATIVES), p=noise / noise.sum())])
        near, far = centres[centre], surroundings[others]
        error = _RATE * (1 - step / steps) * (true - (1 + np.tanh(np.einsum("bd,bkd->bk", near, far) / 2)) / 2)
        _nudge(centres, centre, np.einsum("bk,bkd->bd", error, far))
        _nudge(surroundings, others.ravel(), (error[:, :, None] * near[:, None]).reshape(-1, DIMENSIONS))
    return centres


def _nudge(vectors: np.ndarray, rows: np.ndarray, changes: np.ndarray) -> None:
    """A word that fills the batch moves by the root of its count, which keeps a small vocabulary from diverging."""
    np.add.at(vectors, rows, changes / np.sqrt(np.bincount(rows))[rows, None])
