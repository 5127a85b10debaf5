"""Points of interest: the nodes that a piece of text from a report refers to."""

import re
from collections.abc import Iterable

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.hunt.graph.graph import ProvenanceGraph

_SHORTEST_ID = 8  # a shorter text would be found in GUIDs by chance


def points_of_interest(graph: ProvenanceGraph, indicators: Iterable[str]) -> np.ndarray:
    return all_of(indicated(graph, indicators))


def indicated(graph: ProvenanceGraph, indicators: Iterable[str]) -> dict[str, np.ndarray]:
    """For each indicator, the nodes whose name, original name, command line or id holds it, in any letter case."""
    found, nodes = {}, graph.nodes
    for indicator in indicators:
        text = indicator.replace("[.]", ".")  # as reports write addresses, so that nobody follows them
        if not text.strip():
            raise BadInput("An indicator is empty. Give a name, an address or a part of a command line.")
        holds = graph.texts.containing(text)
        if re.fullmatch(r"\d+(\.\d+){3}", text):  # 10.0.0.1 is not in 10.0.0.12
            whole = re.compile(rf"(?<![\d.]){re.escape(text)}(?!\d)")
            holds[holds] = [bool(whole.search(one)) for one in graph.texts.take(np.flatnonzero(holds))]
        columns = [nodes.name, nodes.original_name, nodes.command_line] + [nodes.source_id] * (
            len(text) >= _SHORTEST_ID
        )
        found[indicator] = np.flatnonzero(np.logical_or.reduce([holds[column] for column in columns]))
    return found


def all_of(holders: dict[str, np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.zeros(0, np.int64), *holders.values()]))
