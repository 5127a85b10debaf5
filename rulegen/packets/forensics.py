"""The shortest window of packets that keeps an alert's score (EXP-SEC, section 3.2)."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from rulegen.explain.black_box import LONGEST_HISTORY
from rulegen.explain.detectors import Detector
from rulegen.explain.history import shortest_window, window_score
from rulegen.explain.surrogate import surrogate_tree
from rulegen.packets.detector_inputs import InputExtractor
from rulegen.packets.traffic import Traffic

TOLERANCE = 0.05  # of the score
_TREE_ROWS, _TREE_LEAVES = 192, 24
_ALL_TRIED, _SPOT_CHECKS = 512, 32  # lengths


@dataclass(frozen=True)
class Window:
    length: int  # the last so many of the candidates
    score: float  # the detector's for the last packet, when it has seen only these
    tree_fidelity: float


def shortest_packet_window(candidates: Traffic, detector: Detector, threshold: float, reference: np.ndarray) -> Window:
    """`candidates` end with the alert's packet. Each window is replayed through fresh state.

    A surrogate tree does the search, and the detector goes on from its answer unless that is right. A score need
    not grow with the window, so all short windows and some longer ones are then tried too.
    """
    detector = replace(detector, steps=detector.steps or LONGEST_HISTORY)
    steps, longest = detector.steps or 1, len(candidates)
    everything = InputExtractor().update(candidates)

    @cache
    def last_rows(length: int) -> np.ndarray:
        return (everything if length == longest else InputExtractor().update(candidates[-length:]))[-steps:].copy()

    def imitated(length: int) -> float:
        return window_score(tree.detector, last_rows(length), reference)

    @cache
    def score(length: int) -> float:
        return window_score(detector, last_rows(length), reference)

    taught = everything[np.linspace(0, longest - 1, min(longest, _TREE_ROWS)).astype(int)]
    tree = surrogate_tree(detector, np.vstack([reference[: _TREE_ROWS // 3], taught]), reference, _TREE_LEAVES)
    full = score(longest)
    # A window that no longer alerts is no evidence, however near its score is.
    tolerance = min(TOLERANCE * abs(full), (full - threshold) / 2 if full > threshold else np.inf)
    length = shortest_window(imitated, longest, tolerance)
    if abs(score(length) - full) > tolerance or (length > 1 and abs(score(length - 1) - full) <= tolerance):
        length = shortest_window(score, longest, tolerance, start=length)
    spots = np.linspace(min(_ALL_TRIED, length), length, _SPOT_CHECKS, dtype=int).tolist()
    shorter = [one for one in sorted({*range(1, min(_ALL_TRIED, length)), *spots}) if one < length]
    if shorter and steps == 1:
        scores = detector.score(np.stack([last_rows(one) for one in shorter]))
        shorter = [one for one, found in zip(shorter, scores, strict=True) if abs(found - full) <= tolerance]
    length = next((one for one in shorter if abs(score(one) - full) <= tolerance), length)
    while length > 1 and abs(score(length - 1) - full) <= tolerance:
        length -= 1
    return Window(length, score(length), tree.fidelity)
