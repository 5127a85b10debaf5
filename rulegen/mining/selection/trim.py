"""Cuts a rule set down to its size limit."""

import numpy as np

from rulegen.mining.selection.bitsets import (
    AMONG,
    COUNT,
    FIRST,
    NONE,
    OPERATOR,
    VALUES,
    Rows,
    copy_into,
    inlined,
    is_absence,
    kernel,
    rows_passing,
    spread_to_cases,
    weigh,
)
from rulegen.mining.selection.refine import refine
from rulegen.mining.selection.state import State, narrow, remove_test, rule_size, total_size, update_cover


@inlined
def trim(rows: Rows, state: State, limit: int, false_cost: float, price: float) -> float:
    """Removes the rule, test or listed value that costs the fewest errors per condition, until the set fits.

    Returns that cost for the last removal, which is what one more condition would be worth, or 0.
    """
    rules, worth = state.rules, 0.0
    while total_size(rules) > limit:
        worth, rule, at, listed = _cheapest_removal(rows, state, total_size(rules) - limit, false_cost)
        if at < 0:
            rules.lengths[rule] = 0
        elif listed < 0:
            remove_test(rules, rule, at)
        else:
            _remove_value(rules.tests[rule, at], listed)
        if at < 0:
            update_cover(rows, state, rule)
        else:
            refine(rows, state, rule, false_cost, price, FIRST, NONE)
    return worth


@kernel
def _remove_value(test: np.ndarray, listed: int) -> None:
    test[COUNT] -= 1
    test[VALUES + listed] = test[VALUES + test[COUNT]]


@inlined
def _cheapest_removal(rows: Rows, state: State, excess: int, false_cost: float) -> tuple[float, int, int, int]:
    rules, words = state.rules, len(rows.valid)
    once, twice, passing = state.spare_bits[1], state.spare_bits[2], state.spare_bits[3]
    once.fill(0)
    twice.fill(0)
    for rule in range(len(rules.lengths)):
        if rules.lengths[rule]:
            cover = state.covers[rule]
            for index in range(words):
                twice[index] |= once[index] & cover[index]
                once[index] |= cover[index]

    best = (np.inf, NONE, NONE, NONE)
    new_cover, shorter = state.subset, state.spare_tests[0]
    # Later rules first: the newest is often the weakest, and a low bar cuts the other counts short.
    for rule in range(len(rules.lengths) - 1, -1, -1):
        if rules.lengths[rule] == 0:
            continue
        positives = 0
        for at in range(rules.lengths[rule]):
            positives += not is_absence(rows, rules.tests[rule, at])
        for at in range(-1, rules.lengths[rule]):
            test = rules.tests[rule, max(at, 0)]
            values = test[COUNT] if at >= 0 and test[OPERATOR] >= AMONG and test[COUNT] > 1 else 0
            for listed in range(-1, values):
                if at < 0:
                    new_cover.fill(0)
                    saved = rule_size(rules, rule)
                elif listed < 0:
                    if positives == 1 and not is_absence(rows, test):
                        continue
                    narrow(rows, state, rule, at, rows.valid, new_cover)
                    saved = test[COUNT]
                else:
                    copy_into(shorter, test)
                    _remove_value(shorter, listed)
                    rows_passing(rows, shorter, passing, state.spare_bits[0])
                    narrow(rows, state, rule, at, passing, new_cover)
                    saved = 1
                saved = min(saved, excess)
                cost = _cost_of_change(rows, state, rule, once, twice, false_cost, best[0] * saved) / saved
                if cost < best[0]:
                    best = (cost, rule, at, listed)
    return best


@kernel
def _cost_of_change(
    rows: Rows, state: State, rule: int, once: np.ndarray, twice: np.ndarray, false_cost: float, enough: float
) -> float:
    """The errors added if the rule hit `subset`, which is within its cover or holds all of it."""
    changed, cover, words = state.subset, state.covers[rule], len(once)
    spread_to_cases(rows, changed)
    gained = np.uint64(0)
    for index in range(words):
        gained |= changed[index] & ~once[index]
        changed[index] = (changed[index] & ~once[index]) | (cover[index] & ~twice[index] & ~changed[index])
    state.work[0] += 2 * words
    if gained:
        caught = weigh(rows, changed, FIRST, rows.attack_words, np.inf)
        return false_cost * weigh(rows, changed, rows.attack_words, words, (enough + caught) / false_cost) - caught
    spared = false_cost * weigh(rows, changed, rows.attack_words, words, np.inf)
    return weigh(rows, changed, FIRST, rows.attack_words, enough + spared) - spared
