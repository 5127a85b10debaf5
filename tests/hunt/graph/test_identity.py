"""One node for each process and one edge for each deed, whichever logs tell of them."""

import random

import pytest

from rulegen.hunt.graph.simulator import simulate
from rulegen.hunt.graph.vocabulary import Action, Kind
from tests.hunt.graph.views import NOON, clock, graph_of, security, sysmon, told

LSASS = "\\Device\\HarddiskVolume2\\Windows\\System32\\lsass.exe"


def start(seconds, pid, image, host="WS01"):
    parent = {"ProcessId": "0x10", "ParentProcessName": "C:\\shell.exe"}
    return security(4688, seconds, host, NewProcessId=hex(pid), NewProcessName=f"C:\\{image}", **parent)


def write(seconds, pid, image, path, host="WS01"):
    target = {"ObjectType": "File", "ObjectName": path, "AccessMask": "0x2"}
    return security(4663, seconds, host, ProcessId=hex(pid), ProcessName=f"C:\\{image}", **target)


def handle(code, seconds, mask, **more):
    target = {"ObjectType": "Process", "ObjectName": LSASS, "AccessMask": mask}
    return security(code, seconds, ProcessId="0x8", ProcessName="C:\\a.exe", **target, **more)


def access(seconds, pid=8, image="C:\\a.exe"):
    source = {"SourceProcessGUID": f"{{{pid}}}", "SourceProcessId": pid, "SourceImage": image}
    target = {"TargetProcessGUID": "{l}", "TargetProcessId": 4, "TargetImage": "C:\\Windows\\system32\\lsass.exe"}
    return sysmon(10, seconds, GrantedAccess="0x1010", **source, **target)


def writers(graph):
    edges = graph.edges
    return {graph.node(edges.target[edge]).name: int(edges.actor[edge]) for edge in graph.edges_of(Action.WRITE)}


@pytest.mark.parametrize("seed", range(3))
def test_a_reused_id_is_a_new_process_in_any_order_of_lines(seed, tmp_path):
    events = [
        write(0, 8, "a.exe", "before"),
        start(10, 8, "a.exe"),
        write(11, 8, "a.exe", "first"),
        write(11.5, 8, "a.exe", "first again"),
        start(12, 8, "a.exe"),
        write(13, 8, "a.exe", "second"),
        write(20, 8, "b.exe", "other program"),
        security(4689, 21, ProcessId="0x8", ProcessName="C:\\b.exe"),
        write(90, 8, "b.exe", "after its end"),
        write(11, 8, "a.exe", "other host", host="WS02"),
    ]
    random.Random(seed).shuffle(events)
    graph = graph_of(tmp_path, events)
    nodes = writers(graph)
    assert nodes.pop("first again") == nodes["first"]
    assert len(set(nodes.values())) == 6
    assert [graph.node(nodes[name]).start for name in ("before", "first", "second")] == [None, NOON + 10, NOON + 12]


def test_hosts_cloned_with_their_guids_stay_apart(tmp_path):
    events = [sysmon(11, 0, host, ProcessGuid="{A}", Image="a", TargetFilename=f"C:\\{host}") for host in ("x", "y")]
    events.append(sysmon(11, 1, "X", ProcessGuid="a", Image="a", TargetFilename="c:\\X"))
    graph = graph_of(tmp_path, events)
    assert sorted(graph.nodes.kind) == [Kind.PROCESS] * 2 + [Kind.FILE] * 2


@pytest.mark.parametrize("share", [0.3, 1])
def test_without_guids_the_same_processes_are_found(share, tmp_path):
    events, chance = simulate(5, attacks=["lsass-read"], minutes=2).events, random.Random(0)
    blank = "{00000000-0000-0000-0000-000000000000}"
    stripped = [{k: blank if "Guid" in k and chance.random() < share else v for k, v in e.items()} for e in events]
    whole, guessed = graph_of(tmp_path, events), graph_of(tmp_path, stripped)
    for end in ("actor", "target"):
        pairs = set(zip(getattr(whole.edges, end), getattr(guessed.edges, end), strict=True))
        assert len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})
    assert len(whole.nodes) == len(guessed.nodes)


