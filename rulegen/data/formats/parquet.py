"""Parquet files."""

import re
from collections.abc import Iterator

import pyarrow as pa

from rulegen.data.formats.frames import ROWS_PER_BATCH, arrow_batch
from rulegen.data.reading import Batch, Reading
from rulegen.data.sources import Source, damaged


def recognises(start: bytes) -> bool:
    return re.match(rb"PAR1[\x00-\x08\x0e-\x1f]", start) is not None


def read(source: Source, reading: Reading) -> Iterator[Batch]:
    import pyarrow.parquet

    with source.seekable() as file:
        try:
            parquet = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
            wanted = [
                field.name
                for field in parquet.schema_arrow
                if not field.name.startswith("__index_level_")
                and (pa.types.is_nested(field.type) or reading.wants(field.name.strip()))
            ]
            for batch in parquet.iter_batches(ROWS_PER_BATCH, columns=wanted):
                batch.validate(full=True)
                yield arrow_batch(source.name, batch, reading)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise damaged(source.name, error) from error
