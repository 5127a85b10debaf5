"""Arrays under a JSON header, as an npz archive that is safe to open whoever made it."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tokenize import TokenError
from typing import Any

import numpy as np

from rulegen.core.errors import BadInput

MAX_HEADER_BYTES = 64 << 20
_MAX_ARRAYS = 1000
_MALFORMED = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError, TokenError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


def arrays_to_bytes(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    """The header needs a `version`."""
    archive = io.BytesIO()
    named: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}
    np.savez_compressed(archive, **named)
    return archive.getvalue()


@contextmanager
def stored_arrays(
    data: bytes, *, name: str, version: int, max_bytes: int, way_out: str
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """The header and the arrays of the file `name`, of at most this `version` and this size when unpacked.

    The block builds its object from them. Any error there, such as a missing key or a ValueError that it raises for a
    value out of range, is reported as damage to the file.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if len(members) > _MAX_ARRAYS or sum(member.file_size for member in members) > max_bytes:
                raise BadInput(f"{name} is damaged, or unpacks to over {max_bytes >> 20:,} MB. {way_out}")
            arrays = {member.filename.removesuffix(".npy"): _array(archive, member) for member in members}
        text = arrays.pop("header")
        if text.nbytes > MAX_HEADER_BYTES:
            raise ValueError("the header is too large")
        header = json.loads(text.tobytes())
        if header["version"] > version:
            raise BadInput(
                f"{name} has format version {header['version']}, and this rulegen reads up to {version}. "
                "Upgrade rulegen."
            )
        yield header, arrays
    except _MALFORMED as error:
        raise BadInput(f"{name} is damaged, or is a file of another kind. {way_out}") from error


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """Unlike `np.load`, this allocates nothing on the word of the array's own header."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("other methods unpack without a bound")
    with archive.open(member) as stream:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise ValueError("plain arrays need no later format")
        shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
        content = bytearray()
        while part := stream.read(1 << 20):  # which stops at the size that the archive declares
            content += part
    if dtype.kind not in "biuf" or min(shape, default=0) < 0:
        raise ValueError("not an array of numbers")
    return np.frombuffer(content, dtype).reshape(shape, order="F" if by_columns else "C")
