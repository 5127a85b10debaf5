"""Arrow arrays to and from NumPy and Python, by their buffers.

`pa.array`, `pa.scalar`, `to_numpy` and Python values passed to compute functions all import pandas,
which takes longer than reading most files.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks > 1:
        return pa.concat_arrays(column.chunks)
    return column.chunk(0) if column.num_chunks else pa.nulls(0, column.type)


def table_of(columns: Mapping[str, pa.Array | pa.ChunkedArray], rows: int) -> pa.Table:
    """A table that knows its number of rows even when it has no columns."""
    if not columns:
        return pa.Table.from_arrays([pa.nulls(rows)], [""]).select([])
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if valid is None else _bitmap(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def from_strings(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode(errors="replace") for value in values]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int32, len(encoded)))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def lists_of(lengths: np.ndarray, items: pa.Array) -> pa.Array:
    """Lists without missing items. An empty list is missing."""
    offsets = offsets_of(lengths)
    if items.null_count:
        offsets = offsets_of(validity(items))[offsets]
        items = items.drop_null()
    buffers = [_bitmap(np.diff(offsets) > 0), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.list_(items.type), len(lengths), buffers, children=[items])


def list_lengths(lists: pa.Array) -> np.ndarray:
    return to_numpy(lists.value_lengths(), np.int32, missing=0)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def to_numpy(array: pa.Array, dtype: type, missing: float = np.nan) -> np.ndarray:
    """Numbers or booleans as `dtype`. The result may be a view of the array."""
    if pa.types.is_null(array.type) or not len(array):
        return np.full(len(array), missing).astype(dtype)
    if pa.types.is_boolean(array.type):
        values = _bits(array, 1)
    else:
        kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
        values = np.frombuffer(array.buffers()[1], f"{kind}{array.type.byte_width}", array.offset + len(array))
        values = values[array.offset :]
    if not array.null_count:
        return values.astype(dtype, copy=False)
    values = values.astype(dtype)
    values[~validity(array)] = missing
    return values


def validity(array: pa.Array) -> np.ndarray:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _bits(array, 0)


def blanked(array: pa.Array, missing: np.ndarray) -> pa.Array:
    """The array of numbers or text, with these rows missing too."""
    if not missing.any():
        return array
    valid = np.concatenate([np.zeros(array.offset, bool), validity(array) & ~missing])
    return pa.Array.from_buffers(array.type, len(array), [_bitmap(valid), *array.buffers()[1:]], offset=array.offset)


def text_bytes(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of a text array's cells, and the bytes that they index."""
    if not len(text):
        return np.zeros(1, np.int32), np.zeros(0, np.uint8)
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    cells = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return bounds - bounds[0] if bounds[0] else bounds, cells


def respelled(array: pa.Array, spell: Callable[..., str]) -> pa.Array:
    """Text made by calling `spell` once for each distinct value."""
    encoded = array.dictionary_encode()
    return from_strings([spell(value) for value in encoded.dictionary.to_pylist()]).take(encoded.indices)


def _bitmap(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _bits(array: pa.Array, buffer: int) -> np.ndarray:
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)
    return np.unpackbits(packed, count=array.offset + len(array), bitorder="little")[array.offset :].view(bool)
