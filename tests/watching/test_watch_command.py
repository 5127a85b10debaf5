import json
import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from rulegen.packets import simulator
from rulegen.packets.pcapng import write_pcapng
from tests.standins.server import Reply
from tests.watching import scenes
from tests.watching.scenes import LATER, capture


def two_attacks(**options):
    return capture(simulator.port_scan(900, start=LATER), simulator.syn_flood(900, start=LATER + 9), **options)[0]


@contextmanager
def live(packets, *options):
    """The command, on a pipe that has had the packets and stays open."""
    write_pcapng("live.pcapng", packets)
    command = [sys.executable, "-m", "rulegen", "watch", "-", *map(str, options)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=environment, **pipes) as process:
        try:
            process.stdin.write(Path("live.pcapng").read_bytes())
            process.stdin.flush()
            yield process
        finally:
            process.kill()


def next_alert(process):
    assert select.select([process.stdout], [], [], 120)[0]
    return json.loads(process.stdout.readline())


def test_a_live_alert_comes_out_while_its_burst_goes_on_and_only_once():
    packets, _ = simulator.mix(simulator.benign(2100, 2), simulator.syn_flood(20_000, start=LATER))
    with live(packets[:6000]) as process:
        alert = next_alert(process)
        write_pcapng("rest.pcapng", packets[6000:])
        out, err = process.communicate(Path("rest.pcapng").read_bytes(), timeout=120)
    assert (alert["behaviour"]["id"], alert["ongoing"], out, process.returncode) == ("syn-flood", True, b"", 0)
    assert b"1 alert in 22,100 packets" in err


def test_an_interrupt_lets_open_alerts_out(model):
    attacks = simulator.arp_storm(900, start=LATER, attacker="192.168.1.11"), scenes.chatter(2000, start=LATER + 3)
    with live(simulator.mix(simulator.benign(2300, 2), *attacks)[0], "--model", model, "--html", "t.html") as process:
        assert next_alert(process)["protocol"] == "ARP"  # the other has no name, and so waits
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
        assert json.loads(process.stdout.read())["src"] == simulator.ATTACKER
    assert "2 alerts in" in Path("t.html").read_text()


def test_alerts_as_text_and_as_a_timeline(run, model):
    path = two_attacks(path="<b>\x1b.pcapng")
    code, out, err = run("watch", path, "--model", model, "--format", "text", "--html", "t.html")
    assert code == 0 and out.count("How fast") == 2 and "2 alerts in 5,800 packets" in err
    page = Path("t.html").read_text()
    assert "&lt;b&gt;\\x1b.pcapng" in page and "the victim is 192.168.1.5" in page
    assert all(f'href="{file.as_uri()}"' in page for file in Path.cwd().glob("rulegen-evidence/*/*.pcapng"))
    assert page.count("evidence.pcapng") == 2


def test_alerts_reach_the_siem(run, model, lab):
    index = lab.create()
    assert run("watch", two_attacks(), "--model", model, "--to", "lab", "--index", index)[0] == 0
    lab.wait_for(index, 2)


def test_a_refused_alert_is_reported_and_stops_no_other(run, model, splunk):
    index = splunk.create()
    arguments = "watch", two_attacks(), "--model", model, "--to", "lab", "--index", index
    splunk.server.misbehave("/services/collector/event", Reply(400, {"text": "Incorrect index", "code": 7}))
    code, out, err = run(*arguments)
    assert (code, len(out.splitlines())) == (3, 2) and "1 of 2 alerts did not reach lab" in err
    splunk.wait_for(index, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a capture"),
        ("absent.pcap", "absent.pcap: cannot be opened"),
        ("a --model absent.npz", "absent.npz"),
        ("a --model m.npz --train b", "already trained"),
        ("a --save a.pcap", "ends in .npz"),
        ("a --html a.pcap", "ends in .html"),
        ("a --inputs x", "--detector"),
        ("a --detector m.onnx --inputs x", "no such feature"),
        ("a --detector m.onnx --save m.npz", "for KitNET"),
        ("a --threshold nan", "finite"),
        ("- --train -", "Only one"),
    ],
)
def test_bad_options_are_named(run, arguments, message):
    code, out, err = run("watch", *arguments.split())
    assert (code, out) == (2, "") and message in err
