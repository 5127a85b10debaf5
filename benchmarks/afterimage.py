"""From a capture to Parquet on one core, against AfterImage in plain Python. Run `python -m benchmarks.afterimage`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.plain_afterimage import plain_features
from benchmarks.tasks import print_table, rulegen
from rulegen.packets import simulator
from rulegen.packets.batch import concatenate
from rulegen.packets.pcapng import write_pcapng
from rulegen.packets.read import PacketReader

PACKETS, PEER_PACKETS, RUNS = 1_000_000, 20_000, 3
LEAST_RATE, LEAST_SHARE_IN_FLOOD = 150_000, 0.5
USUAL, FLOOD = "200 clients", "95% spoofed SYN flood"


def write_captures(folder: Path) -> None:
    write_pcapng(folder / USUAL, simulator.benign(PACKETS, rate=2000, clients=200))
    flood = simulator.syn_flood(PACKETS * 19 // 20, start=simulator.START)
    write_pcapng(folder / FLOOD, simulator.mix(simulator.benign(PACKETS // 20, rate=250), flood)[0])


def peer_rate(capture: Path) -> float:
    """The peer is handed decoded packets and writes nothing, and its start-up is not counted."""
    batches = []
    for batch in PacketReader(capture):
        batches.append(batch)
        if batch.id[-1] >= PEER_PACKETS:
            break
    packets = concatenate(batches)[:PEER_PACKETS]
    started = time.process_time()
    return sum(1 for _ in plain_features(packets)) / (time.process_time() - started)


def main() -> None:
    if sys.argv[1:2] == ["write"]:
        write_captures(Path(sys.argv[2]))
        return
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, as a child starts with its parent's peak memory.
        subprocess.run([sys.executable, "-m", "benchmarks.afterimage", "write", folder], check=True)
        runs = {
            traffic: min(
                (rulegen("features", folder / traffic, "--out", folder / "features.parquet") for _ in range(RUNS)),
                key=lambda run: run.seconds,
            )
            for traffic in (USUAL, FLOOD)
        }
        peers = {traffic: peer_rate(folder / traffic) for traffic in runs}
    rates = {traffic: PACKETS / run.seconds for traffic, run in runs.items()}
    print_table(
        ("Simulated traffic", "Packets/s, whole command", "MB", "Plain Python, features alone", "Ratio"),
        (
            (key, f"{rate:,.0f}", f"{runs[key].megabytes:.0f}", f"{peers[key]:,.0f}", f"{rate / peers[key]:.0f}")
            for key, rate in rates.items()
        ),
    )
    print(f"The flood runs at {rates[FLOOD] / rates[USUAL]:.0%} of the usual rate.")
    if rates[USUAL] < LEAST_RATE or rates[FLOOD] < LEAST_SHARE_IN_FLOOD * rates[USUAL]:
        raise SystemExit("A target was missed.")


if __name__ == "__main__":
    main()
