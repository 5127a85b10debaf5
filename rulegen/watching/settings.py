"""What a user can ask of `watch`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rulegen.core.errors import BadInput

Source = str | os.PathLike[str]


@dataclass(frozen=True)
class WatchSettings:
    train: Source | None = None  # a benign capture; without it or a model, the stream's start is learned from
    model: Source | None = None
    save: Source | None = None
    detector: Any = None  # an ONNX file, a scikit-learn estimator or a function, in KitNET's place
    inputs: Sequence[str] = ()  # what that detector reads; the default is AfterImage's 100 features
    threshold: float | None = None
    evidence: Source | None = "rulegen-evidence"  # None saves nothing
    evidence_limit: float = 1000  # MB, with what the folder already holds
    seed: int = 0

    def __post_init__(self) -> None:
        if self.model and self.train:
            raise BadInput("--model is already trained. Leave out --train, or --model.")
        if self.detector is not None and (self.model or self.save):
            raise BadInput("--model and --save are for KitNET. Leave them out, or --detector.")
        if self.inputs and self.detector is None:
            raise BadInput("--inputs says what your own detector reads. Name that with --detector.")
        if self.threshold is not None and not np.isfinite(self.threshold):
            raise BadInput("--threshold must be a finite number.")
        if self.save and (Path(self.save).suffix != ".npz" or not Path(self.save).parent.is_dir()):
            raise BadInput(f"--save {self.save}: name a file that ends in .npz, in a folder that exists.")
