"""What a matcher is given, and what it answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

EXCLUDED = -1.0  # the similarity of two nodes that can never match


@dataclass(frozen=True)
class Step:
    """An edge of the query."""

    source: int
    target: int
    weight: float = 1.0
    optional: bool = False  # raises the score when found, and costs no match when missing
    group: int = -1  # steps that share a group from 0 up are alternatives: one of them is enough
    hops: int = 3  # the longest path that may stand for the step: relays, then one fitting edge


@dataclass(frozen=True)
class Demand:
    """A step, or alternative steps of which one is enough."""

    steps: tuple[int, ...]
    weight: float
    optional: bool


@dataclass(frozen=True, eq=False)
class Pair:
    """A query of `nq` nodes and `ns` steps, and a candidate of `np` nodes and `ne` edges.

    Edges and steps run from the actor to what it acted on. Names, actions, masks and times are tested by whoever
    builds the pair, and reach the matcher only through `similarity`, `fits` and `relays`.
    """

    similarity: np.ndarray  # (nq, np) float: EXCLUDED, or 0..1 with 1 for the same name and 0 where one has none
    query_named: np.ndarray  # (nq,) bool: another name counts against a match. If false, similarity only breaks ties
    candidate_named: np.ndarray  # (np,) bool: the log gives this node a name
    seeds: np.ndarray  # (k, 2) int: query node and candidate node. The first is the anchor, and is always kept
    steps: tuple[Step, ...]
    edges: np.ndarray  # (ne, 2) int: source and target
    relays: np.ndarray  # (ne,) bool: the edge hands on control (a child process, an injected thread)
    fits: np.ndarray  # (ns, ne) bool: the edge does what the step asks

    @cached_property
    def demands(self) -> tuple[Demand, ...]:
        groups: dict[int, list[int]] = {}
        for number, step in enumerate(self.steps):
            groups.setdefault(step.group if step.group >= 0 else -1 - number, []).append(number)
        return tuple(
            Demand(
                tuple(numbers),
                max(self.steps[number].weight for number in numbers),
                all(self.steps[number].optional for number in numbers),
            )
            for numbers in groups.values()
        )


@dataclass(frozen=True)
class Alignment:
    score: float  # 0..1; a match is a score at or above the matcher's threshold
    nodes: tuple[int | None, ...]  # for each query node, its candidate node
    paths: tuple[tuple[int, ...] | None, ...]  # for each step, the candidate edges from its source to its target
