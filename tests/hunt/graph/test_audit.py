import gzip
import json

import pytest

from rulegen.core.errors import BadInput
from rulegen.hunt.graph.build import build_graph
from rulegen.hunt.graph.vocabulary import Action, Kind
from tests.hunt.graph.views import NOON, content, graph_of, told
from tests.public_data import public

NUMBERS = {"read": 0, "write": 1, "close": 3, "pipe": 22, "dup2": 33, "socket": 41, "connect": 42, "clone": 56}
NUMBERS |= {"execve": 59, "rename": 82, "ptrace": 101, "openat": 257}
HERE = 0xFFFFFF9C


def call(name, pid, image, result=0, arguments=(0, 0, 0), parent=1, **more):
    return {"name": name, "pid": pid, "parent": parent, "image": image, "result": result, "arguments": arguments} | more


# A shell pipes a secret into a program that sends it away, and the program then hides.
STORY = [
    call("pipe", 10, "/bin/sh", pair=(3, 4)),
    call("clone", 10, "/bin/sh", 11),
    call("dup2", 11, "/bin/sh", 1, (4, 1, 0), 10),
    call("execve", 11, "/bin/cat", parent=10, words=["cat", "my keys"], paths=[("/bin/cat", "NORMAL")]),
    call("openat", 11, "/bin/cat", 17, (HERE, 0, 0), 10, paths=[("../me/my keys", "NORMAL")]),
    call("write", 11, "/bin/cat", 9, (1, 0, 0), 10),
    call("clone", 10, "/bin/sh", 12),
    call("clone", 10, "/bin/sh", 13, (0x3D0F00, 0, 0)),
    call("execve", 12, "/tmp/x", parent=10, words=["x"], paths=[("/tmp/x", "NORMAL")]),
    call("read", 12, "/tmp/x", 9, (3, 0, 0), 10),
    call("socket", 12, "/tmp/x", 16, (2, 1, 0), 10),
    call("connect", 12, "/tmp/x", -115, (16, 0, 0), 10, address=("203.0.113.9", 443)),
    call("write", 12, "/tmp/x", 9, (16, 0, 0), 10),
    call("close", 12, "/tmp/x", 0, (16, 0, 0), 10),
    call("write", 12, "/tmp/x", 9, (16, 0, 0), 10),
    call("openat", 12, "/tmp/x", -13, (HERE, 0, 0), 10, paths=[("/etc/shadow", "NORMAL")]),
    call("ptrace", 12, "/tmp/x", 0, (16, 10, 0), 10),
    call("rename", 12, "/tmp/x", parent=10, paths=[("/tmp/", "PARENT"), ("/tmp/x", "DELETE"), ("/tmp/.y", "CREATE")]),
]
TOLD = [
    ("/bin/sh", "START", "/bin/cat"),
    ("/bin/cat", "EXECUTE", "/bin/cat"),
    ("/bin/cat", "READ", "/home/me/my keys"),
    ("/bin/cat", "WRITE", "pipe 0 of 10"),
    ("/bin/sh", "START", "/tmp/x"),
    ("/tmp/x", "EXECUTE", "/tmp/x"),
    ("/tmp/x", "READ", "pipe 0 of 10"),
    ("/tmp/x", "CONNECT", "203.0.113.9:443"),
    ("/tmp/x", "SEND", "203.0.113.9:443"),
    ("/tmp/x", "ACCESS", "/bin/sh"),
    ("/tmp/x", "READ", "/tmp/x"),
    ("/tmp/x", "RENAME", "/tmp/.y"),
]


def spelled(text):
    return text.encode().hex().upper() if " " in text else f'"{text}"'


