"""Whatever is done to a log, it gives a sound graph or a BadInput. RULEGEN_FUZZ_ROUNDS makes the run longer."""

import copy
import json
import os
import random

import numpy as np
import pytest

from rulegen.core.errors import BadInput
from rulegen.hunt.graph.build import build_graph
from rulegen.hunt.graph.reduce import reduce_graph
from rulegen.hunt.graph.store import save_graph
from tests.hunt.graph import test_audit, test_identity, test_layouts, test_node_link

ROUNDS = int(os.environ.get("RULEGEN_FUZZ_ROUNDS", 60))
VALUES = [
    None,
    "",
    "-",
    0,
    -1,
    2**63,
    1e300,
    1.5,
    True,
    [],
    [[1]],
    [{}],
    {"a": 1},
    ["a", "b"],
    "0x",
    "\ud800",
    "é\0",
    "9" * 5000,
]
PIECES = ['"', "=", " ", "\n", "<", "&#xD800;", "(", "[", "FF", "9" * 30, "\0", "-", "</Event>", ":"]
WINDOWS = test_layouts.LOG.events[::8]
LINKS = [test_node_link.link(test_node_link.A, "read", test_node_link.C, n) for n in range(3)]
OBJECTS = {
    "sysmon": WINDOWS,
    "ecs": list(map(test_layouts.nested, WINDOWS)),
    "security": [
        test_identity.start(0, 8, "a"),
        test_identity.write(1, 8, "a", "b"),
        test_identity.handle(4656, 2, "0x10"),
    ],
    "auditbeat": [test_audit.document(serial, one) for serial, one in enumerate(test_audit.STORY)],
    "node-link": [{"nodes": test_node_link.NODES, "links": LINKS}] * 2,
}
TEXTS = {"auditd": "\n".join(test_audit.lines(test_audit.STORY)), "xml": "\n".join(map(test_layouts.xml, WINDOWS))}


def with_odd_values(events, chance):
    events = copy.deepcopy(events)
    for _ in range(chance.randint(1, 6)):
        holder = chance.choice(events)
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[key], dict | list) or not holder[key] or chance.random() < 0.2:
                break
            holder = holder[key]
        holder[key] = copy.deepcopy(chance.choice(VALUES))
    return "\n".join(map(json.dumps, events)) if chance.random() < 0.8 else json.dumps(events)


def with_odd_pieces(text, chance):
    for _ in range(chance.randint(1, 8)):
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(PIECES) + text[at + chance.choice([0, 1, 9]) :]
    return text


@pytest.mark.parametrize("log", [*OBJECTS, *TEXTS])
def test_a_sound_graph_or_a_clear_refusal(log, tmp_path):
    built = 0
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        spelled = with_odd_values(OBJECTS[log], chance) if log in OBJECTS else with_odd_pieces(TEXTS[log], chance)
        (tmp_path / "log").write_text(spelled)
        try:
            graph = build_graph(tmp_path / "log")
        except BadInput:
            continue
        built += 1
        np.testing.assert_array_equal(graph.edges.first, np.sort(graph.edges.first))
        if built % 10 == 0:
            save_graph(reduce_graph(graph), tmp_path / "saved")
            assert build_graph(tmp_path / "saved").edges.count.sum() == len(graph.edges)
    assert built > ROUNDS / 20
