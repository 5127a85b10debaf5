"""Fitting a batch of alerts into a time budget: share work among like alerts, then draw fewer samples."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np

Quality = Literal["full", "shared", "reduced"]
_LIKENESS = 0.25  # how far two alerts' answers to the same probes may differ, as a share of their spread
_REDUCED_COST = 0.5  # as a share of a full explanation's, until one has been timed


def schedule(
    alerts: Sequence[int], deadline: float, responses: Callable[[Sequence[int]], np.ndarray]
) -> Iterator[tuple[int, Quality, Sequence[int]]]:
    """Yields an alert to explain now, how well, and the alerts that share the result. The caller's work is timed.

    `responses` gives the detector's answers to one set of probes, a row for each alert.
    """
    costs: dict[str, list[float]] = {"full": [0.0, 0], "reduced": [0.0, 0]}

    def cost(quality: str, otherwise: float) -> float:
        seconds, count = costs[quality]
        return seconds / count if count else otherwise

    def timed(alert: int, quality: Quality, followers: Sequence[int]) -> Iterator[tuple[int, Quality, Sequence[int]]]:
        started = time.perf_counter()
        yield alert, quality, followers
        costs[quality] = [costs[quality][0] + time.perf_counter() - started, costs[quality][1] + 1]

    done = 0
    while done < len(alerts) and time.perf_counter() + (len(alerts) - done) * cost("full", 0) < deadline:
        yield from timed(alerts[done], "full", ())
        done += 1
    rest = np.array(alerts[done:], dtype=int)
    clusters = like_alerts(responses(rest.tolist())) if len(rest) else []
    for position, cluster in enumerate(clusters):
        full = cost("full", 0)
        reserved = (len(clusters) - position - 1) * cost("reduced", _REDUCED_COST * full)
        affordable = time.perf_counter() + full + reserved < deadline
        leader, *followers = rest[cluster].tolist()
        yield from timed(leader, "full" if affordable else "reduced", followers)


def like_alerts(responses: np.ndarray) -> list[np.ndarray]:
    """Clusters of rows, largest first. Each is close to its first row, unless that never varies and is alone."""
    clusters, left, norms = [], np.arange(len(responses)), (responses**2).sum(axis=1)
    while len(left):
        distances = norms + norms[0] - 2 * (responses @ responses[0])
        alike = distances < _LIKENESS**2 * responses[0].var() * responses.shape[1] - 1e-12 * norms[0]
        alike[0] = True
        clusters.append(left[alike])
        rest = slice(1, None) if len(clusters[-1]) == 1 else ~alike
        left, responses, norms = left[rest], responses[rest], norms[rest]
    return sorted(clusters, key=len, reverse=True)
