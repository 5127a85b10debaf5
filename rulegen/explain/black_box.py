"""Another detector in the forest's place, over a stream of batches."""

from __future__ import annotations

import numpy as np

from rulegen.explain.detectors import Detector

LONGEST_HISTORY = 32  # for a detector that takes any length
_CHUNK_ROWS = 2048


class BlackBox:
    """With history, it sees the events before each one in the stream, and benign rows before the stream's start."""

    def __init__(self, detector: Detector, threshold: float, reference: np.ndarray) -> None:
        self.detector, self.threshold = detector, threshold
        self._before = (detector.steps or LONGEST_HISTORY) - 1
        self._stream = np.resize(reference, (self._before, reference.shape[1]))

    def score(self, values: np.ndarray) -> np.ndarray:
        """The next events of the stream."""
        self._stream = np.vstack([self._stream[len(self._stream) - self._before :], values])
        steps, scores = np.arange(self._before + 1), np.empty(len(values))
        for start in range(0, len(values), _CHUNK_ROWS):
            rows = np.arange(start, min(start + _CHUNK_ROWS, len(values)))
            scores[rows] = self.detector.score(self._stream[rows[:, None] + steps])
        return scores

    def earlier(self, places: np.ndarray) -> list[np.ndarray]:
        """What came before each of these, among the events scored last."""
        return [self._stream[place : place + self._before] for place in places.tolist()]
