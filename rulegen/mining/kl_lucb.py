"""KL-LUCB (Kaufmann and Kalyanakrishnan, 2013): the rules that keep the forest's verdict best, in few forest calls.

An arm is a rule, given as the bitset of the rows that pass it. Pulling it asks the forest about its next rows.
"""

import math

import numpy as np
from numba import njit

from rulegen.core.forest import Forest, tree_input
from rulegen.mining.tree_walk import Nodes, nodes_of, walk

CUTOFF = 0.5  # a score above it is the verdict "attack"
_BATCH = 64
_UNKNOWN = -1


class Bandit:
    """Rows must be in random order. Their verdicts are worked out when first drawn, and remembered."""

    def __init__(self, forest: Forest, values: np.ndarray) -> None:
        self._forest = nodes_of(forest), forest.roots, forest.attack_share
        self._pool = tree_input(values), np.full(len(values), _UNKNOWN, dtype=np.int8)

    def race(self, arms: np.ndarray, verdict: bool, top: int, delta: float, slack: float, budget: int) -> np.ndarray:
        """Each arm's estimated precision, once the best `top` are known within `slack` or `budget` rows are drawn."""
        return self._run(arms, verdict, _BATCH, top, delta, slack, budget // (2 * _BATCH))[2]

    def count(self, arm: np.ndarray, verdict: bool, rows: int) -> tuple[float, float]:
        """Of about this many of the arm's rows: how many get the verdict, and how many there were."""
        agreed, drawn = self._run(arm[None], verdict, rows, 1, 1.0, 1.0, 0)[:2, 0].tolist()
        return agreed, drawn

    def _run(
        self, arms: np.ndarray, verdict: bool, batch: int, top: int, delta: float, slack: float, steps: int
    ) -> np.ndarray:
        tally, room = np.zeros((5, len(arms))), batch + 64
        scratch = np.empty((2, room), np.uint32), np.empty(room)
        arms = np.ascontiguousarray(arms)
        _lucb(self._forest, self._pool, arms, int(verdict), scratch, tally, batch, top, delta, slack, steps)
        return tally


def divergence(p: float, q: float) -> float:
    """The Kullback-Leibler divergence between two coins."""
    p, q = min(max(p, 1e-12), 1 - 1e-12), min(max(q, 1e-12), 1 - 1e-12)
    return p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))


_divergence = njit(divergence, error_model="numpy")


@njit(cache=True, nogil=True, error_model="numpy")
def _lucb(
    forest: tuple[Nodes, np.ndarray, np.ndarray],
    pool: tuple[np.ndarray, np.ndarray],
    arms: np.ndarray,
    verdict: int,
    scratch: tuple[np.ndarray, np.ndarray],
    tally: np.ndarray,
    batch: int,
    top: int,
    delta: float,
    slack: float,
    steps: int,
) -> None:
    agreed, drawn, means, words_read, leading = tally[0], tally[1], tally[2], tally[3], tally[4]
    count, words = arms.shape
    weakest = challenger = -1
    for step in range(1, steps + 2):
        for arm in range(count):
            if step == 1 or arm in (weakest, challenger):
                word, rows, attacks = _pull(forest, pool, arms[arm], int(words_read[arm]), batch, scratch)
                words_read[arm] = word
                drawn[arm] += rows
                agreed[arm] += attacks if verdict else rows - attacks
                # An arm that has run out of rows is settled, with one miss added so that a few rows cannot win.
                means[arm] = agreed[arm] / (drawn[arm] + (word == words))
            leading[arm] = 0
        if count <= top:
            return
        for _ in range(top):
            best = -1
            for arm in range(count):
                if not leading[arm] and (best < 0 or means[arm] > means[best]):
                    best = arm
            leading[best] = 1
        rate = math.log(405.5 * count / delta) + 1.1 * math.log(step)  # the paper's exploration rate
        rate += math.log(rate)
        floor, ceiling = 2.0, -1.0
        for arm in range(count):
            mean, allowed = means[arm], rate / drawn[arm]
            if not leading[arm] and mean < ceiling and _divergence(mean, ceiling) > allowed:
                continue
            # The end of the arm's confidence interval that faces the other side, by bisection.
            near, far = mean, mean if words_read[arm] == words else 1.0 - leading[arm]
            while abs(far - near) > 1e-3:
                middle = (near + far) / 2
                if _divergence(mean, middle) > allowed:
                    far = middle
                else:
                    near = middle
            if leading[arm] and far < floor:
                weakest, floor = arm, far
            elif not leading[arm] and far > ceiling:
                challenger, ceiling = arm, far
        if ceiling - floor <= slack:
            return


@njit(error_model="numpy")
def _pull(
    forest: tuple[Nodes, np.ndarray, np.ndarray],
    pool: tuple[np.ndarray, np.ndarray],
    arm: np.ndarray,
    word: int,
    batch: int,
    scratch: tuple[np.ndarray, np.ndarray],
) -> tuple[int, int, int]:
    """Reads the arm's words until they held `batch` rows. Returns the next word, the rows, and the attacks in them."""
    nodes, roots, attack_share = forest
    values, verdicts = pool
    indices, totals = scratch
    unknown, leaves = indices[0], indices[1]
    rows = attacks = asked = 0
    while word < len(arm) and rows < batch:
        bits = arm[word]
        while bits:
            rest = bits & (bits - np.uint64(1))
            row = word * 64 + math.frexp(float(bits ^ rest))[1] - 1
            unknown[asked], totals[asked] = row, 0.0
            asked += verdicts[row] == _UNKNOWN
            attacks += verdicts[row] == 1
            bits, rows = rest, rows + 1
        word += 1
    if asked:
        for root in roots:
            walk(nodes, root, values, unknown[:asked], leaves)
            for lane in range(asked):
                totals[lane] += attack_share[leaves[lane]]
        for lane in range(asked):
            verdicts[unknown[lane]] = totals[lane] / len(roots) > CUTOFF
            attacks += verdicts[unknown[lane]]
    return word, rows, attacks
