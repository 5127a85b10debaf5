"""A sample that is small enough to learn on, and stands for all rows."""

import numpy as np

from rulegen.data.cases import BENIGN, Cases
from rulegen.data.grouping import group_cases


def stratified_sample(cases: Cases, limit: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """About `limit` labelled rows, sorted, and a weight for each that restores its class's total.

    Benign rows verify the budget, so they get half of the room, and all that small attack classes leave.
    Cases stay whole and each class keeps at least one, even where that takes more room.
    """
    grouped = group_cases(cases)
    weights = np.ones(len(cases.classes)) if cases.weights is None else cases.weights.astype(float)
    if len(grouped.rows) <= limit:
        rows = np.sort(grouped.rows)
        return rows, weights[rows]
    quotas = _quotas(np.bincount(grouped.classes, grouped.sizes), limit)
    case_weights = weights[grouped.rows[grouped.starts]]
    rng = np.random.default_rng(seed)
    chosen, factors = np.zeros(len(case_weights), bool), np.ones(len(quotas))
    for index in np.flatnonzero(np.bincount(grouped.classes)):
        members = rng.permutation(np.flatnonzero(grouped.classes == index))
        kept = members[: max(1, np.searchsorted(np.cumsum(grouped.sizes[members]), quotas[index], side="right"))]
        chosen[kept] = True
        factors[index] = case_weights[members].sum() / (case_weights[kept].sum() or 1)
    rows = grouped.rows_of(chosen)
    return rows, weights[rows] * factors[cases.classes[rows]]


def _quotas(sizes: np.ndarray, limit: int) -> np.ndarray:
    """Rows per class. Attack classes share their room equally, the smallest first so that it passes on its rest."""
    quotas = np.zeros(len(sizes))
    room = limit - min(sizes[BENIGN], limit // 2)
    for served, index in enumerate(1 + np.argsort(sizes[1:], kind="stable")):
        quotas[index] = min(sizes[index], room // (len(sizes) - 1 - served))
        room -= quotas[index]
    quotas[BENIGN] = limit - quotas.sum()
    return quotas