def records(serial, one, step=0.01, node=""):
    arguments = " ".join(f"a{n}={value:x}" for n, value in enumerate(one["arguments"]))
    outcome = f"success={'no' if one['result'] < 0 else 'yes'} exit={one['result']}"
    who = f"ppid={one['parent']} pid={one['pid']} uid=0 exe={spelled(one['image'])}"
    found = [("SYSCALL", f"arch=c000003e syscall={NUMBERS[one['name']]} {outcome} {arguments} {who}")]
    if "words" in one:
        found.append(("EXECVE", " ".join(f"a{n}={spelled(word)}" for n, word in enumerate(one["words"]))))
    if "pair" in one:
        found.append(("FD_PAIR", "fd0={} fd1={}".format(*one["pair"])))
    if "address" in one:
        packed = bytes(map(int, one["address"][0].split("."))).hex().upper()
        found.append(("SOCKADDR", f"saddr=0200{one['address'][1]:04X}{packed}0000000000000000"))
    found.append(("CWD", 'cwd="/home/me"'))
    found += [("PATH", f"name={spelled(name)} nametype={role}") for name, role in one.get("paths", [])]
    return [f"{node}type={kind} msg=audit({NOON + serial * step:.3f}:{serial}): {rest}" for kind, rest in found]


def lines(calls, **options):
    return [line for serial, one in enumerate(calls) for line in records(serial, one, **options)]


def document(serial, one):
    data = {"syscall": one["name"], "exit": str(one["result"])}
    data |= {f"a{n}": f"{value:x}" for n, value in enumerate(one["arguments"])}
    data |= dict(zip(("fd0", "fd1"), map(str, one.get("pair", ())), strict=False))
    if "address" in one:
        data["socket"] = {"addr": one["address"][0], "port": str(one["address"][1])}
    process = {"pid": one["pid"], "parent": {"pid": one["parent"]}, "executable": one["image"]}
    paths = [{"name": name, "nametype": role} for name, role in one.get("paths", [])]
    return {
        "@timestamp": round(NOON + serial * 0.01, 3),
        "user": {"id": "0"},
        "process": process | {"working_directory": "/home/me", "args": one.get("words")},
        "auditd": {
            "sequence": serial,
            "result": "fail" if one["result"] < 0 else "success",
            "data": data,
            "paths": paths,
        },
    }


def from_lines(folder, some):
    (folder / "audit.log").write_text("\n".join(some) + "\n")
    return build_graph(folder / "audit.log")


def test_descriptors_follow_forks_copies_and_closes(tmp_path):
    graph = from_lines(tmp_path, lines(STORY))
    assert told(graph) == TOLD
    assert graph.node(graph.edges.target[0]).command_line == "cat my keys"
    assert graph.texts[graph.edges.detail[7]] == "tcp/443"
    assert graph.account.events == len(STORY)
    assert graph.account.skipped["system calls that failed"] == 1
    (event,) = graph.events_of(2)
    assert (event.record, event.code) == (4, "openat")
    assert ":4): arch" in lines(STORY)[event.line - 1]


def test_auditbeat_tells_the_same(tmp_path):
    expected = content(from_lines(tmp_path, lines(STORY)))
    documents = [document(serial, one) for serial, one in enumerate(STORY)]
    assert content(graph_of(tmp_path, documents[::-1])) == expected
    (tmp_path / "array.json").write_text(json.dumps(documents))
    assert content(build_graph(tmp_path / "array.json")) == expected
    assert content(graph_of(tmp_path, [{"message": line} for line in lines(STORY)])) == expected


def test_rotated_files_and_interleaved_records(tmp_path):
    (tmp_path / "audit.log.1").write_text("\n".join(sorted(lines(STORY)[:13], key=lambda line: line[:9], reverse=True)))
    (tmp_path / "audit.log").write_text("----\ntime->Mon Jan  4\n" + "\n".join(lines(STORY)[13:]))
    assert told(build_graph(tmp_path)) == TOLD


