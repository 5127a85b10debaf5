"""What a log cannot show, so that silence is not taken for safety, nor a filtered log for a lone act."""

import numpy as np

from rulegen.core.wording import listed
from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.vocabulary import Action
from rulegen.hunt.queries.query import Query

_FEW_TARGETS = 3
_SAMPLE = 100_000


def blind_spots(graph: ProvenanceGraph, query: Query) -> list[str]:
    notes, unseen = [], set()
    for step in query.steps:
        if step.need == "optional":
            continue
        actions = [action for way in step.ways for action in way.actions]
        if not graph.by_action.sizes(np.array(actions)).any():
            unseen.add(actions[0].name.lower())
        counted = {action for way in step.ways if way.others and not way.others.at_least for action in way.actions}
        if any(_is_filtered(graph, action) for action in counted):
            notes.append(
                f"This log records that kind of event for hardly any other target, so '{step.name}' cannot be told "
                "from a routine listing by what else the process touched. Check the call trace of any match."
            )
    if unseen:
        notes.append(f"The log has no {listed(sorted(unseen), 'or')} events, which the query looks for.")
    return notes


def _is_filtered(graph: ProvenanceGraph, action: Action) -> bool:
    edges = graph.edges_of(action)
    names = graph.nodes.name[graph.edges.target[edges[:: len(edges) // _SAMPLE + 1]]]
    return 0 < len({name.lower() for name in graph.texts.take(np.unique(names))}) <= _FEW_TARGETS
