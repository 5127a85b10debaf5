"""Spare conditions as insurance: second rules, on other fields, for attacks that are caught already.

An attack's traffic changes as it runs, and a short rule can lose a whole stretch of it to one threshold.
"""

from dataclasses import replace

import numpy as np

from rulegen.mining.candidates import size
from rulegen.mining.selection.problem import Caution, Problem
from rulegen.mining.selection.search import Draft
from rulegen.mining.selection.thresholds import place_thresholds

STRETCHES = 3
LEAST_ROOM = 6
PRICE_PER_ATTACK = 0.006  # only rules for many attacks are worth having twice
FALSE_COST = 300.0  # a second catch is worth a small part of a first
LEAST_GAIN = 5.0  # errors
WORK_SHARE = 0.03


def backups(problem: Problem, rules: list[Draft]) -> list[Draft]:
    """None unless the budget is lifted, there is room, and they save errors on held-out stretches of each class."""
    if problem.allowance < np.inf or _room(problem, rules) < LEAST_ROOM or problem.limits.max_tests == 1:
        return []
    tally = problem.tally
    stretch = tally.blocks(STRETCHES)
    gain = 0.0
    for held_out in (stretch == index for index in range(STRETCHES)):
        if len(np.unique(tally.classes[~held_out] > 0)) < 2:
            return []
        part = problem.part(np.flatnonzero(~held_out[tally.case_of_row]))
        first = _search(part, [], part.goal(Caution()).price, Caution(), part.limits.max_conditions)
        alone, both = (tally.any_hit([rule.tests for rule in each]) for each in (first, first + _second(part, first)))
        added = both & ~alone & held_out
        gain += tally.attack_weights[added].sum() - tally.benign_weights[added].sum()
    return _second(problem, rules) if gain >= LEAST_GAIN else []


def _room(problem: Problem, rules: list[Draft]) -> int:
    return problem.limits.max_conditions - sum(size(rule.tests) for rule in rules)


def _second(problem: Problem, rules: list[Draft]) -> list[Draft]:
    if (room := _room(problem, rules)) < 1:
        return []
    used = [test.feature for rule in rules for test in rule.tests]
    price = max(1.0, PRICE_PER_ATTACK * problem.tally.class_totals[1:].sum())
    return [replace(rule, is_backup=True) for rule in _search(problem, used, price, Caution(FALSE_COST), room)]


def _search(problem: Problem, barred: list[int], price: float, caution: Caution, limit: int) -> list[Draft]:
    goal = problem.goal(caution, limit)._replace(price=price)
    found = problem.search(problem.sample, caution, barred=barred).run(goal, WORK_SHARE * problem.work)
    return [Draft(tests) for tests in place_thresholds(found.tests, problem.tally, caution.false_cost, np.inf)]
