"""How much of a query an alignment accounts for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.hunt.matching.links import Path
from rulegen.hunt.matching.pair import Pair


@dataclass(frozen=True)
class Coverage:
    missing: float  # the share, by weight, of the required steps that were not found
    renamed: float  # the share of the required names in whose place stands another
    completeness: float  # 1 if every step, optional or not, is one edge and every name is the same


def required_names(pair: Pair) -> np.ndarray:
    """Which query nodes, the anchor aside, have a name and a required step."""
    required = np.zeros(len(pair.query_named), bool)
    for demand in pair.demands:
        for number in () if demand.optional else demand.steps:
            required[[pair.steps[number].source, pair.steps[number].target]] = True
    required[pair.seeds[:1, 0]] = False
    return required & pair.query_named


def conflicts(pair: Pair) -> np.ndarray:
    """The cells in which a required name meets another name."""
    return required_names(pair)[:, None] & pair.candidate_named & (pair.similarity < 1)


def coverage_of(pair: Pair, nodes: Sequence[int | None], paths: Sequence[Path | None]) -> Coverage:
    names, conflicting = required_names(pair), conflicts(pair)
    changed = {number for number, node in enumerate(nodes) if node is not None and conflicting[number, node]}
    renamed: set[int] = set()
    missing = earned = 0.0
    for demand in pair.demands:
        found = {number: len(path) for number in demand.steps if (path := paths[number])}
        if found:
            earned += demand.weight * (1 - 0.05 * (min(found.values()) - 1))
        if demand.optional:
            continue
        if found:
            renamed |= min(({pair.steps[n].source, pair.steps[n].target} & changed for n in found), key=len)
        else:
            missing += demand.weight
    anchors = pair.seeds[:1, 0].tolist()
    hinted = pair.query_named | (pair.similarity > 0).any(axis=1)
    named = [number for number in np.flatnonzero(hinted).tolist() if number not in anchors]
    earned += sum(max(float(pair.similarity[n, nodes[n]]), 0) ** 2 for n in named if nodes[n] is not None)
    offered = sum(demand.weight for demand in pair.demands) + len(named)
    required = sum(demand.weight for demand in pair.demands if not demand.optional)
    return Coverage(
        missing / (required or 1), len(renamed) / max(int(names.sum()), 1), max(earned, 0) / offered if offered else 1
    )
