"""Builds one rule set from candidates and its own search."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import NamedTuple

import numpy as np

from rulegen.core.progress import Progress, silent
from rulegen.jit import entry_point
from rulegen.mining.candidates import Candidate, Test, is_absence, size
from rulegen.mining.selection.bitsets import ONE, bit_count, lowest_bit
from rulegen.mining.selection.calibration import Calibration, calibrate, side_by_side
from rulegen.mining.selection.per_class import protect_classes, separate_classes
from rulegen.mining.selection.problem import PRICE, Penalty, Problem
from rulegen.mining.selection.search import COLD, WARM, Draft, SearchResult
from rulegen.mining.selection.tally import ErrorCounter, pack_padded
from rulegen.mining.selection.thresholds import place_thresholds
from rulegen.mining.selection.tidy import (
    add_behaviour,
    add_context,
    for_reading,
    without_idle_rules,
    without_idle_tests,
)

STAGE = "Selecting rules"
CURVE_POINTS = 10
FULL = 0.75  # of the conditions allowed


@dataclass(frozen=True)
class SelectedRule:
    tests: tuple[Test, ...]
    attack: int  # the class that it mainly catches
    origin: Candidate | None  # None where the search grew it


@dataclass(frozen=True)
class Selection:
    rules: list[SelectedRule]
    why_low: dict[int, str]  # for classes under half caught in training
    cross_validated_fpr: float | None = None
    false_cost: float = 1.0  # in misses: what kept the budget


class Selector:
    """Making one does all the work that needs no candidates, so it can run while the methods propose."""

    def __init__(self, problem: Problem, cores_free: Event | None = None) -> None:
        self.problem = problem
        self.calibration: Calibration = calibrate(problem, cores_free)
        self._aim(self.calibration.penalty)
        self.unaided: list[SearchResult] = []
        if not self.calibration.drafts:  # or else the candidates are ready by now, and the search runs beside theirs
            self.unaided = self._unaided(range(1), cores_free)
            if _wants_margin(problem, self.unaided[0]):
                self._aim(replace(self.penalty, nudges=True))
                self.unaided = []
            self.unaided += self._unaided(range(1, 4), cores_free)

    def _aim(self, penalty: Penalty) -> None:
        self.penalty, self.goal = penalty, self.problem.goal(penalty)
        self.search = self.problem.search(self.problem.sample, penalty)

    def _unaided(self, attempts: range, cores_free: Event | None = None) -> list[SearchResult]:
        run = partial(self.search.run, self.goal, 0.15 * self.problem.work, pool=self.calibration.drafts)
        return side_by_side(lambda attempt: run(attempt=attempt), attempts, cores_free)

    def select(self, candidates: Sequence[Candidate], progress: Progress = silent) -> Selection:
        problem = self.problem
        usable = [each for each in candidates if _is_usable(each, problem)]
        proposed = [Draft(each.tests, each) for each in usable]
        pool = [*proposed, *self.calibration.drafts]
        progress(STAGE, 0.0)
        run = partial(self.search.run, self.goal, 0.1 * problem.work)
        with ThreadPoolExecutor(1) as beside:
            unaided = beside.submit(lambda: self.unaided or self._unaided(range(1)))
            start = pick_as_proposed(problem, usable)
            tried = side_by_side(lambda at: run(start=(start, [])[at], pool=pool, attempt=10 + at), (0, 1))
        self.unaided = unaided.result()
        progress(STAGE, 0.4)
        # Each of the two best sets may now borrow the rules of all the others.
        tried = sorted(tried + self.unaided, key=lambda found: found.score)
        borrowed = [rule for found in tried for rule in found.rules]
        tried += side_by_side(
            lambda rank: run(start=tried[rank].rules, pool=borrowed, heat=WARM, attempt=12 + rank), (0, 1)
        )
        progress(STAGE, 0.8)
        found = min(tried, key=lambda found: found.score)
        with ThreadPoolExecutor(2) as threads:
            found = separate_classes(problem, self.penalty, found, pool, 0.2 * problem.work, threads.map)
            penalty, found = self._within_allowance(self.penalty, found, pool)
            protected, why_low = protect_classes(
                problem, penalty, found, pool, self.calibration.fpr_needed, threads.map
            )
        penalty, found = self._within_allowance(penalty, protected, pool)

        rules = _finished(problem, penalty, found.rules)
        progress(STAGE, 1.0)
        return Selection(_named(problem, rules), why_low, self.calibration.fpr, penalty.false_cost)

    def smaller_sets(self, selection: Selection) -> list[list[tuple[Test, ...]]]:
        """The selection cut down step by step, to show what each further condition buys."""
        found = SearchResult([Draft(rule.tests) for rule in selection.rules], 0.0, 0.0)
        sets = []
        for limit in np.unique(np.geomspace(1, max(found.size, 1), CURVE_POINTS).round().astype(int))[-2::-1]:
            goal = self.problem.goal(self.penalty, limit)
            found = self.search.run(goal, 0.003 * self.problem.work, start=found.rules, heat=COLD)
            sets.append(found.tests)
        return sets[::-1]

    def _within_allowance(
        self, penalty: Penalty, found: SearchResult, pool: list[Draft]
    ) -> tuple[Penalty, SearchResult]:
        """Raises the cost of a false hit until the training rows themselves keep the budget."""
        problem = self.problem
        while problem.tally.errors(problem.tally.any_hit(found.tests))[1] > problem.allowance + 1e-9:
            penalty = replace(penalty, false_cost=2 * penalty.false_cost)
            goal = self.goal._replace(false_cost=penalty.false_cost)
            found = self.search.run(goal, 0.03 * problem.work, start=found.rules, pool=pool, heat=COLD)
        return penalty, found


def _wants_margin(problem: Problem, found: SearchResult) -> bool:
    """Where conditions are to spare, many sets fit about equally, and chance would pick one that drift undoes."""
    has_numbers = any(feature.kind == "number" for feature in problem.training.features)
    is_by_row = len(problem.tally.classes) == len(problem.bins)
    return has_numbers and is_by_row and found.size <= FULL * problem.limits.max_conditions


def select_as_proposed(problem: Problem, candidates: Sequence[Candidate]) -> Selection:
    usable = [each for each in candidates if _is_usable(each, problem)]
    return Selection(_named(problem, pick_as_proposed(problem, usable)), {})


def nearest_miss(problem: Problem) -> tuple[Test, ...] | None:
    """The single rule with the fewest errors, whatever its false hits."""
    found = problem.search(problem.sample, Penalty()).run(problem.goal(Penalty()), 0.05 * problem.work)
    ranked = sorted(found.tests, key=lambda tests: sum(problem.tally.errors(problem.tally.cases(tests))))
    return place_thresholds(ranked[:1], problem.tally, 1.0, np.inf)[0] if ranked else None


def _finished(problem: Problem, penalty: Penalty, rules: list[Draft]) -> list[Draft]:
    if penalty.blends:
        rules = [without_idle_tests(problem.tally, rule) for rule in rules]
    tests = [rule.tests for rule in rules]
    tests = place_thresholds(tests, problem.tally, penalty.false_cost, problem.allowance, wary=penalty.blends)
    rules = add_context(problem, [replace(rule, tests=own) for rule, own in zip(rules, tests, strict=True)])
    rules = add_behaviour(problem, without_idle_rules(problem.tally, rules))
    return [for_reading(problem, rule) for rule in rules]


def _is_usable(candidate: Candidate, problem: Problem) -> bool:
    only_absences = all(is_absence(test, problem.training.features) for test in candidate.tests)
    return not only_absences and len(candidate.tests) <= problem.limits.max_tests


def _named(problem: Problem, rules: list[Draft]) -> list[SelectedRule]:
    """By class, and within a class the rule that catches most first."""
    tally = problem.tally
    named = []
    for rule in rules:
        hit = tally.cases(rule.tests)
        attack = tally.main_class(hit)
        named.append(
            (
                attack,
                -tally.by_class(hit)[attack],
                SelectedRule(rule.tests, attack, _credited(rule, hit, problem)),
            )
        )
    return [rule for *_, rule in sorted(named, key=lambda entry: entry[:2])]


def _credited(rule: Draft, hit: np.ndarray, problem: Problem) -> Candidate | None:
    """A method keeps the credit while the rule tests one of its candidate's fields and catches much the same."""
    if rule.origin is None or not {test.feature for test in rule.tests} & {test.feature for test in rule.origin.tests}:
        return None
    weights, proposed = problem.tally.attack_weights, problem.tally.cases(rule.origin.tests)
    return rule.origin if 3 * weights[hit & proposed].sum() >= weights[hit | proposed].sum() else None


# Picks among candidates without changing them.


_FALSE_COSTS = (1.0, 10.0, 100.0, 1000.0)


class _Gains(NamedTuple):
    of_case: np.ndarray  # positive for attacks, negative for benign cases
    plus_one: np.ndarray  # as bits, cases that can be counted 64 at a time
    minus_one: np.ndarray


def _gains(tally: ErrorCounter) -> _Gains:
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


@entry_point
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
