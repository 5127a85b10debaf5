"""One attack is one match, although several anchors lead to it and several processes take part."""

from collections import defaultdict
from dataclasses import dataclass, field

from rulegen.hunt.aligning import Found
from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.queries.query import Query
from rulegen.hunt.relays import lineage

_HANDOVER = 60.0  # seconds in which a launcher and its child, doing the same to the same target, are one attack
_COMMON_EDGES = 1  # that two attacks may share: the start of the server or shell that both came through


@dataclass
class Attack:
    best: Found
    partners: dict[int, Found] = field(default_factory=dict)  # other processes in the actor's part, by node


@dataclass(frozen=True)
class _Outline:
    actor: int
    pid: tuple[int, int]  # with its host; two logs of one process are now and then not joined
    parents: list[int]
    edges: set[int]
    targets: set[int]
    time: float


def distinct_attacks(graph: ProvenanceGraph, query: Query, alignments: list[Found]) -> list[Attack]:
    """Best first. Of two accounts of one attack, that with more evidence stands, and then the more direct one."""

    def worth(found: Found) -> tuple[float, float, float, int]:
        firm = sum(query.steps[step].weight for step in found.steps if query.steps[step].need != "optional")
        detours = sum(len(taken.path) - 1 for taken in found.steps.values())
        if all(step.need != "expected" for step in query.steps):  # facts decided, so scores differ only by chance
            latest = max(taken.path[-1] for taken in found.steps.values())  # a child does what its launcher prepared
            return -detours, sum(query.steps[step].weight for step in found.steps), found.score, latest
        return round(found.score, 3), firm, -detours, len(found.steps)

    attacks: list[tuple[_Outline, Attack]] = []
    by_node: dict[object, list[int]] = defaultdict(list)
    for found in sorted(alignments, key=worth, reverse=True):
        outline = _outline(graph, query, found)
        processes = {outline.actor, outline.pid, *outline.parents, *graph.edges.actor[list(outline.edges)].tolist()}
        near = sorted({number for node in processes for number in by_node[node]})
        same = next((attacks[number] for number in near if _same(attacks[number][0], outline, query)), None)
        if same is None:
            for node in processes:
                by_node[node].append(len(attacks))
            attacks.append((outline, Attack(found)))
        elif outline.pid != same[0].pid and not outline.edges & same[0].edges:
            same[1].partners.setdefault(outline.actor, found)
    return [attack for _, attack in attacks]


def _outline(graph: ProvenanceGraph, query: Query, found: Found) -> _Outline:
    firm = [taken for step, taken in found.steps.items() if query.steps[step].need != "optional"]
    edges = sorted({taken.path[-1] for taken in firm or found.steps.values()})
    targets = set(graph.edges.target[edges].tolist())
    actor, time = found.actor, float(graph.edges.first[edges[0]])
    pid = int(graph.nodes.host[actor]), int(graph.nodes.pid[actor])
    return _Outline(actor, pid if pid[1] >= 0 else (-1, actor), lineage(graph, actor, 1), set(edges), targets, time)


def _same(better: _Outline, other: _Outline, query: Query) -> bool:
    apart = abs(better.time - other.time)
    if better.actor == other.actor:
        return not apart > query.within
    if better.pid == other.pid and apart <= _HANDOVER:
        return True
    shared = len(better.edges & other.edges)
    if 2 * shared > len(other.edges) or shared > _COMMON_EDGES:
        return True
    related = better.actor in other.parents or other.actor in better.parents
    return related and other.targets <= better.targets and not apart > _HANDOVER
