"""When a process started."""

import re

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph

_SYSMON_GUID = re.compile(r"[0-9a-f]{8}-([0-9a-f]{4})-([0-9a-f]{4})-[0-9a-f]{4}-[0-9a-f]{12}")


def start_times(graph: ProvenanceGraph, processes: np.ndarray) -> np.ndarray:
    """As logged, or else from Sysmon's GUID, whose second and third parts are the second of the start.

    Other GUIDs give a time that is far from any event's.
    """
    starts = graph.nodes.start[processes]
    unknown = np.isnan(starts)
    guids, places = np.unique(graph.nodes.source_id[processes[unknown]], return_inverse=True)
    parts = map(_SYSMON_GUID.fullmatch, graph.texts.take(guids))
    starts[unknown] = np.array([int(one[2] + one[1], 16) if one else np.nan for one in parts], float)[places]
    return starts
