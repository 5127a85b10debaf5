"""Input that is kept on disk gives the pack that it gives in memory."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rulegen.data import disk_table, events
from rulegen.data.disk_table import DiskTable
from rulegen.data.options import ReadOptions
from rulegen.data.read import read_events
from rulegen.data.simulator import simulate
from rulegen.learning.learn import learn

SMALL_BATCHES = ReadOptions(batch_bytes=100_000)


@pytest.fixture(scope="module")
def flows(tmp_path_factory):
    frame, path = simulate(8000, 0).to_pandas(), tmp_path_factory.mktemp("large") / "flows.csv"
    frame.assign(ts=pd.to_datetime(frame.ts, unit="s")).to_csv(path, index=False)
    return path


def spill(monkeypatch):
    monkeypatch.setattr(disk_table, "MEMORY_BYTES", 200_000)
    monkeypatch.setattr(events, "_SLICE", 3000)


def test_a_table_on_disk_gives_the_same_columns_and_rows(flows, monkeypatch):
    whole = read_events(flows)
    spill(monkeypatch)
    spilled = read_events(flows, options=SMALL_BATCHES, may_spill=True)
    assert isinstance(spilled.arrow, DiskTable) and spilled.fingerprint == whole.fingerprint
    first, second = pa.array(np.random.default_rng(0).integers(8000, size=500)), pa.array([499, 0, 7, 7])
    for name in whole.arrow.column_names:
        assert spilled.arrow[name].equals(whole.arrow[name])
        assert spilled.arrow.take(first).take(second)[name].equals(whole.arrow.take(first).take(second)[name])


@pytest.mark.parametrize("options", [{}, {"by": "id.orig_h", "window": "10m"}])
def test_the_pack_is_the_same(flows, options, tmp_path, monkeypatch):
    def learned(name):
        learn(flows, label="label", max_fpr=0.01, out=tmp_path / name, options=SMALL_BATCHES, **options)
        return {file.name: file.read_bytes() for file in (tmp_path / name).rglob("*.*")}

    in_memory = learned("memory")
    spill(monkeypatch)
    assert learned("disk") == in_memory
