"""The model in a pack: a forest, the fields that it reads, and benign rows to compare alerts with."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field, fields

import numpy as np

from rulegen.core.briefing import Briefing
from rulegen.core.derived import Derived, with_derived
from rulegen.core.errors import BadInput
from rulegen.core.features import Feature, feature_matrix
from rulegen.core.forest import Forest
from rulegen.core.stored_conditions import from_stored, to_stored
from rulegen.core.table import Table

FORMAT_VERSION = 1
_DAMAGED = "The model file is damaged or is not a rulegen model. Restore it, or run `rulegen learn` again."
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True, eq=False)
class Model:
    features: tuple[Feature, ...]
    derived: tuple[Derived, ...]
    forest: Forest
    reference: np.ndarray  # benign rows of the feature matrix
    threshold: float  # a score above it is an alert
    briefing: Briefing = field(default_factory=Briefing)

    def score(self, table: Table) -> np.ndarray:
        """The attack probability of each event."""
        return self.forest.score(feature_matrix(self.features, with_derived(table, self.derived)))

    def to_bytes(self) -> bytes:
        """An npz archive of plain arrays, one of which is a JSON header."""
        header = {
            "version": FORMAT_VERSION,
            "features": [{**vars(feature), "test": to_stored(feature.test)} for feature in self.features],
            "derived": [asdict(computed) for computed in self.derived],
            "threshold": float(self.threshold),
            "briefing": self.briefing.to_stored(),
        }
        archive = io.BytesIO()
        np.savez_compressed(
            archive,
            header=np.frombuffer(json.dumps(header).encode(), dtype=np.uint8),
            reference=np.ascontiguousarray(self.reference.T, dtype=float),  # columns compress better than rows
            **asdict(self.forest),
        )
        return archive.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Model:
        try:
            model = cls._read(data)
        except _READ_ERRORS as error:
            raise BadInput(_DAMAGED) from error
        if model.reference.shape[1:] != (len(model.features),) or not model.forest.is_sound(len(model.features)):
            raise BadInput(_DAMAGED)
        return model

    @classmethod
    def _read(cls, data: bytes) -> Model:
        with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["version"] > FORMAT_VERSION:
                raise BadInput(
                    f"The model has format version {header['version']}, and this rulegen reads up to "
                    f"{FORMAT_VERSION}. Upgrade rulegen."
                )
            return cls(
                tuple(Feature(**{key: from_stored(entry[key]) for key in entry}) for entry in header["features"]),
                tuple(Derived(**entry) for entry in header["derived"]),
                Forest(*(arrays[one.name] for one in fields(Forest))),
                arrays["reference"].T.astype(float),
                float(header["threshold"]),
                Briefing.from_stored(header.get("briefing", {})),
            )
