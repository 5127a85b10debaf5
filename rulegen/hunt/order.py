"""Whether two steps happened in the order that a query asks for."""

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.texts import offsets_of, spans
from rulegen.hunt.queries.query import Order, Query


def in_order(
    graph: ProvenanceGraph, query: Query, order: Order, step: int, edges: np.ndarray, partners: np.ndarray
) -> np.ndarray:
    """For each edge of `step`, whether an edge of the order's other step suits it. A missing time suits all."""
    theirs = np.sort(graph.events.time[spans(graph.event_offsets, partners)])
    if np.isnan(theirs[-1]) or not len(edges):
        return np.ones(len(edges), bool)
    times = graph.events.time[spans(graph.event_offsets, edges)]
    back, ahead = (order.within, query.slack) if step == order.later else (query.slack, order.within)
    suited = np.isnan(times) | (theirs.searchsorted(times - back) < theirs.searchsorted(times + ahead, "right"))
    return np.logical_or.reduceat(suited, offsets_of(graph.edges.count[edges])[:-1])