@pytest.mark.parametrize("hours", [0, -7])
def test_what_both_logs_tell_is_one_edge(hours, tmp_path):
    late = hours * 3600
    process = {"ProcessGuid": "{8}", "ProcessId": 8, "Image": "C:\\a.exe"}
    parent = {"ParentProcessGuid": "{16}", "ParentProcessId": 16, "ParentImage": "C:\\shell.exe"}
    ends = {"SourcePort": 50000, "Protocol": "tcp"}
    by_sysmon = [
        sysmon(1, 10, **process, **parent),
        access(11),
        sysmon(3, 12, DestinationIp="2001:db8:0:0:0:0:0:1", DestinationPort=443, Initiated="true", **process, **ends),
    ]
    flow = {"ProcessID": 8, "Application": "\\device\\harddiskvolume2\\a.exe", "Direction": "%%14593", **ends}
    by_security = [
        start(9.9 + late, 8, "a.exe"),
        handle(4656, 11 + late, "0x1010"),
        handle(4663, 11 + late, "0x10"),
        security(5156, 12 + late, DestAddress="2001:db8::1", DestPort=443, **flow),
        write(13 + late, 8, "a.exe", "only here"),
    ]
    logged = [event | {"TimeCreated": clock(10 + n + late)} for n, event in enumerate(by_sysmon)]
    story = [
        ("shell.exe", "START", "a.exe"),
        ("a.exe", "EXECUTE", "a.exe"),
        ("a.exe", "ACCESS", "lsass.exe"),
        ("a.exe", "CONNECT", "[2001:db8::1]:443"),
        ("a.exe", "WRITE", "only here"),
    ]
    both, alone = graph_of(tmp_path, by_security + logged), graph_of(tmp_path, by_security)
    assert told(both) == told(alone) == story
    assert len(both.nodes) == len(alone.nodes) == 6
    assert both.account.skipped == {"Security events that another event repeats": 4}
    assert list(both.edges.first - NOON) == [10, 10, 11, 12, 13]
    assert alone.edges.mask[2] == 0x1010


def test_security_speaks_of_access_only_while_sysmon_is_silent(tmp_path):
    others = [access(0, 12, "C:\\b.exe"), access(20, 12, "C:\\b.exe")]
    refused = handle(4656, 600, "0x1fffff", Keywords="0x8010000000000000")
    graph = graph_of(tmp_path, [*others, handle(4656, 10, "0x1410"), handle(4656, 500, "0x1010"), refused])
    assert [actor for actor, _, _ in told(graph)] == ["b.exe", "b.exe", "a.exe"]
    assert len(set(graph.edges.target)) == 1
    assert graph.edges.first[2] == NOON + 500


def test_network_events_that_drifted_return_to_their_place(tmp_path):
    process = {"ProcessGuid": "{8}", "Image": "a.exe"}
    events = [sysmon(11, n, TimeCreated=clock(n), TargetFilename="f", **process) for n in (0, 2)]
    events.append(sysmon(22, -40_000, TimeCreated=clock(1), QueryName="example.org", **process))
    graph = graph_of(tmp_path, events)
    assert [action for _, action, _ in told(graph)] == ["WRITE", "DNS", "WRITE"]
    assert "Sysmon's clock" in graph.account.notes[0]


def test_a_query_stamped_just_before_its_process_started_follows_the_start(tmp_path):
    query = sysmon(22, 0, ProcessGuid="{8}", ProcessId=8, Image="C:\\a.exe", QueryName="example.org")
    graph = graph_of(tmp_path, [query, start(10, 8, "a.exe")])
    assert [action for _, action, _ in told(graph)] == ["START", "EXECUTE", "DNS"]
    assert graph.edges.actor[2] == graph.edges.target[0]


@pytest.mark.parametrize(
    ("protocol", "source", "destination"),
    [
        ("tcp", ("far", 50000), ("near", 445)),
        ("tcp", ("near", 445), ("far", 50000)),
        ("udp", ("near", 445), ("far", 50000)),
    ],
)
def test_an_inbound_connection_names_the_far_end(protocol, source, destination, tmp_path):
    ends = dict(zip(("SourceIp", "SourcePort", "DestinationIp", "DestinationPort"), source + destination, strict=True))
    graph = graph_of(tmp_path, [sysmon(3, 0, ProcessGuid="{8}", Image="a", Initiated=False, Protocol=protocol, **ends)])
    assert told(graph) == [("a", "ACCEPT", "far:50000")]
    assert graph.texts[graph.edges.detail[0]] == f"{protocol}/445"
