"""What a log cannot show. Its silence is then no sign of safety, and no reason to think less of a match."""

from collections import Counter
from dataclasses import replace

import numpy as np

from rulegen.core.wording import listed
from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.vocabulary import Action, Kind
from rulegen.hunt.queries.query import Query, QueryStep

LEAST_STEPS = 3  # that must be left to judge by; with fewer, no step is excused
_TELLING_EVENTS = 1000  # a log this long that lacks an action does not record it
_LEAST_NAMES = 2
_FEW_TARGETS = 3
_SAMPLE = 100_000


def allow_for_blind_spots(graph: ProvenanceGraph, query: Query, namesakes: list[np.ndarray]) -> tuple[Query, list[str]]:
    """The query with the expected steps that this log cannot show made optional, and what to tell the hunter."""
    firm = [step for step in query.steps if step.need != "optional"]
    notes = [
        f"This log records that kind of event for hardly any other target, so '{step.name}' cannot be told from a "
        "routine listing by what else the process touched. Check the call trace of any match."
        for step in firm
        if any(_is_filtered(graph, way.actions[0]) for way in step.ways if way.others and not way.others.at_least)
    ]
    blind = [step for step in firm if not any(graph.by_action.sizes(np.array(way.actions)).any() for way in step.ways)]
    if blind:
        actions = sorted({step.ways[0].actions[0].name.lower() for step in blind})
        notes.append(f"The log has no {listed(actions, 'or')} events, which the query looks for.")
    if _is_extract(graph, namesakes):
        blind, why = _outside_extract(query, firm, blind, namesakes), "holds little but what the query names, and "
    else:
        blind, why = blind if len(graph.events) >= _TELLING_EVENTS else [], ""
    excused = {step.name for step in blind if step.need == "expected"}
    if not excused or len(firm) - len(excused) < LEAST_STEPS:
        return query, notes
    notes.append(f"The log {why}cannot show {len(excused)} of the {len(firm)} steps. Scores rest on the others.")
    steps = tuple(replace(step, need="optional") if step.name in excused else step for step in query.steps)
    return replace(query, steps=steps), notes


def _is_filtered(graph: ProvenanceGraph, action: Action) -> bool:
    edges = graph.edges_of(action)
    names = graph.nodes.name[graph.edges.target[edges[:: len(edges) // _SAMPLE + 1]]]
    return 0 < len({name.lower() for name in graph.texts.take(np.unique(names))}) <= _FEW_TARGETS


def _is_extract(graph: ProvenanceGraph, namesakes: list[np.ndarray]) -> bool:
    """Whether the log is the answer to a search for the report's names: most of its files and sockets bear one."""
    named = np.unique(np.concatenate(namesakes))
    named = named[graph.nodes.kind[named] != Kind.PROCESS]
    if len(np.unique(graph.nodes.name[named])) < _LEAST_NAMES:
        return False
    return 2 * len(named) > np.count_nonzero(graph.nodes.kind != Kind.PROCESS)


def _outside_extract(
    query: Query, firm: list[QueryStep], blind: list[QueryStep], namesakes: list[np.ndarray]
) -> list[QueryStep]:
    """An extract holds the things that were searched for, and the processes that touched them."""
    claims: Counter[bytes] = Counter()
    inside = set()
    for role, nodes in enumerate(namesakes):
        claims[nodes.tobytes()] += 1
        if claims[nodes.tobytes()] <= len(nodes):
            inside.add(role)
    recorded = [step for step in firm if step not in blind]
    things = {role for role in inside if query.nodes[role].kind != Kind.PROCESS}
    inside |= {way.source for step in recorded for way in step.ways if way.target in things}
    return blind + [step for step in recorded if not any({way.source, way.target} <= inside for way in step.ways)]
