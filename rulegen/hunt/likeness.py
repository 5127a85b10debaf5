"""How like a query's hints the names of a graph's nodes are."""

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.matching.matchers import Matcher
from rulegen.hunt.names import namesakes, without_port
from rulegen.hunt.queries.query import Query


class Likeness:
    def __init__(self, graph: ProvenanceGraph, query: Query, matcher: Matcher) -> None:
        self.namesakes = namesakes(graph, query)
        self._graph, self._similarity = graph, matcher.similarity
        self._hints = [hint for node in query.nodes for hint in node.like]
        self._roles = [role for role, node in enumerate(query.nodes) for _ in node.like]
        self._rows = np.zeros(len(graph.texts), np.int32)  # in the table; row 0 is for a text not yet compared
        self._table, self._filled = np.zeros((1, len(query.nodes)), np.float32), 1

    def of(self, nodes: np.ndarray) -> np.ndarray:
        """Query nodes by these nodes, in 0..1. A node also goes by its compiled name, and a socket by its address."""
        names = np.stack([self._graph.nodes.name[nodes], self._graph.nodes.original_name[nodes]])
        if self._hints and len(new := names[self._rows[names] == 0]):
            self._compare(np.unique(new))
        return self._table[self._rows[names]].max(axis=0).T

    def _compare(self, numbers: np.ndarray) -> None:
        texts = self._graph.texts.take(numbers)
        by_hint = self._similarity(self._hints, texts)
        if (addresses := list(map(without_port, texts))) != texts:
            by_hint = np.maximum(by_hint, self._similarity(self._hints, addresses))
        start, self._filled = self._filled, self._filled + len(numbers)
        if self._filled > len(self._table):
            self._table = np.pad(self._table, ((0, self._filled), (0, 0)))
        np.maximum.at(self._table[start : self._filled].T, self._roles, by_hint)
        self._rows[numbers] = np.arange(start, self._filled)
