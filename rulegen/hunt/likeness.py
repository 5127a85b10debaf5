"""How like a query's hints the names of a graph's nodes are."""

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.vocabulary import Kind
from rulegen.hunt.matching.matchers import Matcher
from rulegen.hunt.names import namesakes, without_port
from rulegen.hunt.queries.query import Query


class Likeness:
    def __init__(self, graph: ProvenanceGraph, query: Query, matcher: Matcher) -> None:
        self.namesakes = namesakes(graph, query)
        self._graph, self._similarity, self._size = graph, matcher.similarity, len(query.nodes)
        self._hints = [hint for node in query.nodes for hint in node.like]
        self._roles = [role for role, node in enumerate(query.nodes) for _ in node.like]

    def of(self, nodes: np.ndarray) -> np.ndarray:
        """Query nodes by these nodes, in 0..1. A node also goes by its compiled name, and a socket by its address."""
        alike = np.zeros((self._size, len(nodes)))
        if self._hints:
            columns, texts = self._graph.nodes, self._graph.texts
            names = texts.take(columns.name[nodes])
            aliases = [
                without_port(name) if kind == Kind.SOCKET else compiled
                for name, compiled, kind in zip(
                    names, texts.take(columns.original_name[nodes]), columns.kind[nodes].tolist(), strict=True
                )
            ]
            by_hint = np.maximum(self._similarity(self._hints, names), self._similarity(self._hints, aliases))
            np.maximum.at(alike, self._roles, by_hint)
        return alike
