"""Testing what a query states as fact, on many nodes or edges at once."""

import numpy as np

from rulegen.hunt.ages import actor_is_younger, at_start_up
from rulegen.hunt.crowds import crowd_fits
from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.vocabulary import Action
from rulegen.hunt.queries.patterns import TextTest
from rulegen.hunt.queries.query import Query, Way

_UNTESTED, _FAILS, _HOLDS = 0, 1, 2


class Facts:
    def __init__(self, graph: ProvenanceGraph, query: Query) -> None:
        self.graph, self.query = graph, query
        self._verdicts: dict[TextTest, np.ndarray] = {}
        self._actions = [np.isin(np.arange(len(Action)), way.actions) for _, way in query.ways]
        self._everywhere: dict[int, np.ndarray] = {}
        self._at_named_end: dict[tuple[int, bool, tuple[Action, ...]], np.ndarray] = {}

    def nodes_fit(self, role: int, nodes: np.ndarray) -> np.ndarray:
        """For each graph node, whether it may stand for the query node."""
        wanted, columns = self.query.nodes[role], self.graph.nodes
        fits = columns.kind[nodes] == wanted.kind
        for test, column in (
            (wanted.name, columns.name),
            (wanted.command, columns.command_line),
            (wanted.user, columns.user),
        ):
            if test:
                fits[fits] = self._holds(test, column[nodes[fits]])
        if wanted.program:
            compiled, name = columns.original_name[nodes[fits]], columns.name[nodes[fits]]
            fits[fits] = self._holds(wanted.program, np.where(compiled, compiled, name))
        return fits

    def fitting(self, number: int, edges: np.ndarray) -> np.ndarray:
        """Those of the edges that do what the way with this number asks."""
        way, columns = self.query.ways[number][1], self.graph.edges
        at_hand = (way.target, True, way.actions) in self._at_named_end  # then one test of all beats many small ones
        if at_hand or number in self._everywhere:
            return edges[among(edges, self.everywhere(number))]
        return self._tested(way, edges[self._actions[number][columns.action[edges]]])

    def everywhere(self, number: int) -> np.ndarray:
        """Every edge of the graph that fits the way, in order."""
        if number not in self._everywhere:
            way = self.query.ways[number][1]
            self._everywhere[number] = np.sort(self._tested(way, self._within_reach(way)))
        return self._everywhere[number]

    def _within_reach(self, way: Way) -> np.ndarray:
        """The edges of the way's actions: through a named end where that is less to read, or else by action."""
        graph = self.graph
        actions = np.unique(way.actions)
        if graph.by_action.sizes(actions).sum() > len(graph.nodes):
            for role, index in ((way.target, graph.by_target), (way.source, graph.by_actor))[: 1 if way.via else 2]:
                if any(test and test.wanted for test in (self.query.nodes[role].name, self.query.nodes[role].program)):
                    key = (role, role == way.target, way.actions)
                    if key not in self._at_named_end:
                        edges = index[np.flatnonzero(self.nodes_fit(role, np.arange(len(graph.nodes))))]
                        self._at_named_end[key] = edges[np.isin(graph.edges.action[edges], actions)]
                    return self._at_named_end[key]
        return graph.by_action[actions]

    def _tested(self, way: Way, edges: np.ndarray) -> np.ndarray:
        if not len(edges):
            return edges
        columns = self.graph.edges
        if rights := way.rights:
            mask = columns.mask[edges]
            fits = (mask & rights.all_of == rights.all_of) & (mask & rights.none_of == 0)
            edges = edges[fits & (mask & rights.any_of != 0) if rights.any_of else fits]
        edges = edges[columns.actor[edges] != columns.target[edges]]
        edges = edges[self.nodes_fit(way.target, columns.target[edges])]
        if not way.via:
            edges = edges[self.nodes_fit(way.source, columns.actor[edges])]
        if way.detail:
            edges = edges[self._holds(way.detail, columns.detail[edges])]
        if way.event:
            edges = edges[self._holds(way.event, self.graph.events.code[self.graph.event_offsets[edges]])]
        if way.source_younger_than and len(edges):
            edges = edges[actor_is_younger(self.graph, edges, way.source_younger_than)]
        if way.not_at_start_up and len(edges):
            edges = edges[~at_start_up(self.graph, edges, way.not_at_start_up)]
        if way.others and len(edges):
            edges = edges[crowd_fits(self.graph, edges, way.others)]
        return edges

    def _holds(self, test: TextTest, texts: np.ndarray) -> np.ndarray:
        """Each distinct text is tested once."""
        if test not in self._verdicts:
            self._verdicts[test] = np.full(len(self.graph.texts), _UNTESTED, np.uint8)
        verdicts = self._verdicts[test]
        new = texts[verdicts[texts] == _UNTESTED]
        if len(new):
            new = np.unique(new)
            verdicts[new] = [_HOLDS if test.holds(text) else _FAILS for text in self.graph.texts.take(new)]
        return verdicts[texts] == _HOLDS


def among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """As `np.isin`, at a cost that hardly grows with the second array, which ascends."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered.take(ordered.searchsorted(values.astype(ordered.dtype, copy=False)), mode="clip") == values
