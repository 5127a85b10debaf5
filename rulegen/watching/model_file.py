"""A KitNET baseline as a file: an npz archive of plain arrays, never a pickle."""

import os
from dataclasses import fields
from typing import Any

import numpy as np

from rulegen.core.stored_arrays import arrays_to_bytes, stored_arrays
from rulegen.core.whole_file import whole_file
from rulegen.explain.detectors import Detector
from rulegen.packets.detector_inputs import INPUT_NAMES
from rulegen.packets.kitnet import Autoencoders, KitNet
from rulegen.watching.baseline import Baseline

FORMAT_VERSION = 1
_MAX_BYTES = 8 << 20  # a real one has a thirtieth of this
_WAY_OUT = "Make a model with `rulegen watch --train BENIGN --save FILE.npz`."
_LAYERS = ("ensemble", "output")
_FIGURES = ("threshold", "lone_threshold", "packets", "seconds")


def save_baseline(baseline: Baseline, path: str | os.PathLike[str]) -> None:
    kitnet = baseline.kitnet
    assert kitnet is not None
    header = {"version": FORMAT_VERSION, "inputs": INPUT_NAMES} | {name: getattr(baseline, name) for name in _FIGURES}
    arrays = {f"{layer}_{name}": values for layer in _LAYERS for name, values in vars(getattr(kitnet, layer)).items()}
    arrays |= {"ceiling": kitnet.ceiling, "reference": baseline.reference, "usual": baseline.usual}
    with whole_file(path) as file:
        file.write(arrays_to_bytes(header, arrays))


def load_baseline(path: str | os.PathLike[str]) -> Baseline:
    with open(path, "rb") as file:
        data = file.read(_MAX_BYTES)
    with stored_arrays(data, name=str(path), version=FORMAT_VERSION, max_bytes=_MAX_BYTES, way_out=_WAY_OUT) as stored:
        return _baseline(*stored)


def _baseline(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Baseline:
    figures = {name: float(header[name]) for name in _FIGURES}
    _require(tuple(header["inputs"]) == INPUT_NAMES and np.isfinite(list(figures.values())).all())
    _require(all(np.isfinite(values).all() for name, values in arrays.items() if name != "ceiling"))
    layers, width = [], len(INPUT_NAMES)
    for layer in _LAYERS:
        found = Autoencoders(*(arrays[f"{layer}_{one.name}"] for one in fields(Autoencoders)))
        _require({one.shape for one in (found.cluster, found.low, found.span, found.output_bias)} == {(width,)})
        _require(found.weights.shape == (width, len(found.hidden_bias)) and found.hidden_bias.ndim == 1)
        clusters = np.unique(found.cluster)
        _require(found.cluster.dtype.kind == "i" and (clusters == np.arange(len(clusters))).all())
        _require((found.span > 0).all() and len(found.hidden_bias) <= width)
        layers.append(found)
        width = len(clusters)
    ceiling, reference = arrays["ceiling"], arrays["reference"]
    _require(ceiling.shape == reference.shape[1:] == (len(INPUT_NAMES),) and len(reference) and (ceiling > 0).all())
    kitnet = KitNet(ceiling, *layers)
    threshold, lone_threshold, packets, seconds = figures.values()
    usual = arrays["usual"]
    return Baseline(Detector(kitnet), threshold, lone_threshold, reference, usual, int(packets), seconds, kitnet)


def _require(holds: object) -> None:
    if not holds:
        raise ValueError("the arrays do not fit together")
