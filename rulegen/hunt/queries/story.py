"""The few edges that tell an incident: traced from its points of interest, without what every process does."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from rulegen.hunt.ages import at_start_up
from rulegen.hunt.crowds import crowd_fits
from rulegen.hunt.facts import among
from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.reduce import trace_back, trace_forward
from rulegen.hunt.graph.sysmon import ANONYMOUS_PIPE
from rulegen.hunt.graph.vocabulary import Action, Kind
from rulegen.hunt.queries.query import Others
from rulegen.hunt.queries.rights import RIGHTS
from rulegen.hunt.relays import IS_RELAY, chains

MOST_STEPS = 24
TELLING_RIGHTS = ("vm_read", "vm_write")
ALONE = Others(within=2, at_most=2)
START_UP_SECONDS = 5
_GENERATIONS = 3
_DEEDS_PER_PROCESS = 3
_MOST_OUTSIDERS = 1  # a target that more processes outside the incident treat in the same way is routine
_TELLING = (  # the most telling first
    *(Action.ACCESS, Action.CONNECT, Action.ACCEPT, Action.WRITE, Action.REGISTRY_SET),
    *(Action.PIPE_CREATE, Action.DNS, Action.RENAME, Action.DELETE),
)
_RUNS_IT = (Action.EXECUTE, Action.LOAD, Action.CONNECT, Action.ACCEPT, Action.SEND, Action.RECEIVE, Action.DNS)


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
    leaders = {int(columns.actor[chain[-1]]) for chain in family.values() if chain}
    for process, chain in family.items():
        deeds = _deeds(graph, process, chain[-1] if chain else None, traced, members)
        injected = chain and columns.action[chain[-1]] == Action.REMOTE_THREAD
        if deeds or injected or process in leaders or not _is_common(graph, process, members):
            firmest_first += [*chain[-1:], *deeds]
    edges = _distinct(graph, firmest_first)
    actor = max(suspects.tolist(), key=columns.actor[edges].tolist().count)
    kept = _joined(graph, actor, edges)
    return Story(actor, sorted(kept), len(edges) - len(kept))


def singles_out(graph: ProvenanceGraph, accesses: np.ndarray) -> np.ndarray:
    """Which handles are neither part of a listing nor to a process that is just starting."""
    return crowd_fits(graph, accesses, ALONE) & ~at_start_up(graph, accesses, START_UP_SECONDS)


def _is_common(graph: ProvenanceGraph, process: int, members: np.ndarray) -> bool:
    """Whether others start that program too, as every console program does its console."""
    starts = graph.edges_of(Action.START)
    alike = starts[graph.nodes.name[graph.edges.target[starts]] == graph.nodes.name[process]]
    return len(np.setdiff1d(graph.edges.actor[alike], members)) > _MOST_OUTSIDERS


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
            some = some[columns.mask[some] & sum(map(RIGHTS.__getitem__, TELLING_RIGHTS)) != 0]
            deeds += some[singles_out(graph, some)][:1].tolist() if len(some) else []
        else:
            names = graph.texts.take(graph.nodes.name[columns.target[some]])
            some = some[np.array([ANONYMOUS_PIPE not in name for name in names], bool)]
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
