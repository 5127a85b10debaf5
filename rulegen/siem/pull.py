"""Events from a SIEM to a file."""

import os
import pickle
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from rulegen.core.progress import Progress, silent
from rulegen.data.buffers import table_of
from rulegen.data.columns import typed_column
from rulegen.data.kinds import common_type, is_list
from rulegen.data.options import ReadOptions
from rulegen.data.reading import Reading
from rulegen.data.write import EventWriter
from rulegen.siem.scope import Moment
from rulegen.siem.source import siem_source


@dataclass(frozen=True)
class PullResult:
    source: str
    out: str
    rows: int
    fields: list[str]
    notes: list[str]


def pull(
    profile: str,
    out: str | os.PathLike[str],
    *,
    index: str | None = None,
    since: Moment = None,
    until: Moment = None,
    sample: float = 1.0,
    fields: Sequence[str] | None = None,
    progress: Progress = silent,
) -> PullResult:
    """In flat memory. The file appears only when it holds every event."""
    with EventWriter(out) as writer, tempfile.TemporaryFile(dir=Path(out).parent) as spool:
        source, reading = siem_source(profile, index, since, until, sample, fields), Reading(ReadOptions(), None, [])
        # Batches wait, since one that holds only "1.10" cannot tell that a later one makes its field text.
        kinds: dict[str, pa.DataType] = {}
        sizes = []
        for batch in source.batches(reading, progress):
            for name in batch.columns:
                kind = typed_column(name, [batch], reading).type
                kinds[name] = common_type([kinds.get(name, pa.null()), kind.value_type if is_list(kind) else kind])
            pickle.dump(batch, spool, protocol=5)
            sizes.append(batch.rows)
        reading.note_infinities()
        spool.seek(0)
        for done, rows in enumerate(sizes):
            progress("Writing", done / len(sizes))
            batch = pickle.load(spool)  # a nameless file that only this run has written
            columns = {
                name: column if kinds[name] == pa.string() else typed_column(name, [batch], reading)
                for name, column in batch.columns.items()
            }
            writer.write(table_of(columns, rows))
    return PullResult(source.name, str(out), sum(sizes), list(kinds), reading.notes)
