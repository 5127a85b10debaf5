"""Every way in which a step of the query can be laid on the candidate."""

from collections.abc import Sequence

import numpy as np

from rulegen.hunt.matching.pair import EXCLUDED, Pair

Path = tuple[int, ...]
Links = list[dict[tuple[int, int], Path]]  # for each step: candidate source and target -> the shortest path

MAX_CONTROLLERS = 16  # of one node; more means a process that everything injects into, which says nothing


def find_links(pair: Pair) -> Links:
    """Among paths of one length, the earlier edge wins."""
    ends = pair.edges.tolist()
    controllers = _Controllers(pair, ends)
    allowed = allowed_cells(pair)
    links: Links = []
    for step, fitting in zip(pair.steps, pair.fits, strict=True):
        sources = allowed[step.source].tolist()
        found: dict[tuple[int, int], Path] = {}
        for edge in np.flatnonzero(fitting & allowed[step.target][pair.edges[:, 1]]).tolist():
            actor, target = ends[edge]
            for source, lead in controllers[actor].items():
                if len(lead) < step.hops and sources[source] and (source == target) == (step.source == step.target):
                    known = found.get((source, target))
                    if known is None or len(known) > len(lead) + 1:
                        found[source, target] = (*lead, edge)
        links.append(found)
    return links


def allowed_cells(pair: Pair) -> np.ndarray:
    """Which query node may take which candidate node, once the anchor has taken its own."""
    allowed = pair.similarity != EXCLUDED
    for node, anchor in pair.seeds[:1]:
        allowed[node, :] = allowed[:, anchor] = False
        allowed[node, anchor] = True
    return allowed


def paths_of(pair: Pair, links: Links, nodes: Sequence[int | None]) -> tuple[Path | None, ...]:
    return tuple(
        None
        if (source := nodes[step.source]) is None or (target := nodes[step.target]) is None
        else found.get((source, target))
        for step, found in zip(pair.steps, links, strict=True)
    )


def supported(pair: Pair, links: Links, nodes: Sequence[int | None]) -> tuple[int | None, ...]:
    """The nodes without those that no found step touches, which are no evidence. The anchor stays."""
    touched = set(pair.seeds[:1, 0].tolist())
    for step, path in zip(pair.steps, paths_of(pair, links, nodes), strict=True):
        if path:
            touched |= {step.source, step.target}
    return tuple(node if number in touched else None for number, node in enumerate(nodes))


class _Controllers(dict[int, dict[int, Path]]):
    """For a node: itself and the nodes that reach it over relays, nearest first, each with its path."""

    def __init__(self, pair: Pair, ends: list[list[int]]) -> None:
        self._longest = max((step.hops for step in pair.steps), default=1) - 1
        self._into: dict[int, list[tuple[int, int]]] = {}
        for edge in np.flatnonzero(pair.relays).tolist():
            self._into.setdefault(ends[edge][1], []).append((ends[edge][0], edge))

    def __missing__(self, node: int) -> dict[int, Path]:
        found: dict[int, Path] = {node: ()}
        queue = [node]
        for later in queue:
            if len(found[later]) < self._longest:
                for earlier, edge in self._into.get(later, ()):
                    if earlier not in found and len(found) < MAX_CONTROLLERS:
                        found[earlier] = (edge, *found[later])
                        queue.append(earlier)
        self[node] = found
        return found
