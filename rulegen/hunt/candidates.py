"""Cutting a small candidate graph around an anchor, by following the query's steps outwards from it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from rulegen.hunt.anchors import Anchor, Lead
from rulegen.hunt.facts import Facts, among
from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.likeness import Likeness
from rulegen.hunt.order import in_order
from rulegen.hunt.queries.query import FIRMNESS
from rulegen.hunt.relays import Chain, chains

SPARE_NEIGHBOURS = 8  # kept for each step, besides one for each query node of the same kind
_EDGES_PER_LINK = 4
_COMPARED_NAMES = 256


@dataclass
class Candidate:
    anchor: Anchor
    fitting: dict[int, np.ndarray] = field(default_factory=dict)  # for each way, its edges
    relays: set[int] = field(default_factory=set)
    repeats: dict[int, np.ndarray] = field(default_factory=dict)  # for each way, its edges before any were left out
    narrowed: bool = False  # a step that counts had more neighbours than were kept


class Cutter:
    def __init__(self, facts: Facts, likeness: Likeness, leads: list[Lead], *, reduce: bool = True) -> None:
        self._facts, self._likeness, self._reduce = facts, likeness, reduce
        self._graph, self._query = facts.graph, facts.query
        query, columns = facts.query, facts.graph.edges
        kinds = Counter(node.kind for node in query.nodes)
        self._room = [SPARE_NEIGHBOURS + kinds[node.kind] for node in query.nodes]
        self._firmest_first = sorted(range(len(query.ways)), key=lambda number: -self._firmness(query.ways[number][0]))
        self._by_host = [_by_host(facts.graph, nodes) for nodes in likeness.namesakes]
        self._promising: list[list[np.ndarray]] = [[] for _ in query.nodes]
        for lead in leads:
            way = query.ways[lead.way][1]
            self._promising[way.source].append(np.unique(columns.actor[lead.edges]))
            self._promising[way.target].append(np.unique(columns.target[lead.edges]))

    def cut(self, anchor: Anchor) -> Candidate:
        candidate = Candidate(anchor)
        players = {anchor.role: [anchor.node]}
        settled: set[int] = set()
        while (role := self._next_role(players, settled, anchor)) is not None:
            settled.add(role)
            ahead: dict[int, tuple[dict[int, Chain], np.ndarray]] = {}
            for number in self._firmest_first:
                way = self._query.ways[number][1]
                if number in candidate.fitting or role not in (way.source, way.target):
                    continue
                if role == way.source:
                    if way.via not in ahead:
                        reach = chains(self._graph, players[role], way.via, forward=True)
                        ahead[way.via] = reach, self._in_span(self._graph.out_edges(np.array(list(reach))), anchor)
                    other, found = way.target, self._forward(candidate, number, *ahead[way.via])
                else:
                    other, found = way.source, self._backward(candidate, number, players[role])
                if found:
                    players[other] = list(dict.fromkeys([*players.get(other, ()), *found]))
        return candidate

    def _next_role(self, players: dict[int, list[int]], settled: set[int], anchor: Anchor) -> int | None:
        """Where a missing step cuts the query in two, go on from a rare name in the other part."""
        waiting = [role for role in players if role not in settled]
        host = int(self._graph.nodes.host[anchor.node])
        for role in waiting[:1] or [role for role in range(len(self._query.nodes)) if role not in settled]:
            near = self._by_host[role].get(host, [])
            if 0 < len(near) <= self._room[role] and set(near).isdisjoint(players.get(role, ())):
                players[role] = [*players.get(role, ()), *near]
            if role in players:
                return role
        return None

    def _forward(self, candidate: Candidate, number: int, reach: dict[int, Chain], edges: np.ndarray) -> list[int]:
        columns = self._graph.edges
        edges = self._fitting(candidate, number, edges)
        if not len(edges):
            return []
        leading = [reach[actor] for actor in columns.actor[edges].tolist()]
        return self._keep(candidate, number, self._query.ways[number][1].target, edges, columns.target[edges], leading)

    def _backward(self, candidate: Candidate, number: int, targets: list[int]) -> list[int]:
        graph, way = self._graph, self._query.ways[number][1]
        edges = self._fitting(candidate, number, self._in_span(graph.in_edges(np.array(targets)), candidate.anchor))
        if not len(edges):
            return []
        actors = graph.edges.actor[edges].tolist()
        behind = {actor: chains(graph, [actor], way.via, forward=False) for actor in set(actors)}
        rows = [
            (edge, *one) for edge, actor in zip(edges.tolist(), actors, strict=True) for one in behind[actor].items()
        ]
        fits = self._facts.nodes_fit(way.source, np.array([row[1] for row in rows]))
        rows = [row for row, fit in zip(rows, fits, strict=True) if fit]
        edges, sources = (np.array([row[at] for row in rows], np.int64) for at in (0, 1))
        return self._keep(candidate, number, way.source, edges, sources, [row[2] for row in rows]) if rows else []

    def _in_span(self, edges: np.ndarray, anchor: Anchor) -> np.ndarray:
        columns, within = self._graph.edges, self._query.within
        return edges[~((columns.last[edges] < anchor.first - within) | (columns.first[edges] > anchor.last + within))]

    def _fitting(self, candidate: Candidate, number: int, edges: np.ndarray) -> np.ndarray:
        """The edges that fit the way, and are in order with what was found of steps that are at least as firm."""
        query = self._query
        step = query.ways[number][0]
        candidate.fitting[number] = edges[:0]
        edges = self._facts.fitting(number, edges)
        for order in query.orders if len(edges) else ():
            other = order.earlier if step == order.later else order.later
            if step in (order.earlier, order.later) and self._firmness(other) >= self._firmness(step):
                found = [one for way, one in candidate.repeats.items() if query.ways[way][0] == other]
                if found:
                    edges = edges[in_order(self._graph, query, order, step, edges, np.concatenate(found))]
        return edges

    def _keep(
        self, candidate: Candidate, number: int, role: int, edges: np.ndarray, ends: np.ndarray, leading: list[Chain]
    ) -> list[int]:
        """Keep the far ends most worth aligning, and a few edges to each. Returns those ends."""
        columns, step = self._graph.edges, self._query.ways[number][0]
        handed = np.array([columns.first[chain[-1]] if chain else np.nan for chain in leading])
        rows = np.flatnonzero(~(columns.last[edges] < handed - self._query.slack))  # no process acts before it is led
        if not len(rows):
            return []
        candidate.repeats[number] = edges[rows]
        if self._reduce and len(rows) > _EDGES_PER_LINK:
            hops = np.array([len(leading[row]) for row in rows.tolist()])
            rows = rows[np.lexsort((np.abs(columns.first[edges[rows]] - candidate.anchor.first), hops))]
            nearest_first = np.array(list(dict.fromkeys(ends[rows].tolist())))
            if len(nearest_first) > self._room[role]:
                candidate.narrowed |= self._query.steps[step].need != "optional"
                rows = rows[among(ends[rows], np.sort(self._best(role, nearest_first)))]
            rows = _first_few(rows, ends[rows], columns.actor[edges[rows]])
        candidate.fitting[number] = edges[rows]
        candidate.relays.update(edge for row in rows.tolist() for edge in leading[row])
        return list(dict.fromkeys(ends[rows].tolist()))

    def _best(self, role: int, nodes: np.ndarray) -> np.ndarray:
        """Those that other steps lead to, then those with a like name, and otherwise the first."""
        worth = np.zeros(len(nodes))
        for promising in self._promising[role]:
            worth += among(nodes, promising)
        if self._query.nodes[role].like:
            worth += among(nodes, self._likeness.namesakes[role])
            worth[:_COMPARED_NAMES] += self._likeness.of(nodes[:_COMPARED_NAMES])[role]
        return nodes[np.argsort(-worth, kind="stable")[: self._room[role]]]

    def _firmness(self, step: int) -> int:
        return FIRMNESS[self._query.steps[step].need]


def _by_host(graph: ProvenanceGraph, nodes: np.ndarray) -> dict[int, list[int]]:
    found = defaultdict(list)
    for node, host in zip(nodes.tolist(), graph.nodes.host[nodes].tolist(), strict=True):
        found[host].append(node)
    return found


def _first_few(rows: np.ndarray, ends: np.ndarray, actors: np.ndarray) -> np.ndarray:
    order = np.lexsort((actors, ends))
    link = ends[order].astype(np.int64) << 32 | actors[order]
    return rows[np.sort(order[np.arange(len(link)) - np.searchsorted(link, link) < _EDGES_PER_LINK])]
