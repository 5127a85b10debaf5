"""An ONNX model as a detector. It needs the `onnx` extra."""

from pathlib import Path
from typing import Any

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.explain.detectors import Detector, benign_position

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


def onnx_detector(path: Path, benign: object = None) -> Detector:
    """The model's one input is (events, features) or (events, steps, features).

    Its first output that is not a label holds a score for each event, or a probability for each class. `benign` is the
    benign class, which is its column's number where classes have no names.
    """
    session = _session(path)
    inputs = session.get_inputs()
    outputs = [output.name for output in session.get_outputs() if "float" in output.type or "double" in output.type]
    if len(inputs) != 1 or inputs[0].type not in _INPUT_TYPES or len(inputs[0].shape) not in (2, 3) or not outputs:
        raise BadInput(
            f"{path} is not a detector. Export it with one float input, of (events, features) or "
            "(events, steps, features), and a float output."
        )
    name, dtype = inputs[0].name, _INPUT_TYPES[inputs[0].type]
    batch, *window, width = (size if isinstance(size, int) else None for size in inputs[0].shape)
    if batch not in (None, 1):
        raise BadInput(f"{path} takes exactly {batch} events at a time. Export it with a dynamic first axis.")

    def run(values: np.ndarray) -> np.ndarray:
        try:
            output = session.run(outputs[:1], {name: values})[0]
        except Exception as error:  # its errors have no common root
            raise BadInput(f"{path} fails on these events ({str(error)[:200]}). Export it again.") from error
        return _suspicion(output, benign)

    def score(values: np.ndarray) -> np.ndarray:
        if width not in (None, values.shape[-1]):
            raise BadInput(f"{path} reads {width} features, not {values.shape[-1]}. Give those it was trained on.")
        values = (values[:, None] if window == [1] else values).astype(dtype)
        return np.concatenate([run(event[None]) for event in values]) if batch else run(values)

    return Detector(score, window[0] if window else 1)


def _session(path: Path) -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise BadInput(f"Reading {path} needs ONNX Runtime. Run `pip install 'rulegen[onnx]'`.") from error
    onnxruntime.disable_telemetry_events()
    try:
        # Its fallback would print to stdout, among the results.
        session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"], enable_fallback=False)
        for end in (*session.get_inputs(), *session.get_outputs()):
            repr((end.name, end.shape))  # which fails on names that are not text
        return session
    except Exception as error:  # its errors have no common root
        raise BadInput(f"{path} cannot be read as an ONNX model. Check the path, or export it again.") from error


def _suspicion(output: Any, benign: object) -> np.ndarray:
    if isinstance(output, list):  # a mapping of classes for each event, as scikit-learn's classifiers are exported
        classes, table = list(output[0]), np.array([list(event.values()) for event in output])
    else:
        table = output[:, -1] if output.ndim == 3 else output.reshape(len(output), -1)
        classes = list(range(table.shape[1]))
    return table[:, 0] if len(classes) == 1 else 1 - table[:, benign_position(classes, benign)]
