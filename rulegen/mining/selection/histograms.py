"""Finds the best single test for a set of rows from histograms of their gains.

An attack row gains its weight; a benign row loses its weight times the cost of a false hit.
"""

import numpy as np

from rulegen.mining.selection.bitsets import (
    ABOVE,
    AMONG,
    AT_MOST,
    COUNT,
    FEATURE,
    FLAG,
    MAX_LIST,
    MISSING,
    NONE,
    NOT_ABOVE,
    NOT_AMONG,
    NOT_AT_MOST,
    NUMBER,
    OPERATOR,
    PRESENT,
    VALUES,
    Rows,
    kernel,
)

NEGATION_TOLL = 0.5
EXCLUSION_TOLL = 15.0  # "any port but these" claims every value that training has not seen
MARGIN_BONUS = 0.3
EMPTY = 1e-3


@kernel
def add_rows(rows: Rows, histogram: np.ndarray, listed: np.ndarray, features: np.ndarray, factor: float) -> float:
    """Adds the rows' weights times `factor`, and returns their sum."""
    bins, slots, weights = rows.bins, rows.slots, rows.weights
    total = 0.0
    for row in listed:
        at = np.uint64(row)
        gain = np.float32(weights[at] * factor)
        total += np.float64(gain)
        for feature in features:
            column = np.uint64(feature)
            histogram[np.uint64(slots[column]) + np.uint64(bins[at, column])] += gain
    return total


@kernel
def test_toll(rows: Rows, test: np.ndarray) -> float:
    start = rows.slots[test[FEATURE]]
    toll = rows.tolls[start + rows.counts[test[FEATURE]]]
    toll += EXCLUSION_TOLL if test[OPERATOR] == NOT_AMONG else NEGATION_TOLL * (test[OPERATOR] & 1)
    if test[OPERATOR] == AMONG:
        for listed in range(test[COUNT]):
            toll += rows.tolls[start + test[VALUES + listed]]
    return toll


@kernel
def best_test(
    rows: Rows, histogram: np.ndarray, feature: int, price: float, keep: int, positive: bool, test: np.ndarray
) -> float:
    """Writes the feature's best test and returns its gain, less its price and toll.

    The test passes row `keep`, unless that is -1, and with `positive` it is no absence.
    """
    start, count = rows.slots[feature], rows.counts[feature]
    gains = histogram[start : start + count + 1]
    kept = NONE if keep < 0 else np.int64(rows.bins[keep, feature])
    test[FEATURE] = feature
    if rows.kinds[feature] == NUMBER:
        gain = _best_bound(gains, kept, positive, test) - price
    else:
        tolls = rows.tolls[start : start + count]
        gain = _best_list(gains, tolls, kept, positive, rows.kinds[feature] == FLAG, price, test)
    return gain - rows.tolls[start + count]


@kernel
def _best_bound(gains: np.ndarray, kept: int, positive: bool, test: np.ndarray) -> float:
    count = len(gains) - 1
    missing = np.float64(gains[count])
    kept_missing = kept == count
    # Cuts below the kept bin can only be lower bounds; the rest can only be upper bounds.
    first_upper = 0 if kept < 0 or kept_missing else kept
    end_lower = count - 1 if kept < 0 or kept_missing else kept
    running, highest, lowest, highest_at, lowest_at = 0.0, -np.inf, np.inf, 0, 0
    for cut in range(count - 1):
        running += gains[cut]
        if running > highest and cut >= first_upper:
            highest, highest_at = running, cut
        if running < lowest and cut < end_lower:
            lowest, lowest_at = running, cut
    total = running + gains[count - 1]
    upper = highest > total - lowest
    gain, cut = (highest, highest_at) if upper else (total - lowest, lowest_at)
    gap = 0
    while cut + gap + 2 < count and abs(gains[cut + gap + 1]) < EMPTY:
        gap += 1
    gain += MARGIN_BONUS * gap / (gap + 0.1 * count)
    test[OPERATOR], test[COUNT], test[VALUES] = AT_MOST if upper else ABOVE, 1, cut + gap // 2
    if kept_missing and positive:
        return -np.inf
    if not positive and (kept_missing or missing > NEGATION_TOLL):
        test[OPERATOR] = NOT_ABOVE if upper else NOT_AT_MOST
        gain += missing - NEGATION_TOLL
        if (kept < 0 or kept_missing) and missing - NEGATION_TOLL >= gain - MARGIN_BONUS:
            test[OPERATOR], test[VALUES], gain = MISSING, 0, missing - NEGATION_TOLL
    elif missing < -EMPTY and total >= gain - MARGIN_BONUS:
        test[OPERATOR], test[VALUES], gain = PRESENT, 0, total
    return gain


@kernel
def _best_list(
    gains: np.ndarray, tolls: np.ndarray, kept: int, positive: bool, flag: bool, price: float, test: np.ndarray
) -> float:
    levels = len(gains) - 2
    if flag:
        no, yes = gains[0] - tolls[0], gains[1] - tolls[1]
        level = kept if kept >= 0 else np.int64(positive or yes >= no)
        if level > 1 or (positive and level == 0):
            return -np.inf
        test[OPERATOR], test[COUNT], test[VALUES] = AMONG, 1, level
        return (yes if level else no) - price
    not_among = -np.inf
    if not positive:
        not_among = _fill_list(gains, tolls, -1.0, NONE, kept, price, test) - EXCLUSION_TOLL
        for gain in gains:
            not_among += gain
    among = _fill_list(gains, tolls, 1.0, kept, NONE, price, test) if kept < levels else -np.inf
    test[OPERATOR] = AMONG
    if not_among > among:
        _fill_list(gains, tolls, -1.0, NONE, kept, price, test)
        test[OPERATOR] = NOT_AMONG
    return max(among, not_among)


@kernel
def _fill_list(
    gains: np.ndarray, tolls: np.ndarray, sign: float, first: int, barred: int, price: float, test: np.ndarray
) -> float:
    """Lists the levels that pay their price, best first, and at least one. With sign -1, those worth excluding."""
    total, count = 0.0, 0
    while count < MAX_LIST:
        best, best_level = -np.inf, -1
        for level in range(len(gains) - 2):
            gain = sign * gains[level] - price - (tolls[level] if sign > 0 else 0.0)
            if gain > best and level != barred and (count > 0 or first < 0 or level == first):
                taken = False
                for listed in range(count):
                    taken |= test[VALUES + listed] == level
                if not taken:
                    best, best_level = gain, level
        if best_level < 0 or (count > 0 and best <= 0):
            break
        test[VALUES + count] = best_level
        total += best
        count += 1
    test[COUNT] = count
    return total if count else -np.inf
