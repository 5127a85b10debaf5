"""`check` on fresh samples of the traffic that a pack was learned from, as they are and with one field broken."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from benchmarks.tasks import print_table, task_file
from rulegen.data.read import read_events
from rulegen.learning.learn import learn
from rulegen.upkeep.checks.check import check

TASKS = ("cicids-ddos", "cicids-all", "unsw-nb15", "ton-iot")
SIZES = (300, 3000, 10**9)
ROUNDS = 3


def fresh_samples(fresh: pa.Table) -> list[pa.Table]:
    """With labels, without them, and benign rows alone, as on a quiet day."""
    random = np.random.default_rng(0)
    benign = fresh.filter(pc.equal(fresh["label"], "benign")).drop_columns("label")
    return [
        table.take(random.permutation(len(table))[:size])
        for table in (fresh, fresh.drop_columns("label"), benign)
        for size in SIZES
        for _ in range(ROUNDS if size < len(table) else 1)
    ]


def is_named(pack: Path, table: pa.Table, field: str, column: pa.Array, kind: str) -> bool:
    findings = check(pack, table.set_column(table.column_names.index(field), field, column)).findings
    return {one.field for one in findings if one.kind == kind and one.fails} == {field}


def measure(task: str, develop: bool) -> list[object]:
    train, fresh = (read_events(task_file(task, part)).arrow for part in ("train", "test"))
    if develop:
        order = np.random.default_rng(0).permutation(len(train))
        train, fresh = (train.take(np.sort(half)) for half in np.array_split(order, 2))
    with tempfile.TemporaryDirectory() as folder:
        pack = Path(folder, "pack")
        learn(train, label="label", out=pack)
        samples = fresh_samples(fresh)
        quiet = sum(check(pack, sample).passed for sample in samples)
        fields = yaml.safe_load((pack / "pack.yml").read_text())["fields"]
        table = fresh.drop_columns("label")
        measures = [name for name, profile in fields.items() if profile.get("positive", 0) > 0.01]
        started = time.perf_counter()
        scaled = sum(is_named(pack, table, name, pc.multiply(table[name], 1e3), "field_rescaled") for name in measures)
        emptied = sum(is_named(pack, table, name, pa.nulls(len(table)), "field_gone") for name in fields)
        seconds = (time.perf_counter() - started) / (len(measures) + len(fields))
    counts = ((quiet, len(samples)), (scaled, len(measures)), (emptied, len(fields)))
    return [task, *(f"{part} of {whole}" for part, whole in counts), f"{seconds:.2f}"]


if __name__ == "__main__":
    header = ["Task", "Fresh samples that pass", "Fields x 1,000, named", "Emptied fields, named", "Seconds a check"]
    print_table(header, (measure(task, "--develop" in sys.argv) for task in TASKS))
