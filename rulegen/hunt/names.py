"""Finding a graph's nodes by the names that a report gives."""

import re
from collections import defaultdict

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.vocabulary import Kind
from rulegen.hunt.queries.query import Query

_WITH_PORT = re.compile(r"([^:]+):\d+|\[(.+)\]:\d+")


def short_name(name: str) -> str:
    return name.replace("\\", "/").rstrip("/").rpartition("/")[2] or name


def without_port(name: str) -> str:
    found = _WITH_PORT.fullmatch(name)
    return name if found is None else found[1] or found[2]


def namesakes(graph: ProvenanceGraph, query: Query) -> list[np.ndarray]:
    """For each query node, the graph's nodes of its kind with the last part, or the address, of one of its hints."""
    found = [np.zeros(0, np.int64) for _ in query.nodes]
    for kind in {node.kind for node in query.nodes if node.like}:
        nodes = np.flatnonzero(graph.nodes.kind == kind)
        names = graph.nodes.name[nodes]
        roles = {
            role: {_key(hint, kind) for hint in node.like} for role, node in enumerate(query.nodes) if node.kind == kind
        }
        wanted, texts = set().union(*roles.values()), defaultdict(list)
        distinct = np.flatnonzero(np.bincount(names))
        for number, text in zip(distinct.tolist(), graph.texts.take(distinct), strict=True):
            if (key := _key(text, kind)) in wanted:
                texts[key].append(number)
        for role, keys in roles.items():
            if numbers := [number for key in keys for number in texts[key]]:
                found[role] = nodes[np.isin(names, numbers)]
    return found


def _key(name: str, kind: Kind) -> str:
    return without_port(name.lower()) if kind == Kind.SOCKET else short_name(name).lower().removesuffix(".exe")
