"""Where to look: the processes that could play a part in the query, and when."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from rulegen.hunt.facts import Facts, among
from rulegen.hunt.graph.vocabulary import Kind
from rulegen.hunt.order import in_order
from rulegen.hunt.relays import chains

# Without a required step, leads are followed rarest first: this many always, and more while anchors stay few.
SURE_LEADS = 3
FEW_ANCHORS = 150
FEW_SHARE = 0.004  # of the processes, where that is more
MOST_ANCHORS = 450  # each takes some milliseconds
_QUICK_EDGES = 200_000  # a step without a name is no lead if its action is commoner than this, and others exist


@dataclass(frozen=True, eq=False)
class Lead:
    """Edges that fit one way."""

    way: int
    edges: np.ndarray
    name: str | None = None  # the hint or indicator that they have at one end


@dataclass(frozen=True)
class Anchor:
    role: int  # a query node
    node: int
    first: float  # NaN in a log without times
    last: float


@dataclass(frozen=True)
class Leads:
    followed: list[Lead]
    known: list[Lead]  # those and the rest, which still tell a promising neighbour from others
    too_common: list[str]  # names and steps that were not followed


def find_leads(facts: Facts, namesakes: list[np.ndarray], indicated: dict[str, np.ndarray]) -> Leads:
    """Every match has each required step, so the rarest of them leads to all."""
    query = facts.query
    named = _named_leads(facts, namesakes, indicated)
    required: dict[int, list[Lead]] = defaultdict(list)
    for number, (step, _) in enumerate(query.ways):
        if query.steps[step].need == "required":
            required[step].append(Lead(number, facts.everywhere(number)))
    if not required:
        return _rarest_first(facts, named, indicated)
    edges = {step: np.concatenate([lead.edges for lead in leads]) for step, leads in required.items()}
    if not all(map(len, edges.values())):
        return Leads([], [], [])
    for order in query.orders:
        if order.earlier in required and order.later in required:
            for step, other in ((order.earlier, order.later), (order.later, order.earlier)):
                required[step] = [
                    Lead(lead.way, lead.edges[in_order(facts.graph, query, order, step, lead.edges, edges[other])])
                    for lead in required[step]
                ]

    def cost(step: int) -> tuple[bool, int]:  # an anchor on another node would find only one of its actors
        beside = any(query.actor not in (way.source, way.target) for way in query.steps[step].ways)
        return beside, sum(len(lead.edges) for lead in required[step])

    known = [*named, *(lead for leads in required.values() for lead in leads)]
    return Leads(required[min(required, key=cost)], known, [])


def _named_leads(facts: Facts, namesakes: list[np.ndarray], indicated: dict[str, np.ndarray]) -> list[Lead]:
    graph, query = facts.graph, facts.query
    leads = []
    for number, (step, way) in enumerate(query.ways):
        if query.steps[step].need == "optional":
            continue
        for role, index in ((way.source, graph.by_actor), (way.target, graph.by_target)):
            hinted = {query.nodes[role].like[0]: namesakes[role]} if len(namesakes[role]) else {}
            for name, nodes in (hinted | indicated).items():
                if len(edges := facts.fitting(number, index[nodes])):
                    leads.append(Lead(number, edges, name))
    return leads


def _rarest_first(facts: Facts, named: list[Lead], given: Collection[str]) -> Leads:
    """Indicators come first, then names. Steps alone find an attack in which every name was changed."""
    graph, query = facts.graph, facts.query
    firm = {
        number: int(graph.by_action.sizes(np.unique(way.actions)).sum())
        for number, (step, way) in enumerate(query.ways)
        if query.steps[step].need != "optional"
    }
    quick = _QUICK_EDGES if named else max(_QUICK_EDGES, sorted(firm.values())[:SURE_LEADS][-1])
    plain = [Lead(number, facts.everywhere(number)) for number, size in firm.items() if size <= quick]
    few = int(np.clip(FEW_SHARE * np.count_nonzero(graph.nodes.kind == Kind.PROCESS), FEW_ANCHORS, MOST_ANCHORS))
    followed, passed, actors = list[Lead](), list[Lead](), set[tuple[int, int]]()
    for leads in (named, plain):
        with_actors = [(np.unique(graph.edges.actor[lead.edges]), lead) for lead in leads if len(lead.edges)]
        for nodes, lead in sorted(with_actors, key=lambda one: (one[1].name not in given, len(one[0]))):
            role = query.ways[lead.way][1].source
            wider = actors | {(role, node) for node in nodes[: few + 1].tolist()}
            if lead.name in given or len(followed) < SURE_LEADS or len(nodes) <= len(wider) <= max(few, len(actors)):
                followed.append(lead)
                actors = wider
            else:
                passed.append(lead)
    names = [lead.name for lead in passed if lead.name and lead.name not in {one.name for one in followed}]
    steps = len(firm) - len({lead.way for lead in followed if not lead.name}) - sum(not len(one.edges) for one in plain)
    return Leads(followed, named, [*dict.fromkeys(names), *([f"{steps} of the steps"] if steps else [])])


def find_anchors(facts: Facts, leads: list[Lead], namesakes: list[np.ndarray]) -> list[Anchor]:
    """One for each process and part, and again after each pause longer than the query's span. Actors come first."""
    graph, query = facts.graph, facts.query
    periods: dict[tuple[int, int], set[tuple[float, float]]] = defaultdict(set)
    for lead in leads:
        way = query.ways[lead.way][1]
        role, ends = (query.actor, graph.edges.target) if way.target == query.actor else (way.source, graph.edges.actor)
        by_node = defaultdict(list)
        times = np.nan_to_num([graph.edges.first[lead.edges], graph.edges.last[lead.edges]], nan=-np.inf)
        for node, first, last in zip(ends[lead.edges].tolist(), *times.tolist(), strict=True):
            by_node[node].append((first, last))
        named = among(np.array(list(by_node), np.int64), namesakes[role])
        for (node, spans), is_named in zip(by_node.items(), named, strict=True):
            via = way.via if role == way.source and not is_named else 0  # it may be acting for another process
            for player in chains(graph, [node], via, forward=False):
                periods[role, player].update(spans)
    anchors = []
    for (role, node), found in sorted(periods.items(), key=lambda one: (one[0][0] != query.actor, one[0])):
        if facts.nodes_fit(role, np.array([node]))[0]:
            anchors += [Anchor(role, node, *episode) for episode in _episodes(sorted(found), query.within)]
    return anchors


def _episodes(periods: list[tuple[float, float]], pause: float) -> list[tuple[float, float]]:
    episodes: list[tuple[float, float]] = []
    for first, last in periods:
        if first == -np.inf:
            continue
        if episodes and first - episodes[-1][1] <= pause:
            episodes[-1] = (episodes[-1][0], max(last, episodes[-1][1]))
        else:
            episodes.append((first, last))
    return episodes or [(np.nan, np.nan)]