@pytest.mark.parametrize("prefix", ["node={} ", "Jan  4 12:00:00 {} audispd: ", None])
def test_hosts_stay_apart(prefix, tmp_path):
    for host in "ab":
        path = tmp_path / (f"{host}.log" if prefix else f"{host}/audit.log")
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines(STORY, node=(prefix or "").format(host))))
    graph = build_graph(tmp_path)
    assert sorted(told(graph)) == sorted(TOLD * 2)
    assert set(graph.texts.take(graph.nodes.host)) == {"a", "b"}


def test_where_only_execve_is_logged(tmp_path):
    runs = [call("execve", 20, "/bin/a", parent=5), call("execve", 20, "/bin/b", parent=5)]
    runs.append(call("execve", 20, "/bin/c", parent=6))

    def parents(step):
        graph = from_lines(tmp_path, lines(runs, step=step))
        return [graph.node(graph.edges.actor[edge]).pid for edge in graph.edges_of(Action.START)]

    assert parents(0.01) == [5, 20, 6]
    assert parents(3600) == [5, 5, 6]


def test_a_child_logged_before_its_fork_is_one_process(tmp_path):
    calls = [STORY[0], call("execve", 11, "/bin/a", parent=10), STORY[1], call("write", 11, "/bin/a", 1, (4, 0, 0), 10)]
    graph = from_lines(tmp_path, lines(calls, step=0))
    assert [action for _, action, _ in told(graph)] == ["START", "EXECUTE", "WRITE"]
    assert (graph.nodes.kind == Kind.PROCESS).sum() == 2


def test_a_long_argument_in_parts(tmp_path):
    head = f"type=EXECVE msg=audit({NOON}.000:0): "
    parts = [head + 'argc=3 a0="a" a1_len=8 a1[0]=6162', head + 'a1[1]=6364 a2="1234"']
    graph = from_lines(tmp_path, lines([call("execve", 20, "/bin/a")]) + parts)
    assert graph.node(graph.edges.target[0]).command_line == "a abcd 1234"


def test_interpreted_records_are_refused_with_the_way_out(tmp_path):
    with pytest.raises(BadInput, match="ausearch --raw"):
        from_lines(tmp_path, ["type=SYSCALL msg=audit(01/04/2027 12:00:00.000:7) : arch=x86_64 syscall=execve pid=1"])


def test_auoms(tmp_path):
    message = (
        f"type=AUOMS_EXECVE audit({NOON}.000:7): node=web syscall=execve success=yes exit=0 ppid=5 pid=6 "
        'user=www exe="/bin/sh" '
        'cwd="/" path_name=["/opt/a b.sh"] path_nametype=["NORMAL"] cmdline="sh -c "id pid=9"" redactors= containerid='
    )
    graph = from_lines(tmp_path, [message])
    node = graph.node(graph.edges.target[0])
    assert (node.host, node.pid, node.user, node.command_line) == ("web", 6, "www", 'sh -c "id pid=9"')
    assert told(graph)[-1] == ("/bin/sh", "EXECUTE", "/opt/a b.sh")


@pytest.mark.parametrize("log", ["auoms_auditd", "sysmon"])
def test_both_public_logs_of_one_attack_show_java_starting_a_shell(log):
    graph = build_graph(public(f"provenance/otrf/techniques/syslog_{log}_log4shell_cve2021_44228_jndi_reference.zip"))
    assert ("/usr/lib/jvm/java-8-openjdk-amd64/jre/bin/java", "START", "/bin/bash") in told(graph)


def test_the_public_auditbeat_log_keeps_every_program(tmp_path):
    with gzip.open(public("provenance/auditbeat-benign.jsonl.gz")) as file:
        events = [json.loads(next(file)) for _ in range(8000)]
    graph = graph_of(tmp_path, events)
    runs = [e for e in events if e["auditd"]["data"].get("syscall") == "execve" and e["auditd"]["result"] == "success"]
    ran = {(node.pid, node.name) for node in map(graph.node, graph.edges.actor[graph.edges_of(Action.EXECUTE)])}
    assert ran == {(int(e["process"]["pid"]), e["process"]["exe"]) for e in runs}
    assert len(ran) > 20
