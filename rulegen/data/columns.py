"""One type for a field, from its pieces in any number of batches."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rulegen.core.errors import BadInput
from rulegen.data.buffers import from_numpy, list_lengths, lists_of, text_bytes, to_numpy, validity
from rulegen.data.kinds import EXACT_INTEGERS, common_type, finite, is_list, widened
from rulegen.data.numerals import (
    NUMBER,
    POINT,
    UnclearDecimalMark,
    as_numbers,
    matching,
    without_placeholders,
)
from rulegen.data.reading import Batch, Reading

_MOSTLY = 0.9
_ROUNDED_SIZE = r"\d[\d.,]* ?([KMGT]i?)?B"


def typed_column(name: str, batches: Sequence[Batch], reading: Reading) -> pa.ChunkedArray:
    """Numbers if every value spells one, booleans likewise, and otherwise text as it was written."""
    pieces = [batch.columns[name] if name in batch.columns else pa.nulls(batch.rows) for batch in batches]
    items = [piece.flatten() if is_list(piece.type) else piece for piece in pieces]
    if any(piece.type == pa.string() for piece in items):
        items = _numbers(name, items, batches, reading) or _booleans(items) or _noting_strays(name, items, reading)
    if common_type(piece.type for piece in items) == pa.float64():
        for index, piece in enumerate(items):
            if piece.type == pa.float64():
                items[index], infinities = finite(piece)
                reading.infinities[name] += infinities
    pieces = [
        lists_of(list_lengths(piece), values) if is_list(piece.type) else values
        for piece, values in zip(pieces, items, strict=True)
    ]
    kind = common_type(piece.type for piece in pieces)
    return pa.chunked_array([widened(piece, kind) for piece in pieces], kind)


def narrowed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Floats that are all whole as integers, so that 5 and 5.0 give the same table."""
    if column.type != pa.float64():
        return column
    chunks = []
    for chunk in column.chunks:
        values = to_numpy(chunk, np.float64, missing=0)
        if (values != np.rint(values)).any() or (np.abs(values) >= EXACT_INTEGERS).any():
            return column
        chunks.append(from_numpy(values.astype(np.int64), validity(chunk)))
    return pa.chunked_array(chunks, pa.int64())


def _numbers(name: str, pieces: list[pa.Array], batches: Sequence[Batch], reading: Reading) -> list[pa.Array] | None:
    numbers, unclear, grouped = [], None, False
    for piece, batch in zip(pieces, batches, strict=True):
        mark = batch.decimal_marks.get(name)
        if piece.type == pa.string():
            try:
                text, piece = piece, as_numbers(piece, mark, placeholders=not reading.is_label(name))
            except UnclearDecimalMark as error:
                unclear = unclear or f"{batch.source}: {error.args[0]!r} in {name!r}"
                continue
            grouped = grouped or (piece is not None and mark == POINT and _has_comma(text))
        if piece is None or piece.type == pa.bool_():
            return None
        numbers.append(piece)
    if unclear:
        raise BadInput(
            f"{unclear} could have a decimal mark or a thousands separator. "
            "Name the file's decimal mark with --decimal . or --decimal ,"
        )
    if grouped:
        reading.note(f"commas in {name!r} read as thousands separators")
    # Placeholders alone do not make a field numeric: "None" may be all that a text field says.
    return numbers if name in reading.numeric or any(piece.null_count < len(piece) for piece in numbers) else None


def _has_comma(text: pa.Array) -> bool:
    return bool((text_bytes(text)[1] == ord(",")).any())


def _booleans(pieces: list[pa.Array]) -> list[pa.Array] | None:
    for piece in pieces:
        if piece.type == pa.bool_() or piece.null_count == len(piece):
            continue
        if piece.type != pa.string():
            return None
        for part in (piece[:16], piece):  # most text fails at once
            if matching(part, "(?i:true|false)").sum() < len(part) - part.null_count:
                return None
    if all(piece.null_count == len(piece) for piece in pieces):
        return None
    return [piece.cast(pa.bool_()) for piece in pieces]


def _noting_strays(name: str, pieces: list[pa.Array], reading: Reading) -> list[pa.Array]:
    """Say so when a few words keep a field of numbers from being numeric."""
    texts = [piece for piece in pieces if piece.type == pa.string() and piece.null_count < len(piece)]
    if reading.is_label(name) or not texts:
        return pieces
    first = without_placeholders(texts[0][:256]).drop_null()
    if len(first) and "byte" in name.lower() and matching(first, _ROUNDED_SIZE).all():
        message = (
            f"{name!r} holds rounded sizes such as {first[0].as_py()!r}, as Kibana shows them. "
            "Set the field's format to Number in the data view and export again, or use `rulegen pull`."
        )
        reading.refuse(name, message)
        reading.note(message)
    numbers = sum(len(piece) - piece.null_count for piece in pieces if piece.type in (pa.int64(), pa.float64()))
    if not numbers and not matching(texts[0].drop_null()[:16], NUMBER).any():
        return pieces
    strays = []
    for text in map(without_placeholders, texts):
        numeric = matching(text, NUMBER)
        numbers += int(numeric.sum())
        strays.append(text.filter(from_numpy(validity(text) & ~numeric)))
    words = pa.concat_arrays(strays)
    if len(words) and numbers >= _MOSTLY * (numbers + len(words)):
        start = f"{name!r} is mostly numbers, but is read as text because of values such as "
        if not any(note.startswith(start) for note in reading.notes):
            reading.note(f"{start}{words[0].as_py()[:40]!r}")
    return pieces
