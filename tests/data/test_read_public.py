"""The public files load as they are, with the rows that the standard library counts in them."""

import gzip
import json
import zipfile

import pytest

from rulegen.data.read import read_events
from rulegen.data.times import epoch_seconds
from tests.public_data import public

# Each file's lines that are no events, comments aside, and its time field.
FILES = {
    "raw/aws-vpc.log": (1, "start"),
    "raw/cicids2017-improved/DDoS_5000.csv.gz": (1, "Timestamp"),
    "raw/cicids2017-original.csv.gz": (1, None),
    "raw/ctu-labelled.binetflow": (1, "StartTime"),
    "raw/ecs-panos.json": (0, "@timestamp"),
    "raw/ecs-suricata-alerts.json": (0, "@timestamp"),
    "raw/iot23-34-1.conn.log.labeled.gz": (0, "ts"),
    "raw/iot23-44-1.csv.gz": (1, "ts"),
    "raw/nfdump.csv.gz": (4, "ts"),
    "raw/suricata-eve.json.gz": (0, "timestamp"),
    "raw/zeek-conn.json.log": (0, "ts"),
    "raw/zeek-conn.log": (0, "ts"),
    "raw/zeek-dns.log": (0, "ts"),
    "tasks/drebin/train.csv.gz": (1, None),
    "tasks/ton-iot/train.csv.gz": (1, None),
    "provenance/otrf/techniques/psh_lsass_memory_dump_comsvcs.zip": (0, "TimeCreated"),
}


def count_entries(path):
    content = path.read_bytes()
    if path.suffix == ".json":
        return len(json.loads(content))
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            content = archive.read(archive.namelist()[0])
    lines = (gzip.decompress(content) if path.suffix == ".gz" else content).splitlines()
    return sum(not line.startswith(b"#") for line in lines)


@pytest.mark.parametrize("name", FILES)
def test_public_file_loads(name):
    other_lines, time_field = FILES[name]
    table = read_events(public(name)).table
    assert table.rows == count_entries(public(name)) - other_lines
    if time_field:
        assert 1.3e9 < epoch_seconds(table.get(time_field), time_field).max() < 1.8e9


def test_labels_after_spaces_are_fields():
    arrow = read_events(public("raw/iot23-34-1.conn.log.labeled.gz")).arrow
    assert arrow.select(["label", "detailed-label"])[:1].to_pylist() == [{"label": "Benign", "detailed-label": "-"}]
