"""Parquet files."""

import re
from collections.abc import Iterator

import pyarrow as pa

from rulegen.data.formats.frames import ROWS_PER_BATCH, arrow_batch
from rulegen.data.formats.nested import limit_fields
from rulegen.data.reading import Batch, Reading
from rulegen.data.sources import Source, damaged

_BATCH_BYTES = 128 << 20  # so that wide tables and long texts come in fewer rows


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
            limit_fields(source.name, parquet.metadata.num_columns)
            groups = [parquet.metadata.row_group(at) for at in range(parquet.metadata.num_row_groups)]
            source.count_unpacked(sum(max(group.num_rows, group.total_byte_size, 0) for group in groups))
            longest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
            rows = min(ROWS_PER_BATCH, _BATCH_BYTES // max(longest, 8 * len(wanted), 1) + 1)
            for batch in parquet.iter_batches(rows, columns=wanted):
                batch.validate(full=True)
                yield arrow_batch(source.name, batch, reading)
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise damaged(source.name, error) from error
