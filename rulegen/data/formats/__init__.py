"""File formats. Each module has `recognises(start)` and `read(source, reading)`, and one entry in a table here."""

from collections.abc import Iterator

from rulegen.core.errors import BadInput
from rulegen.data.formats import delimited, json_events, parquet, zeek
from rulegen.data.formats.text import Text
from rulegen.data.reading import Batch, Reading
from rulegen.data.sources import Source

BINARY_FORMATS = (parquet,)
TEXT_FORMATS = (zeek, json_events, delimited)  # the first that recognises the text reads it


def read_source(source: Source, reading: Reading) -> Iterator[Batch]:
    empty = True
    for batch in _reader(source, reading):
        if batch.rows:
            empty = False
            yield batch
    if empty:
        raise BadInput(f"{source.name}: the file has no rows of events. Export it again, or leave it out.")


def _reader(source: Source, reading: Reading) -> Iterator[Batch]:
    for binary in BINARY_FORMATS:
        if binary.recognises(source.head):
            return binary.read(source, reading)
    text = Text(source, reading)
    return next(form for form in TEXT_FORMATS if form.recognises(text.sample)).read(text, reading)
