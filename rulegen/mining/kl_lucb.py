"""KL-LUCB (Kaufmann and Kalyanakrishnan, 2013): which anchors keep the forest's verdict most often, in few samples."""

import math

import numpy as np
from numba import njit

from rulegen.mining.tree_walk import Nodes, walk

BATCH = 32

# The forest's nodes, roots and leaf values; the score above which a row is an attack; the verdict to keep.
Judge = tuple[Nodes, np.ndarray, np.ndarray, float, bool]
# Rows as trees read them; each feature's values in order; the state of the random numbers.
Pool = tuple[np.ndarray, np.ndarray, np.ndarray]


def race(judge: Judge, pool: Pool, arms: np.ndarray, top: int, delta: float, slack: float, budget: int) -> np.ndarray:
    """Each arm's share of agreeing samples, once the best `top` are known within `slack` or the budget is spent.

    An arm is rows of (feature, start, stop): the feature's value lies in that stretch of its ordered values.
    """
    agreed, drawn = _run(judge, pool, arms, BATCH, top, delta, slack, budget)
    return agreed / drawn


def count_agreeing(judge: Judge, pool: Pool, arm: np.ndarray, samples: int) -> int:
    """How many fresh samples of one arm keep the verdict. `samples` is a multiple of BATCH."""
    return int(_run(judge, pool, arm[None], samples, 1, 1.0, 1.0, 0)[0][0])


def divergence(p: float, q: float) -> float:
    """The Kullback-Leibler divergence between two coins."""
    p, q = min(max(p, 1e-12), 1 - 1e-12), min(max(q, 1e-12), 1 - 1e-12)
    return p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))


_divergence = njit(divergence, error_model="numpy")


def _run(
    judge: Judge, pool: Pool, arms: np.ndarray, first: int, top: int, delta: float, slack: float, budget: int
) -> np.ndarray:
    counts = np.zeros((3, len(arms)))
    scratch = np.empty((BATCH, pool[0].shape[1]), np.float32), np.empty((2, BATCH), np.uint32), np.empty(BATCH)
    _lucb(judge, pool, arms, scratch, counts, first, top, delta, slack, budget)
    return counts[:2]


@njit(cache=True, nogil=True, error_model="numpy")
def _lucb(
    judge: Judge,
    pool: Pool,
    arms: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    counts: np.ndarray,
    first: int,
    top: int,
    delta: float,
    slack: float,
    budget: int,
) -> None:
    agreed, drawn, leading = counts[0], counts[1], counts[2]
    count = len(arms)
    weakest = challenger = -1
    for step in range(1, budget // (2 * BATCH) + 2):
        for arm in range(count):
            if step == 1 or arm in (weakest, challenger):
                for _ in range(first // BATCH):
                    _perturb(pool, arms[arm], scratch[0])
                    agreed[arm] += _agreeing(judge, scratch)
                    drawn[arm] += BATCH
            leading[arm] = 0
        if count <= top:
            return
        for _ in range(top):
            best = -1
            for arm in range(count):
                if not leading[arm] and (best < 0 or agreed[arm] / drawn[arm] > agreed[best] / drawn[best]):
                    best = arm
            leading[best] = 1
        rate = math.log(405.5 * count / delta) + 1.1 * math.log(step)  # the paper's exploration rate
        rate += math.log(rate)
        floor, ceiling = 2.0, -1.0
        for arm in range(count):
            # The far end of the arm's confidence interval, by bisection. An arm that cannot be the extreme is skipped.
            mean, allowed = agreed[arm] / drawn[arm], rate / drawn[arm]
            near, far = mean, 1.0 - leading[arm]
            if not leading[arm] and mean < ceiling and _divergence(mean, ceiling) > allowed:
                continue
            for _ in range(10):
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
def _perturb(pool: Pool, arm: np.ndarray, samples: np.ndarray) -> None:
    """Random rows, with each value that breaks the anchor replaced by a random one of that feature that keeps it."""
    rows, ordered, state = pool
    for sample in range(len(samples)):
        row = _random_below(state, len(rows))
        for feature in range(rows.shape[1]):
            samples[sample, feature] = rows[row, feature]
        for slot in range(len(arm)):
            feature, start, stop = arm[slot, 0], arm[slot, 1], arm[slot, 2]
            if feature >= 0 and not ordered[feature, start] <= samples[sample, feature] <= ordered[feature, stop - 1]:
                samples[sample, feature] = ordered[feature, start + _random_below(state, stop - start)]


@njit(error_model="numpy")
def _agreeing(judge: Judge, scratch: tuple[np.ndarray, ...]) -> int:
    """How many samples get the verdict. A sample leaves as soon as the remaining trees cannot change its side."""
    nodes, roots, attack_share, cutoff, is_attack = judge
    samples, indices, totals = scratch
    undecided, leaves = indices[0], indices[1]
    needed, left, attacks = cutoff * len(roots), len(samples), 0
    for sample in range(left):
        undecided[sample], totals[sample] = sample, 0.0
    for tree in range(len(roots)):
        walk(nodes, roots[tree], samples, undecided[:left], leaves)
        kept = 0
        for lane in range(left):
            total = totals[lane] + attack_share[leaves[lane]]
            attacks += total > needed
            undecided[kept], totals[kept] = undecided[lane], total
            kept += (total <= needed) & (total + (len(roots) - 1 - tree) > needed)
        left = kept
    return attacks if is_attack else len(samples) - attacks


@njit(error_model="numpy")
def _random_below(state: np.ndarray, limit: int) -> np.int64:
    """The high half of Knuth's 64-bit congruential generator, scaled."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(((state[0] >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))
