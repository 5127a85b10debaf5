"""A user's own detector in KitNET's place."""

from collections.abc import Sequence
from typing import Any

from rulegen.core.errors import BadInput
from rulegen.explain.detectors import Detector
from rulegen.explaining.detector import load_detector
from rulegen.packets.afterimage import FEATURE_NAMES
from rulegen.packets.detector_inputs import INPUT_NAMES


def packet_detector(source: Any, inputs: Sequence[str]) -> Detector | None:
    """It is handed only its `inputs`, in their order: by default, the columns that `rulegen features` writes."""
    if source is None:
        return None
    places = {name.lower(): place for place, name in enumerate(INPUT_NAMES)}
    if unknown := [name for name in inputs if name.lower() not in places]:
        raise BadInput(f"--inputs {unknown[0]}: packets have no such feature. Use the names that `features` writes.")
    columns, own = [places[name.lower()] for name in inputs or FEATURE_NAMES], load_detector(source)
    return Detector(lambda rows: own.function(rows[..., columns].astype(float)), own.steps)
