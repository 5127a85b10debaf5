"""How much of the traffic before an alert it takes to keep the score."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rulegen.explain.detectors import Detector
from rulegen.explain.sampling import donor_windows

_FILLINGS = 16


@dataclass(frozen=True, eq=False)
class History:
    window: int  # how many inputs keep the score, the alert's own included
    weights: np.ndarray  # (window, features), oldest first
    group_weights: tuple[dict[str, float], ...]  # per step, oldest first


def shortest_window(
    score: Callable[[int], float], longest: int, tolerance: float, start: int = 1, max_updates: int = 24
) -> int:
    """A short length whose score is within `tolerance` of the longest's (section 3.2 of EXP-SEC).

    The length doubles until it keeps the score. Then the gap to the longest that did not is halved until none is left.
    """
    full, too_short, enough = score(longest), 0, longest
    length = max(1, min(start, longest - 1))
    for _ in range(max_updates):
        if enough - too_short <= 1:
            break
        if abs(score(length) - full) <= tolerance:
            enough = length
        else:
            too_short = length
        length = 2 * length if 2 * length < enough else (too_short + enough) // 2
    return enough


def window_score(detector: Detector, window: np.ndarray, donors: np.ndarray) -> float:
    """Where the detector needs a longer window, it is the mean score with benign traffic in front."""
    if detector.steps in (None, len(window)):
        return float(detector.score(window[None])[0])
    filled = donor_windows(donors, np.arange(_FILLINGS) * len(donors) // _FILLINGS, detector.steps or 1)
    filled[:, -len(window) :] = window
    return float(detector.score(filled).mean())


def relevant_window(
    detector: Detector, stand_in: Detector | None, inputs: np.ndarray, donors: np.ndarray, tolerance: float
) -> np.ndarray:
    """The end of `inputs`. A cheap stand-in proposes where the search starts; the detector has the last word."""

    def search(scorer: Detector, start: int) -> int:
        def score(length: int) -> float:
            return window_score(scorer, inputs[-length:], donors)

        longest = min(len(inputs), scorer.steps or len(inputs))
        return shortest_window(score, longest, tolerance * abs(score(longest)), start)

    if stand_in is None:
        return inputs[-search(detector, 1) :]
    proposed, full = search(stand_in, 1), window_score(detector, inputs, donors)
    holds = abs(window_score(detector, inputs[-proposed:], donors) - full) <= tolerance * abs(full)
    return inputs[-(proposed if holds else search(detector, 2 * proposed)) :]
