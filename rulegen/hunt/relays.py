"""Control that is handed on: a process acts through its children, and through those it injects into."""

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.vocabulary import Action

IS_RELAY = np.isin(np.arange(len(Action)), (Action.START, Action.REMOTE_THREAD))

Chain = tuple[int, ...]  # relay edges, in the order in which control went


def chains(graph: ProvenanceGraph, nodes: list[int], via: int, *, forward: bool) -> dict[int, Chain]:
    """The nodes, and those that they control (forward) or that control them, each with its shortest chain."""
    columns = graph.edges
    found: dict[int, Chain] = dict.fromkeys(nodes, ())
    index, near, far = (
        (graph.by_actor, columns.actor, columns.target) if forward else (graph.by_target, columns.target, columns.actor)
    )
    for _ in range(via):
        edges = index[np.array(nodes, np.int64)]
        edges = edges[IS_RELAY[columns.action[edges]]]
        nodes = []
        for edge, known, new in zip(edges.tolist(), near[edges].tolist(), far[edges].tolist(), strict=True):
            if new not in found:
                found[new] = (*found[known], edge) if forward else (edge, *found[known])
                nodes.append(new)
    return found


def lineage(graph: ProvenanceGraph, process: int, most: int) -> list[int]:
    """The parent, its parent and so on, as far as the log shows."""
    line = [process]
    while len(line) <= most:
        edges = graph.in_edges(line[-1])
        parents = graph.edges.actor[edges[graph.edges.action[edges] == Action.START]]
        if not len(parents) or parents[0] in line:
            break
        line.append(int(parents[0]))
    return line[1:]
