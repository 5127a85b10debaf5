"""How old the processes of an edge were at the time."""

import re

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph

_SYSMON_GUID = re.compile(r"[0-9a-f]{8}-([0-9a-f]{4})-([0-9a-f]{4})-[0-9a-f]{4}-[0-9a-f]{12}")
_TOGETHER_SECONDS = 1.0  # a GUID tells a start no closer
_NEWBORN_SECONDS = 5.0


def actor_is_younger(graph: ProvenanceGraph, edges: np.ndarray, seconds: float) -> np.ndarray:
    return np.abs(graph.edges.first[edges] - _start_times(graph, graph.edges.actor[edges])) <= seconds


def at_start_up(graph: ProvenanceGraph, edges: np.ndarray, seconds: float) -> np.ndarray:
    """Whether the target was this new, and the actor came up just before it or with it.

    In its first moments a process is also opened by its parent and by Windows, however old they are.
    """
    columns = graph.edges
    actor, target = (_start_times(graph, end[edges]) for end in (columns.actor, columns.target))
    now = columns.last[edges]
    later = (actor > target + _TOGETHER_SECONDS) & (actor <= now)
    together = np.abs(actor - target) <= seconds
    return ~later & (np.abs(now - target) <= np.where(together, seconds, min(seconds, _NEWBORN_SECONDS)))


def _start_times(graph: ProvenanceGraph, processes: np.ndarray) -> np.ndarray:
    """As logged, or else from Sysmon's GUID, whose second and third parts are the second of the start.

    Other GUIDs give a time that is far from any event's.
    """
    starts = graph.nodes.start[processes]
    unknown = np.isnan(starts)
    guids, places = np.unique(graph.nodes.source_id[processes[unknown]], return_inverse=True)
    parts = map(_SYSMON_GUID.fullmatch, graph.texts.take(guids))
    starts[unknown] = np.array([int(one[2] + one[1], 16) if one else np.nan for one in parts], float)[places]
    return starts
