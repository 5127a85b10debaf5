"""Training pairs, as in section 4.3 of the paper, in the shapes that hunters' queries have."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from math import ceil
from random import Random

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.vocabulary import Action, Kind
from rulegen.hunt.matching.links import Links, find_links, supported
from rulegen.hunt.matching.pair import EXCLUDED, Pair, Step
from rulegen.hunt.matching.similarity import WordVectors, plain
from rulegen.hunt.matching.training.containment import MOST_MISSING, MOST_RENAMED, contains, within_tolerance
from rulegen.hunt.matching.training.sketch import Edge, Sketch, Surroundings, delegate, flow, other_name

SEED_SHARE = 0.06  # the paper's alpha
_ATTEMPTS = 500
_ADDED_STEPS = (
    (Action.WRITE, Kind.FILE),
    (Action.START, Kind.PROCESS),
    (Action.CONNECT, Kind.SOCKET),
    (Action.LOAD, Kind.FILE),
)


class Change(Enum):
    """How far the candidate departs from the flow that the query was cut from: missing steps, and other names."""

    NONE = (0.0, 0.0)
    TOLERABLE = (MOST_MISSING, MOST_RENAMED)
    HEAVY = (0.6, 0.8)


@dataclass(frozen=True)
class Style:
    name: str
    share: float
    steps: tuple[int, int]
    candidate_sizes: tuple[int, ...]
    named: tuple[float, ...]  # shares of the query's nodes
    hidden: float = 0.0  # how often the candidate names only a few indicators
    unlogged: float = 0.0  # how often many steps are optional, as those are that a log cannot show
    loose: bool = False  # with optional, alternative and weighted steps


STYLES = (
    Style("hand-written", 0.5, (1, 7), (8, 15, 30, 60), (0.0, 0.3, 0.7, 1.0), loose=True),
    Style("report", 0.4, (8, 25), (25, 40, 80), (0.5, 0.8, 1.0), hidden=0.35, unlogged=0.2),
    Style("paper", 0.1, (40, 50), (60, 100), (1.0,)),
)


@dataclass(frozen=True, eq=False)
class Sample:
    pair: Pair
    links: Links
    style: str
    positive: bool
    truth: tuple[int | None, ...] | None  # where the query was cut from this very candidate


class Sampler:
    def __init__(
        self, graphs: Sequence[ProvenanceGraph], words: WordVectors, seed: int, styles: Sequence[Style] = STYLES
    ) -> None:
        self._words, self._styles, self._rng = words, styles, Random(seed)
        self.drawn: Counter[str] = Counter()  # would-be negatives, by whether they were "kept" or "contained"
        self._namesakes: dict[tuple[int, str], list[tuple[Surroundings, int]]] = defaultdict(list)
        for graph in graphs:
            around = Surroundings(graph)
            ends = np.concatenate([graph.edges.actor, graph.edges.target])
            for node in np.flatnonzero(np.bincount(ends) > 1).tolist():
                self._namesakes[int(graph.nodes.kind[node]), plain(around.name(node))].append((around, node))
        self._processes = [key for key in self._namesakes if key[0] == Kind.PROCESS]
        self._others = [key for key in self._namesakes if key[0] != Kind.PROCESS] or self._processes
        if len(self._processes) < 2:
            raise _too_little()

    def planted(self, change: Change) -> Sample:
        """A query with the neighbourhood that it was cut from. Only a heavy change can make it a negative."""
        for style in self._attempts():
            sketch = self._neighbourhood(self._rng.choice(self._namesakes[self._anchor()]), style)
            if cut := self._flow(sketch, style):
                query, origin, steps, actions = self._query(sketch, cut, style)
                self._perturb(
                    sketch, cut, [node for node, name in zip(origin, query.names, strict=False) if name], change
                )
                pair = self._pair(query, steps, actions, sketch, style)
                links = find_links(pair)
                truth = supported(pair, links, [*origin, *[None] * (len(query.kinds) - len(origin))])
                tolerable = within_tolerance(pair, links, truth)
                if any(links) and (tolerable or change is Change.HEAVY):
                    return Sample(pair, links, style.name, tolerable or contains(pair, links), truth)
        raise _too_little()

    def foreign(self, change: Change) -> Sample:
        """A query with the neighbourhood of a namesake of its anchor, proven not to contain it."""
        for style in self._attempts():
            key = self._anchor()
            if len(self._namesakes[key]) > 1:
                here, there = self._rng.sample(self._namesakes[key], 2)
            else:  # the paper's fallback: another node of the same kind, under the anchor's name
                here, there = self._namesakes[key][0], self._rng.choice(self._namesakes[self._anchor()])
            source, sketch = self._neighbourhood(here, style), self._neighbourhood(there, style)
            cut, own = self._flow(source, style), self._flow(sketch, style)
            if cut and own and source.kinds[0] == sketch.kinds[0]:
                sketch.names[0] = source.names[0]
                query, _, steps, actions = self._query(source, cut, style)
                self._perturb(sketch, own, _nodes_of(own), change)
                pair = self._pair(query, steps, actions, sketch, style)
                links = find_links(pair)
                contained = contains(pair, links)
                self.drawn["contained" if contained else "kept"] += 1
                if not contained:
                    return Sample(pair, links, style.name, False, None)
        raise _too_little()

    def _attempts(self) -> Iterator[Style]:
        """A style that the logs are too small for is given up."""
        while self._styles:
            style = self._rng.choices(self._styles, [style.share for style in self._styles])[0]
            yield from [style] * _ATTEMPTS
            self._styles = [other for other in self._styles if other is not style]

    def _anchor(self) -> tuple[int, str]:
        return self._rng.choice(self._processes if self._rng.random() < 0.8 else self._others)

    def _neighbourhood(self, place: tuple[Surroundings, int], style: Style) -> Sketch:
        return place[0].neighbourhood(place[1], self._rng.choice(style.candidate_sizes), self._rng)

    def _flow(self, sketch: Sketch, style: Style) -> list[Edge]:
        cut = flow(sketch, self._rng.randint(*style.steps), self._rng)
        return cut if len(cut) >= style.steps[0] else []

    def _query(
        self, sketch: Sketch, cut: list[Edge], style: Style
    ) -> tuple[Sketch, list[int], list[Step], list[list[int]]]:
        """The query's nodes, the nodes that they came from, its steps, and each step's actions."""
        rng, origin = self._rng, _nodes_of(cut)
        named, short = rng.choice(style.named), rng.random() < 0.3
        names = [sketch.names[node] if node == 0 or rng.random() < named else "" for node in origin]
        names = [plain(name).rpartition("/")[2] if short else name for name in names]
        query = Sketch([sketch.kinds[node] for node in origin], names, [])
        steps = [Step(origin.index(actor), origin.index(target)) for actor, _, target in cut]
        actions = [[action] for _, action, _ in cut]
        if not style.loose:
            if rng.random() < style.unlogged:
                steps[1:] = [replace(step, optional=rng.random() < 0.4) for step in steps[1:]]
            return query, origin, steps, actions
        ends = Counter(end for step in steps for end in (step.source, step.target))
        for number, step in enumerate(list(steps)):
            leaf = number > 0 and any(end and ends[end] == 1 for end in (step.source, step.target))
            step = replace(step, weight=rng.choice((1, 1, 1, 1, 2, 3)), hops=rng.choice((1, 3, 3, 3)))
            action, kind = rng.choice(_ADDED_STEPS)
            chance = rng.random()
            if leaf and chance < 0.25:
                step = replace(step, optional=True)
            elif chance > 0.85:  # an alternative, which the candidate may or may not have
                step = replace(step, group=number)
                steps.append(replace(step, target=query.add(kind, "") if leaf else step.target))
                actions.append([action])
            elif chance > 0.7:
                steps.append(Step(step.source, query.add(kind, ""), optional=True))
                actions.append([action])
            elif chance > 0.6:
                actions[number].append(action)
            steps[number] = step
        return query, origin, steps, actions

    def _perturb(self, sketch: Sketch, cut: list[Edge], named: list[int], change: Change) -> None:
        if change is Change.NONE:
            return
        rng, (most_missing, most_renamed) = self._rng, change.value
        rounded = ceil if change is Change.HEAVY else int
        named = [node for node in named if node]
        renamed = rng.sample(named, rng.randint(0, rounded(most_renamed * len(named))))
        for node in renamed:
            sketch.names[node] = other_name(sketch.names[node], rng.choice(self._others)[1], rng)
        lost = rng.sample(cut, rng.randint(0, rounded(most_missing * len(cut))))
        sketch.edges = [edge for edge in sketch.edges if edge not in lost]
        left = [edge for edge in cut if edge not in lost]
        for _ in range(rng.randint(0 if renamed or lost else 1, 2)):
            left = left and delegate(sketch, left, rng.choice(self._processes)[1], rng)

    def _pair(self, query: Sketch, steps: list[Step], actions: list[list[int]], sketch: Sketch, style: Style) -> Pair:
        rng = self._rng
        similarity = self._words.similarity(query.names, sketch.names)
        similarity[np.not_equal.outer(query.kinds, sketch.kinds)] = EXCLUDED
        known = np.array([bool(name) for name in sketch.names])
        if rng.random() < style.hidden:
            indicators = [number for number in range(len(query.names)) if number == 0 or rng.random() < 0.3]
            known &= (similarity[indicators] >= 1).any(axis=0)
            similarity[:, ~known] = np.minimum(similarity[:, ~known], 0)
        edges = np.array(sketch.edges, np.int64).reshape(-1, 3)
        wanted = np.zeros((len(steps), len(Action)), bool)
        for number, accepted in enumerate(actions):
            wanted[number, accepted] = True
        return Pair(
            similarity,
            np.array([bool(name) for name in query.names]),
            known,
            _seeds(similarity)[: rng.choice((ceil(SEED_SHARE * len(query.names)), None))],
            tuple(steps),
            edges[:, [0, 2]],
            (edges[:, 1] == Action.START) | (edges[:, 1] == Action.REMOTE_THREAD),
            wanted[:, edges[:, 1]],
        )


def _seeds(similarity: np.ndarray) -> np.ndarray:
    """The anchors, then nodes of the same name, the rarest first. The true alignment has no part in this."""
    same = similarity >= 1
    same[0, :] = same[:, 0] = False
    found = np.argwhere(same)
    return np.concatenate([[[0, 0]], found[np.argsort(same.sum(axis=1)[found[:, 0]], kind="stable")]])


def _nodes_of(cut: list[Edge]) -> list[int]:
    return list(dict.fromkeys([0, *(end for actor, _, target in cut for end in (actor, target))]))


def _too_little() -> BadInput:
    return BadInput("The logs hold too little to train on. Give logs in which several programs do different things.")
