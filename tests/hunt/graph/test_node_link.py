import gzip
import json

import pytest

from rulegen.core.errors import BadInput
from rulegen.hunt.graph.build import build_graph
from tests.hunt.graph.views import told
from tests.public_data import public

A, B, C = (f"0000000{n}-0000-0000-0000-000000000000" for n in range(3))
NODES = [
    {"id": A, "type": "process", "command_lines": "sh -c id"},
    {"id": B, "type": "flow", "remote_ip": "203.0.113.9", "remote_port": 80},
    {"id": C, "type": "FILE", "ioc": "passwd"},
]


def link(source, word, target, second=0):
    return {"source": source, "target": target, "type": word, "timestamp": f"{1_523_028_830 + second}000000"}


def built(folder, document):
    (folder / "graph.json").write_text(json.dumps(document))
    return build_graph(folder / "graph.json")


def test_extracts_of_one_log_are_joined_without_doubling(tmp_path):
    read = link(A, "event_read", C, 1)
    first = {"nodes": NODES, "links": [read, read, link(A, "write", B, 2)]}
    second = {"nodes": NODES, "edges": [read, link(B, "MESSAGE", A), link(C, "CREATE", A, 3)]}
    graph = built(tmp_path, [first, second])
    assert told(graph) == [
        ("sh", "RECEIVE", "203.0.113.9:80"),
        ("sh", "READ", "passwd"),
        ("sh", "READ", "passwd"),
        ("sh", "SEND", "203.0.113.9:80"),
        ("sh", "EXECUTE", "passwd"),
    ]
    assert graph.edges.first[0] == 1_523_028_830
    assert graph.texts.take(graph.nodes.source_id) == [A, B, C]


def test_plain_ids_hold_only_within_their_graph(tmp_path):
    one = {"nodes": [{"id": 0, "type": "PROCESS"}, {"id": 1, "type": "FILE"}], "links": [link(0, "READ", 1)]}
    assert len(built(tmp_path, [one, one]).nodes) == 4


def test_a_link_to_nowhere_is_refused(tmp_path):
    with pytest.raises(BadInput, match="link 0 names the node '7'"):
        built(tmp_path, {"nodes": NODES, "links": [link(A, "read", 7)]})


def test_the_darpa_extracts_keep_their_nodes():
    for path in public("provenance/darpa").glob("*/subgraphs/*"):
        graph = build_graph(path)
        ids = {node["id"] for extract in json.loads(gzip.decompress(path.read_bytes())) for node in extract["nodes"]}
        assert set(graph.texts.take(graph.nodes.source_id)) == ids
