"""Adaptive sparse group lasso with latent overlapping groups (ASGL-O: Eq. 3 and 6 of EXP-SEC).

It minimises `b'Gb / 2 - c'b + sum_j lasso_j |b_j| + sum_q group_q ||u_q||`, where the latent parts `u_q` add up to `b`
and each is zero outside its group. Disjoint groups give the sparse group lasso, and single features the lasso.

The parts are never stored. Group q takes the share `scale_q / sum(scales of the feature's groups)` of a coefficient, so
a step costs the same however much the groups overlap.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_TINY = 1e-12  # a scale is only ever multiplied, so it must not reach zero
_CHECK_EVERY = 8


@dataclass(frozen=True, eq=False)
class Solution:
    coefficients: np.ndarray  # (..., penalties, features)
    scales: np.ndarray  # (..., penalties, groups); zero for a group that is left out


def solve(
    gram: np.ndarray,
    target: np.ndarray,
    members: np.ndarray,
    lasso: np.ndarray,
    group: np.ndarray,
    tolerance: float = 1e-4,
    max_steps: int = 20_000,
) -> Solution:
    """Solves many problems as one array.

    `gram` is (..., features, features) and `target` (..., 1, features). `members` is (groups, features) of 0 and 1,
    with every feature in some group. `lasso` is (..., penalties, features), and `group` (..., penalties, groups).
    """
    step = 1 / _largest_eigenvalue(gram)
    descent, pull = np.eye(gram.shape[-1]) - gram * step, target * step
    cut, radius = lasso * step, np.maximum(group * step, _TINY * np.abs(pull).max() + _TINY**4)
    floor, squared_radius, by_feature = -cut, radius**2, np.ascontiguousarray(members.T)
    coefficients = _shrink(pull, floor, cut)
    scales = np.sqrt(coefficients**2 @ by_feature) / radius + 0.01
    for done in range(1, max_steps + 1):
        shrunk = _shrink(coefficients @ descent + pull, floor, cut)
        excess = shrunk / (1 + scales @ members)
        # At the optimum, this is one for the groups in use and at most one for the others.
        pressure = np.sqrt((excess * excess) @ by_feature / squared_radius)
        previous, coefficients = coefficients, shrunk - excess
        scales = scales * pressure + _TINY
        if done % _CHECK_EVERY == 0:
            allowed = tolerance * np.abs(pull).max()
            drift = np.abs(pressure - 1) * scales * radius
            if max(np.abs(coefficients - previous).max(), drift.max()) <= allowed and pressure.max() < 1.01:
                break
    # A scale that still falls is on its way to zero.
    scales = np.where((pressure < 1 - np.sqrt(tolerance)) | (scales < np.sqrt(_TINY)), 0.0, scales)
    return Solution(np.where(scales @ members > 0, coefficients, 0.0), scales)


def _shrink(values: np.ndarray, floor: np.ndarray, cut: np.ndarray) -> np.ndarray:
    return values - np.minimum(np.maximum(values, floor), cut)


def _largest_eigenvalue(gram: np.ndarray) -> np.ndarray:
    """By power iteration, which is enough: the descent converges on anything above half the true value."""
    vector = np.abs(gram).sum(axis=-1, keepdims=True) * np.cos(np.arange(gram.shape[-1]))[:, None]
    for _ in range(_CHECK_EVERY):
        vector = gram @ (vector / np.sqrt((vector * vector).sum(axis=-2, keepdims=True)))
    return np.sqrt((vector * vector).sum(axis=-2, keepdims=True))
