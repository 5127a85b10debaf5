"""The weights file: an npz archive of plain arrays, one of which is a JSON header."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict, dataclass
from math import prod
from pathlib import Path
from tokenize import TokenError

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.hunt.matching import network
from rulegen.hunt.matching.poirot import PoirotSettings
from rulegen.hunt.matching.sgmnet import VERDICT_SHAPES
from rulegen.hunt.matching.similarity import DIMENSIONS, WordVectors

FORMAT_VERSION = 1
MAX_BYTES = 4 << 20  # packed or unpacked; the largest vocabulary takes under an eighth of it
SHIPPED = Path(__file__).with_name("sgmnet.npz")
SHAPES = network.shapes() | VERDICT_SHAPES

_LARGEST_WEIGHT = 1e3
_READ_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError),  # of the archive
    *(SyntaxError, TokenError, KeyError, OverflowError, RuntimeError, TypeError, ValueError),  # of the headers
)


@dataclass(frozen=True, eq=False)
class Weights:
    words: WordVectors
    parameters: network.Parameters
    threshold: float
    poirot: PoirotSettings  # the baseline, tuned on the same pairs
    poirot_threshold: float

    def to_bytes(self) -> bytes:
        header = {
            "version": FORMAT_VERSION,
            "vocabulary": self.words.vocabulary,
            "threshold": self.threshold,
            "poirot": asdict(self.poirot),
            "poirot_threshold": self.poirot_threshold,
        }
        archive = io.BytesIO()
        np.savez_compressed(
            archive,
            allow_pickle=False,
            header=np.frombuffer(json.dumps(header).encode(), np.uint8),
            vectors=self.words.vectors.astype(np.float16),
            parameters=np.concatenate([self.parameters[name].ravel() for name in SHAPES], dtype=np.float32),
        )
        return archive.getvalue()


def load_weights(path: Path) -> Weights:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Name sgmnet, poirot or a file from `rulegen train-hunt`.") from error
    try:
        return _parsed(data, path)
    except _READ_ERRORS as error:
        raise BadInput(f"{path} is damaged or is no weights file. Make one with `rulegen train-hunt`.") from error


def _parsed(data: bytes, path: Path) -> Weights:
    if len(data) > MAX_BYTES:
        raise ValueError("too large")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        header = json.loads(_array(archive, "header", np.uint8).tobytes())
        if header["version"] > FORMAT_VERSION:
            raise BadInput(
                f"{path} has format version {header['version']}, and this rulegen reads up to {FORMAT_VERSION}. "
                "Upgrade rulegen."
            )
        vectors, flat = _array(archive, "vectors", np.float16), _array(archive, "parameters", np.float32)
    vocabulary = tuple(map(str, header["vocabulary"]))
    poirot = PoirotSettings(**{name: float(value) for name, value in dict(header["poirot"]).items()})
    thresholds = float(header["threshold"]), float(header["poirot_threshold"])
    if not (
        all((np.abs(values) <= _LARGEST_WEIGHT).all() for values in (vectors, flat))
        and all(0 <= share <= 1 for share in (*thresholds, poirot.decay, poirot.name_share))
        and poirot.sharpness > 0
    ):
        raise ValueError("out of range")
    parts = np.split(flat, np.cumsum([prod(shape) for shape in SHAPES.values()])[:-1])
    return Weights(
        WordVectors(vocabulary, vectors.reshape(len(vocabulary), DIMENSIONS).astype(np.float32)),
        {name: part.reshape(shape) for (name, shape), part in zip(SHAPES.items(), parts, strict=True)},
        thresholds[0],
        poirot,
        thresholds[1],
    )


def _array(archive: zipfile.ZipFile, name: str, dtype: type) -> np.ndarray:
    """Unlike `np.load`, this allocates nothing on the header's word."""
    if archive.getinfo(f"{name}.npy").compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("other methods unpack without a bound")
    with archive.open(f"{name}.npy") as member:
        stream = io.BytesIO(member.read(MAX_BYTES))
    np.lib.format.read_magic(stream)
    shape, _, declared = np.lib.format.read_array_header_1_0(stream)
    if declared != dtype:
        raise ValueError("another type")
    return np.frombuffer(stream.read(), dtype).reshape(shape)
