"""Graphs as plain values that tests can compare, and made-up events."""

import json
from collections import Counter
from datetime import UTC, datetime

from rulegen.hunt.graph.build import build_graph
from rulegen.hunt.graph.vocabulary import Action

NOON = 1_799_064_000


def told(graph):
    """Each edge as (actor, action, target), in time order, by the last part of each name."""

    def short(node):
        return graph.node(node).name.rpartition("\\")[2]

    edges = graph.edges
    return [
        (short(a), Action(b).name, short(c)) for a, b, c in zip(edges.actor, edges.action, edges.target, strict=True)
    ]


def content(graph):
    """All that a graph says, apart from its numbering and where its events stood."""
    edges, nodes = graph.edges, [graph.node(number) for number in range(len(graph.nodes))]
    return Counter(
        (
            nodes[actor],
            action,
            nodes[target],
            round(first, 3),
            mask,
            graph.texts[detail],
            graph.events_of(edge)[0].record,
        )
        for edge, (actor, target, action, first, _, _, mask, detail) in enumerate(
            zip(*vars(edges).values(), strict=True)
        )
    )


def lines_file(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def graph_of(folder, events):
    return build_graph(lines_file(folder / "events.jsonl", events))


def clock(seconds):
    return datetime.fromtimestamp(NOON + seconds, UTC).isoformat(" ", "milliseconds")[:-6]


def sysmon(code, seconds, host="WS01", **fields):
    head = {"Channel": "Microsoft-Windows-Sysmon/Operational", "Computer": host}
    return head | {"EventID": code, "UtcTime": clock(seconds)} | fields


def security(code, seconds, host="WS01", **fields):
    return {"Channel": "Security", "Computer": host, "EventID": code, "TimeCreated": clock(seconds)} | fields
