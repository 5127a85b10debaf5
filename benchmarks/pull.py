"""Pulling beside the client's own scan helper: `python -m benchmarks.pull [--rows N]`.

Simulated flows are loaded into the OpenSearch that RULEGEN_TEST_OPENSEARCH names (`.ci/opensearch start` prints it).
Each side is a whole process. `rulegen pull` writes a Parquet file; the helper fills a DataFrame, with its default page
and with the largest that the server allows. A pull of a quarter of the rows shows whether memory grows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet

from connectors.elastic.bulk import write_events
from connectors.elastic.connection import OpenSearch
from rulegen.data.simulator import simulate

SCAN = """
import sys, pandas, opensearchpy
url, index, size, rows = sys.argv[1:]
hits = opensearchpy.helpers.scan(opensearchpy.OpenSearch(url, timeout=120), index=index, size=int(size))
assert len(pandas.DataFrame(hit["_source"] for hit in hits)) == int(rows)
"""
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


@contextmanager
def loaded(url: str, rows: int, shards: int) -> Iterator[str]:
    cluster, index = OpenSearch(url, timeout=600), f"rulegen-benchmark-{uuid.uuid4().hex[:10]}"
    settings = {"number_of_shards": shards, "number_of_replicas": 0, "refresh_interval": -1}
    # Neither side searches by a field, so none is indexed, which makes loading quicker.
    cluster.request("PUT", f"/{index}", body={"settings": settings, "mappings": {"dynamic": False}})
    try:
        flows = (flow for batch in simulate(rows).to_batches(10_000) for flow in batch.to_pylist())
        assert write_events(cluster, index, flows).count == rows
        cluster.request("POST", f"/{index}/_refresh")
        yield index
    finally:
        cluster.request("DELETE", f"/{index}")


def measured(*arguments: object) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes."""
    start = time.perf_counter()
    said = subprocess.check_output([sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)])
    cpu, peak = map(float, said.split())
    return time.perf_counter() - start, cpu, peak


def compare(url: str, index: str, rows: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        profiles, out = Path(folder, "profiles.yml"), Path(folder, "flows.parquet")
        profiles.write_text(json.dumps({"profiles": {"lab": {"type": "opensearch", "url": url}}}))
        os.environ["RULEGEN_CONFIG"] = str(profiles)
        pull = ["-m", "rulegen", "pull", "lab", "--index", index, "--out", out]
        sides = {
            "rulegen pull, a quarter": [*pull, "--sample", 0.25],
            "scan": ["-c", SCAN, url, index, 1000, rows],
            "scan, pages of 10,000": ["-c", SCAN, url, index, 10_000, rows],
            "rulegen pull": pull,
        }
        rounds = [{name: measured(*arguments) for name, arguments in sides.items()} for _ in range(repeats)]
        assert len(pyarrow.parquet.read_table(out, columns=["uid"])["uid"].unique()) == rows
    best = {name: min(one[name] for one in rounds) for name in sides}
    for name, (seconds, cpu, peak) in best.items():
        ratio = f"{seconds / best['rulegen pull'][0]:5.2f}x rulegen's time" if name.startswith("scan") else ""
        print(f"{name:<24} {seconds:6.1f} s {cpu:6.1f} s of CPU {peak:6.0f} MB {ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--shards", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=2, help="the best of this many rounds counts")
    options = parser.parse_args()
    if not (url := os.environ.get("RULEGEN_TEST_OPENSEARCH")):
        parser.error("set RULEGEN_TEST_OPENSEARCH to what `.ci/opensearch start` prints")
    with loaded(url, options.rows, options.shards) as index:
        compare(url, index, options.rows, options.repeats)


if __name__ == "__main__":
    main()
