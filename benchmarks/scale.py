"""Time and memory on very large inputs: `python -m benchmarks.scale [backtest] [learn] [--rows N]`.

The flows are simulated, a million at a time, each million on its own days.
"""

import argparse
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from benchmarks.tasks import print_table, rulegen
from rulegen.data.simulator import DAYS, simulate
from tests.sigma_examples import correlation, sigma

BLOCK = 1_000_000
RULES = {
    "unanswered": sigma({"conn_state": "S0"}, top={"title": "Unanswered"}),
    "upload": sigma({"proto": "tcp", "orig_bytes|gte": 100_000}, top={"title": "Upload"}),
    "tcp": sigma({"proto": "tcp"}, top={"name": "tcp"}),
    "ports": correlation("value_count", ["tcp"], {"gte": 20, "field": "id.resp_p"}, by=["id.orig_h"]),
    "flows": correlation("event_count", ["tcp"], {"gte": 100}, by=["id.orig_h"], id="many flows"),
}


def write_flows(path: Path, rows: int, spoofed: bool = False) -> Path:
    """`spoofed` gives every flow a source of its own, which makes as many entities and windows as rows."""
    blocks = [simulate(min(rows, BLOCK), seed) for seed in range(min(10, -(-rows // BLOCK)))]
    with pyarrow.parquet.ParquetWriter(path, blocks[0].schema) as writer:
        for number in range(-(-rows // BLOCK)):
            block = blocks[number % len(blocks)]
            suffix = pa.array(np.arange(len(block)) + number * BLOCK).cast(pa.string())
            changed = {"ts": pc.add(block["ts"], number * DAYS * 86_400)}
            if spoofed:
                changed["id.orig_h"] = pc.binary_join_element_wise(block["id.orig_h"], suffix, ":")
            for name, column in changed.items():
                block = block.set_column(block.column_names.index(name), name, column)
            writer.write_table(block, row_group_size=1 << 17)
    return path


def written_apart(path: Path, rows: int, spoofed: bool = False) -> Path:
    """In another process, as a command's peak memory starts from that of its parent."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(write_flows, path, rows, spoofed).result()


def backtests(folder: Path, rows: int) -> Iterator[list[object]]:
    (folder / "rules").mkdir()
    for name, text in RULES.items():
        (folder / "rules" / f"{name}.yml").write_text(text)
    for spoofed in (False, True):
        for size in (rows // 10, rows):
            flows = written_apart(folder / "flows.parquet", size, spoofed)
            run = rulegen("backtest", folder / "rules", flows, "--label", "label", "--json")
            assert run.json["overall"]["rows"] == size
            what = "`backtest`, two rules and two correlations" + ", every source distinct" * spoofed
            yield [what, f"{size:,}", f"{run.seconds:.1f}", f"{run.megabytes:,.0f}"]


def learnings(folder: Path, rows: int) -> Iterator[list[object]]:
    for size in (rows // 10, rows):
        flows = written_apart(folder / "flows.parquet", size)
        run = rulegen("learn", flows, "--label", "label", "--out", folder / f"pack{size}", "--json")
        assert run.json["data"]["training_rows"] + run.json["data"]["test_rows"] == size
        yield ["`learn`", f"{size:,}", f"{run.seconds:.1f}", f"{run.megabytes:,.0f}"]


def main() -> None:
    parts = {"backtest": (backtests, 50 * BLOCK), "learn": (learnings, 10 * BLOCK)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int)
    chosen = parser.parse_args()

    def rows() -> Iterator[list[object]]:
        for measure, size in map(parts.__getitem__, chosen.parts):
            with tempfile.TemporaryDirectory() as folder:
                yield from measure(Path(folder), chosen.rows or size)

    print_table(["Command", "Rows", "Seconds", "Peak MB"], rows())


if __name__ == "__main__":
    main()
