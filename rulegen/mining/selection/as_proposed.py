"""Picks among candidates without changing them."""

import numpy as np
from numba import njit

from rulegen.mining.candidates import Candidate, size
from rulegen.mining.selection.bitsets import ONE, lowest_bit, pack_bits
from rulegen.mining.selection.problem import PRICE, Problem
from rulegen.mining.selection.search import Draft

_FALSE_COSTS = (1.0, 10.0, 100.0, 1000.0)


def pick_as_proposed(problem: Problem, candidates: list[Candidate]) -> list[Draft]:
    """Greedy cover within the budget and the size limit, at the cost of false hits that leaves the fewest errors."""
    if not candidates:
        return []
    tally = problem.tally
    padding = -len(tally.classes) % 64
    covers = np.array([pack_bits(np.pad(tally.cases(each.tests), (0, padding))) for each in candidates])
    sizes = np.array([size(each.tests) for each in candidates])
    gains = tally.attack_weights - tally.benign_weights
    totals = _weigh(covers, ~np.zeros_like(covers[0]), gains)
    costs = _FALSE_COSTS[: 1 if problem.allowance == np.inf else None]
    _, chosen = max(_greedy(problem, covers, sizes, gains, totals, cost) for cost in costs)
    return [Draft(candidates[index].tests, candidates[index]) for index in chosen]


def _greedy(
    problem: Problem, covers: np.ndarray, sizes: np.ndarray, gains: np.ndarray, totals: np.ndarray, false_cost: float
) -> tuple[float, list[int]]:
    attacks, benign = totals.copy()
    free = ~np.zeros_like(covers[0])
    room, allowance, saved = problem.limits.max_conditions, problem.allowance, 0.0
    chosen: list[int] = []
    while True:
        profit = attacks - false_cost * benign - PRICE * sizes
        fits = (sizes <= room) & (benign <= allowance + 1e-9) & (profit > 0)
        if not fits.any():
            return saved, chosen
        best = int(np.argmax(np.where(fits, profit / np.sqrt(sizes), -np.inf)))
        chosen.append(best)
        room, allowance, saved = room - sizes[best], allowance - benign[best], saved + attacks[best] - benign[best]
        taken = _weigh(covers, covers[best] & free, gains)
        attacks, benign, free = attacks - taken[0], benign - taken[1], free & ~covers[best]


@njit(nogil=True, cache=True)
def _weigh(covers: np.ndarray, among: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The weight of attacks (positive gains) and of benign cases (negative ones) that each cover has `among` these."""
    weights = np.zeros((2, len(covers)))
    for cover in range(len(covers)):
        attacks, benign = 0.0, 0.0
        for index in range(len(among)):
            word = covers[cover, index] & among[index]
            while word:
                gain = gains[index * 64 + lowest_bit(word)]
                attacks += max(gain, 0.0)
                benign -= min(gain, 0.0)
                word &= word - ONE
        weights[0, cover], weights[1, cover] = attacks, benign
    return weights
