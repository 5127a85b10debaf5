"""The search over whole rule sets: change a rule or two, refine, trim, and keep the result or go back."""

from typing import NamedTuple

import numpy as np

from rulegen.mining.selection.bitsets import (
    NONE,
    Rows,
    copy_into,
    entry_point,
    kernel,
)
from rulegen.mining.selection.moves import Pool, perturb
from rulegen.mining.selection.refine import refine
from rulegen.mining.selection.state import (
    PackedRules,
    State,
    copy_rule,
    count_errors,
    rule_toll,
    same_rule,
    total_size,
    update_cover,
)
from rulegen.mining.selection.trim import trim

STEPS_PER_CONDITION = 120


class Goal(NamedTuple):
    max_conditions: int
    price: float  # the errors that a condition must save
    false_cost: float  # of a false hit, in misses


class Schedule(NamedTuple):
    work: float
    start_heat: float  # in units of what one condition is worth
    end_heat: float
    breadth: int  # features tried in each step, besides a rule's own
    seed: int


@entry_point
def anneal(
    rows: Rows, state: State, saved: PackedRules, best: PackedRules, pool: Pool, goal: Goal, schedule: Schedule
) -> tuple[float, float]:
    """Searches on from `state.rules`, and leaves the best set in `best`.

    Returns its score, and what one more condition would be worth.
    """
    np.random.seed(schedule.seed)
    rules, places = state.rules, len(state.rules.lengths)
    for candidate in range(len(pool.covers)):
        copy_rule(pool.rules, candidate, rules, places - 1)
        update_cover(rows, state, places - 1)
        copy_into(pool.covers[candidate], state.covers[places - 1])
    rules.lengths[places - 1] = 0
    for rule in range(places):
        update_cover(rows, state, rule)
    state.work[0] = 0
    best_score, score, worth, steps = np.inf, np.inf, goal.price, 0
    while steps < 2 or state.work[0] < schedule.work:
        # A small set is found in few steps, however many rows there are.
        done = max(state.work[0] / schedule.work, steps / (STEPS_PER_CONDITION * (total_size(rules) + 3)))
        if steps >= 2 and done >= 1:
            break
        for rule in range(places):
            copy_rule(rules, rule, saved, rule)
        if steps == 1:
            for rule in range(places):
                if rules.lengths[rule]:
                    refine(rows, state, rule, goal.false_cost, goal.price, schedule.breadth, NONE)
        elif steps:
            price = max(goal.price, worth * (0.3 + np.random.random()))
            perturb(rows, state, pool, goal.false_cost, price, schedule.breadth)
        steps += 1
        last_worth = trim(rows, state, goal.max_conditions, goal.false_cost, goal.price)
        if last_worth > 0:
            stride = 1.05 + 1 / steps
            worth = max(goal.price, worth * stride if last_worth > worth else worth / stride)
        elif total_size(rules) < goal.max_conditions - 3:
            worth = max(goal.price, 0.98 * worth)
        new_score = _score(rows, state, goal)
        if new_score < best_score:
            best_score = new_score
            for rule in range(places):
                copy_rule(rules, rule, best, rule)
        heat = worth * schedule.start_heat * (schedule.end_heat / schedule.start_heat) ** min(done, 1.0)
        if new_score <= score - heat * np.log(1 - np.random.random()):
            score = new_score
        else:
            for rule in range(places):
                changed = not same_rule(rules, saved, rule)
                copy_rule(saved, rule, rules, rule)
                if changed:
                    update_cover(rows, state, rule)
    return best_score, worth


@kernel
def _score(rows: Rows, state: State, goal: Goal) -> float:
    missed, false = count_errors(rows, state)
    score = missed + goal.false_cost * false + goal.price * total_size(state.rules)
    for rule in range(len(state.rules.lengths)):
        score += rule_toll(rows, state.rules, rule)
    state.work[0] += 5000
    return score
