"""Rules learned on IoT-23 for CIM, and how quiet they are on another network's Zeek log.

Run `python -m benchmarks.other_network`.
"""

import tempfile
from pathlib import Path

from benchmarks.tasks import DATA, SEEDS, print_table, rulegen


def row(seed: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        pack, capture = Path(folder) / "pack", DATA / "raw" / "iot23-34-1.conn.log.labeled.gz"
        options = ("--label", "detailed-label", "--for", "cim", "--out", pack, "--seed", seed, "--json")
        report = rulegen("learn", capture, *options).json
        other = rulegen("backtest", pack, DATA / "raw" / "zeek-conn.log", "--json").json["overall"]
        queries = rulegen("compile", pack, "--target", "spl", "--schema", "cim").output.splitlines()
    recalls = ", ".join(f"{each['name']} {each['recall']:.2f}" for each in report["classes"])
    return [seed, len(queries), recalls, report["overall"]["fp"], f"{other['hits']} of {other['rows']}"]


if __name__ == "__main__":
    print_table(["Seed", "Rules", "Recall", "False hits", "Hits on the other network"], map(row, SEEDS))
