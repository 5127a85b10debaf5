"""The few edges that tell an incident: traced from its points of interest, without what every process does."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from rulegen.hunt.crowds import crowd_fits
from rulegen.hunt.facts import among
from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.reduce import trace_back, trace_forward
from rulegen.hunt.graph.vocabulary import Action, Kind
from rulegen.hunt.queries.query import Others
from rulegen.hunt.queries.rights import RIGHTS
from rulegen.hunt.relays import IS_RELAY, chains

MOST_STEPS = 24
_GENERATIONS = 3
_DEEDS_PER_PROCESS = 3
_MOST_OUTSIDERS = 1  # a target that more processes outside the incident treat in the same way is routine
_TELLING = (  # the most telling first
    *(Action.ACCESS, Action.CONNECT, Action.ACCEPT, Action.WRITE, Action.REGISTRY_SET),
    *(Action.PIPE_CREATE, Action.DNS, Action.RENAME, Action.DELETE),
)
_RUNS_IT = (Action.EXECUTE, Action.LOAD, Action.CONNECT, Action.ACCEPT, Action.SEND, Action.RECEIVE, Action.DNS)
_ALONE = Others(within=2, at_most=2)


@dataclass(frozen=True)
class Story:
    actor: int
    edges: list[int]  # in time order, and all joined to the actor
    left_out: int


def story_of(graph: ProvenanceGraph, points: np.ndarray) -> Story:
    columns = graph.edges
    traced = np.union1d(trace_back(graph, points), trace_forward(graph, points))
    is_process = graph.nodes.kind[points] == Kind.PROCESS
    touches = np.sort(graph.in_edges(points[~is_process]))
    # The browser that saved the payload is in the story, but what else it did is not.
    suspects = np.union1d(points[is_process], columns.actor[touches[np.isin(columns.action[touches], _RUNS_IT)]])
    suspects = suspects if len(suspects) else np.unique(columns.actor[touches])
    if not len(suspects):
        return Story(-1, [], 0)
    family = chains(graph, suspects.tolist(), _GENERATIONS, forward=True)
    members = np.array(sorted(family))
    starts = graph.in_edges(suspects)
    firmest_first = [*starts[IS_RELAY[columns.action[starts]]].tolist()]
    firmest_first += touches[columns.action[touches] != Action.EXECUTE].tolist()
    for process, chain in family.items():
        firmest_first += [*chain[-1:], *_deeds(graph, process, chain[-1] if chain else None, traced, members)]
    edges = _distinct(graph, firmest_first)
    actor = max(suspects.tolist(), key=columns.actor[edges].tolist().count)
    kept = _joined(graph, actor, edges)
    return Story(actor, sorted(kept), len(edges) - len(kept))


def _deeds(graph: ProvenanceGraph, process: int, led: int | None, traced: np.ndarray, members: np.ndarray) -> list[int]:
    columns = graph.edges
    edges = graph.out_edges(process)
    edges = edges[among(edges, traced) & ~among(columns.target[edges], members)]
    if led is not None:
        edges = edges[~(columns.last[edges] < columns.first[led])]
    deeds: list[int] = []
    for action in _TELLING:
        some = edges[columns.action[edges] == action]
        if action == Action.ACCESS:
            some = some[columns.mask[some] & (RIGHTS["vm_read"] | RIGHTS["vm_write"]) != 0]
            deeds += some[crowd_fits(graph, some, _ALONE)][:1].tolist() if len(some) else []
        else:
            rare = (edge for edge in some.tolist() if _outsiders(graph, edge, members) <= _MOST_OUTSIDERS)
            deeds += islice(rare, 1)
    return deeds[:_DEEDS_PER_PROCESS]


def _outsiders(graph: ProvenanceGraph, edge: int, members: np.ndarray) -> int:
    columns = graph.edges
    alike = graph.in_edges(columns.target[edge])
    return len(np.setdiff1d(columns.actor[alike[columns.action[alike] == columns.action[edge]]], members))


def _distinct(graph: ProvenanceGraph, edges: list[int]) -> list[int]:
    """One edge for each actor, action and name."""
    columns, first = graph.edges, dict[tuple[int, int, int], int]()
    for edge in edges:
        actor, target = int(columns.actor[edge]), int(columns.target[edge])
        if actor != target:
            first.setdefault((actor, int(columns.action[edge]), int(graph.nodes.name[target]) or -target), edge)
    return list(first.values())


def _joined(graph: ProvenanceGraph, actor: int, edges: list[int]) -> list[int]:
    """Grown from the actor, always by the earliest edge in the list that touches it."""
    waiting = {edge: {int(graph.edges.actor[edge]), int(graph.edges.target[edge])} for edge in edges}
    nodes, kept = {actor}, list[int]()
    while len(kept) < MOST_STEPS:
        edge = next((edge for edge, ends in waiting.items() if ends & nodes), None)
        if edge is None:
            break
        nodes |= waiting.pop(edge)
        kept.append(edge)
    return kept
