"""Picks among candidates without changing them."""

from typing import NamedTuple

import numpy as np
from numba import njit

from rulegen.mining.candidates import Candidate, size
from rulegen.mining.selection.bitsets import ONE, bit_count, lowest_bit
from rulegen.mining.selection.problem import PRICE, Problem
from rulegen.mining.selection.search import Draft
from rulegen.mining.selection.tally import Tally, pack_padded

_FALSE_COSTS = (1.0, 10.0, 100.0, 1000.0)


class _Gains(NamedTuple):
    of_case: np.ndarray  # positive for attacks, negative for benign cases
    plus_one: np.ndarray  # as bits, cases that can be counted 64 at a time
    minus_one: np.ndarray


def _gains(tally: Tally) -> _Gains:
    gains = tally.attack_weights - tally.benign_weights
    whole = np.array_equal(gains, gains.round())  # or else the order of adding them would matter
    return _Gains(gains, pack_padded((gains == 1) & whole), pack_padded((gains == -1) & whole))


def pick_as_proposed(problem: Problem, candidates: list[Candidate]) -> list[Draft]:
    """Greedy cover within the budget and the size limit, at the cost of false hits that leaves the fewest errors."""
    if not candidates:
        return []
    tally = problem.tally
    covers = np.array([tally.packed_cases(each.tests) for each in candidates])
    sizes = np.array([size(each.tests) for each in candidates])
    gains = _gains(tally)
    totals = _weigh(covers, ~np.zeros_like(covers[0]), gains)
    costs = _FALSE_COSTS[: 1 if problem.allowance == np.inf else None]
    _, chosen = max(_greedy(problem, covers, sizes, gains, totals, cost) for cost in costs)
    return [Draft(candidates[index].tests, candidates[index]) for index in chosen]


def _greedy(
    problem: Problem, covers: np.ndarray, sizes: np.ndarray, gains: _Gains, totals: np.ndarray, false_cost: float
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
def _weigh(covers: np.ndarray, among: np.ndarray, gains: _Gains) -> np.ndarray:
    """The weight of attacks and of benign cases that each cover has `among` these."""
    weights = np.zeros((2, len(covers)))
    of_case, plus_one, minus_one = gains
    filled = np.empty(len(among), np.uint64)
    count = 0
    for index in range(len(among)):
        filled[count] = index
        count += among[index] != 0
    for cover in range(len(covers)):
        attacks, benign, plus, minus = 0.0, 0.0, 0, 0
        for place in range(count):
            at = filled[place]
            word = covers[cover, at] & among[at]
            plus += bit_count(word & plus_one[at])
            minus += bit_count(word & minus_one[at])
            word &= ~(plus_one[at] | minus_one[at])
            while word:
                gain = of_case[np.int64(at) * 64 + lowest_bit(word)]
                attacks += max(gain, 0.0)
                benign -= min(gain, 0.0)
                word &= word - ONE
        weights[0, cover], weights[1, cover] = attacks + plus, benign + minus
    return weights
