"""Host logs, from files, tables or a SIEM, as one provenance graph."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rulegen.core.errors import BadInput
from rulegen.core.progress import Progress, silent
from rulegen.data.options import DEFAULTS, ReadOptions
from rulegen.data.read import read_batches, siem_addresses
from rulegen.data.reading import Reading
from rulegen.data.sources import Source, files_in, opened, unpacked
from rulegen.hunt.graph.assemble import assemble
from rulegen.hunt.graph.collector import Collector
from rulegen.hunt.graph.graph import Account, ProvenanceGraph
from rulegen.hunt.graph.logs import LogReader
from rulegen.hunt.graph.records import Records, source_records, table_records

if TYPE_CHECKING:
    from rulegen.data.read import Data


def build_graph(
    data: Data | ProvenanceGraph, options: ReadOptions | None = None, *, progress: Progress = silent
) -> ProvenanceGraph:
    """One edge for each thing that an event tells of. `graph.account` says what was skipped, and why."""
    if isinstance(data, ProvenanceGraph):
        return data
    inputs = list(data) if isinstance(data, Sequence) and not isinstance(data, str) else [data]
    reading = Reading(options or DEFAULTS, None, [])
    collector = Collector(reading.options)
    reader = LogReader(collector)
    for name, records in _sources(inputs, reading, progress):
        reading.sources.append(name)
        reader.read(name, records)
    reader.finish()
    graph = assemble(collector, collector.rows(), Account(reader.events, {}, reading.notes, reading.sources))
    progress("Reading", 1.0)
    return graph


def _sources(inputs: list, reading: Reading, progress: Progress) -> Iterator[tuple[str, Records]]:
    paths = [one for one in inputs if isinstance(one, str | os.PathLike) and not siem_addresses(one)[0]]
    files = list(dict.fromkeys(file.absolute() for one in paths if one != "-" for file in files_in(Path(one))))
    root = os.path.commonpath([file.parent for file in files]) if files else ""
    for file in files:
        with opened(file) as stream:
            for source in unpacked(Source(file.relative_to(root).as_posix(), stream, on_disk=file.stat().st_size > 0)):
                yield source.name, source_records(source, reading)
