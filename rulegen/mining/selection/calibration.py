"""Finds by cross-validation how wary the search must be to keep the budget on rows that it has not seen."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import TypeVar

import numpy as np

from rulegen.data.labels.cases import BENIGN
from rulegen.mining.selection.per_class import FAIR_RECALL, separate_classes
from rulegen.mining.selection.problem import Penalty, Problem
from rulegen.mining.selection.search import HOT, WARM, Draft, Search
from rulegen.mining.selection.tidy import add_context, without_idle_tests

FOLDS = 3
BLOCKS_PER_FOLD = 20
STEP = 2.5
# What spending the whole budget costs on the first and last rungs, as a share of all attacks.
FIRST_RUNG, LAST_RUNG = 0.01, 2.5
FAR = 3.0  # so many times over the target, a rung is skipped
HELPS = 0.8  # a rung must cut false hits to this share to be worth what it costs
MOST = 0.75  # of a class
WORK_SHARE = 0.03  # for one fold on one rung


@dataclass(frozen=True)
class Calibration:
    penalty: Penalty
    fpr: float | None  # cross-validated, on the nearest rung
    drafts: list[Draft]  # the folds' rules, as material for the final search
    fpr_needed: dict[int, float]  # by class, the lowest rate at which a rung caught most of it


@dataclass(frozen=True)
class _Rung:
    penalty: Penalty
    caught: np.ndarray  # held-out cases, by class
    drafts: list[Draft]

    @property
    def false_hits(self) -> float:
        return self.caught[BENIGN]

    @property
    def attacks(self) -> float:
        return self.caught[1:].sum()


def folds_of(problem: Problem) -> np.ndarray | None:
    """Each case's fold. None if there is no budget to keep, or too few cases."""
    # Runs of neighbouring cases stay together, as events are in time order and neighbours are alike.
    fold_of_case = problem.tally.blocks(FOLDS * BLOCKS_PER_FOLD) % FOLDS
    sides = np.unique(fold_of_case * 2 + (problem.tally.classes > BENIGN))
    return None if problem.allowance == np.inf or len(sides) < 2 * FOLDS else fold_of_case


def calibrate(problem: Problem, cores_free: Event | None = None) -> Calibration:
    if (fold_of_case := folds_of(problem)) is None:
        return Calibration(Penalty(), None, [], {})
    folds = [_Fold(problem, fold_of_case == fold) for fold in range(FOLDS)]

    def held_out(penalty: Penalty) -> _Rung:
        hit = np.logical_or.reduce(side_by_side(partial(_Fold.held_out_hits, penalty=penalty), folds, cores_free))
        return _Rung(penalty, problem.tally.by_class(hit), [rule for fold in folds for rule in fold.rules])

    rungs, too_dear = _climb(problem, held_out)
    rung, penalty = _settle(rungs, too_dear, problem.measurable_allowance)
    totals = problem.tally.class_totals
    needed = {
        attack: each.false_hits / totals[BENIGN]
        for each in sorted(rungs + too_dear, key=lambda each: -each.false_hits)
        for attack in np.flatnonzero(each.caught > MOST * totals).tolist()
    }
    return Calibration(penalty, rung.false_hits / totals[BENIGN], rung.drafts, needed)


class _Fold:
    """Learns without some cases, each time from where it stopped before."""

    def __init__(self, whole: Problem, held_out: np.ndarray) -> None:
        self.whole, self.held_out = whole, held_out
        self.problem = whole.part(np.flatnonzero(~held_out[whole.tally.case_of_row]))
        self.searches: dict[bool, Search] = {}
        self.rules: list[Draft] = []

    def held_out_hits(self, penalty: Penalty) -> np.ndarray:
        problem, work = self.problem, WORK_SHARE * self.whole.work
        if penalty.blends not in self.searches:
            self.searches[penalty.blends] = problem.search(problem.sample, penalty)
        search = self.searches[penalty.blends]
        found = search.run(problem.goal(penalty), work, start=self.rules, heat=WARM if self.rules else HOT)
        self.rules = found.rules
        rules = separate_classes(problem, penalty, found, [], work).rules
        if penalty.blends:
            rules = [without_idle_tests(problem.tally, rule) for rule in rules]
        return self.whole.tally.any_hit([rule.tests for rule in add_context(problem, rules)]) & self.held_out


def _climb(problem: Problem, held_out: Callable[[Penalty], _Rung]) -> tuple[list[_Rung], list[_Rung]]:
    """Ever higher penalties, until the false hits meet the target. Those that cost too much are returned apart."""
    totals, target = problem.tally.class_totals, problem.measurable_allowance
    near_enough = target + np.sqrt(target * problem.benign_weight)
    whole_budget = totals[1:].sum() / target
    cost = max(FIRST_RUNG * whole_budget, STEP)
    plain = [Penalty(), Penalty(cost)]  # where dearer false hits are enough, rules need no further tests
    rungs: list[_Rung] = []
    too_dear: list[_Rung] = []
    while cost <= max(LAST_RUNG * whole_budget, STEP**4):
        climbing = not plain
        rung = held_out(Penalty(cost, blends=problem.limits.max_tests > 1) if climbing else plain.pop(0))
        is_near = bool(rungs) and rungs[-1].false_hits <= near_enough
        if rungs and _loses_attacks(rungs[-1], rung, totals) and (is_near or not _helps(rungs[-1], rung)):
            too_dear.append(rung)
            if is_near or len(too_dear) == 2:  # one rung may fail to help by bad luck
                break
        else:
            rungs, too_dear = [*rungs, rung], []
            if rung.false_hits <= target:
                break
        if rung.false_hits > FAR * target and len(rungs + too_dear) > 1:
            cost *= STEP
        if climbing:
            cost *= STEP
    return rungs, too_dear


def _loses_attacks(before: _Rung, after: _Rung, totals: np.ndarray) -> bool:
    lost_class = (before.caught >= FAIR_RECALL * totals) & (after.caught < 0.5 * before.caught) & (totals > 100)
    return after.attacks < 0.93 * before.attacks or bool(lost_class[1:].any())


def _helps(before: _Rung, after: _Rung) -> bool:
    """Wrong labels look just like attacks, so their hits fall no faster than the attacks caught."""
    return after.false_hits * before.attacks < HELPS * before.false_hits * after.attacks


def _settle(rungs: list[_Rung], too_dear: list[_Rung], target: float) -> tuple[_Rung, Penalty]:
    """The penalty to search with, and the rung that measured it most nearly."""
    last = rungs[-1]
    if all(rung.false_hits > target for rung in [last, *(one for one in too_dear if _helps(last, one))]):
        # The false hits that are left are label noise, so a penalty that spared none of them is undone.
        fewest = min(rung.false_hits for rung in rungs)
        last = next(rung for rung in rungs if HELPS * rung.false_hits <= fewest)
    elif last.penalty.blends and len(tried := [rung for rung in rungs + too_dear if rung.penalty.blends]) > 1:
        # One rung's count is much a matter of luck, so a power law through all of them says where the target lies.
        costs = [rung.penalty.false_cost for rung in tried]
        slope, level = np.polyfit(np.log(costs), np.log([max(rung.false_hits / target, 0.5) for rung in tried]), 1)
        if slope < 0:
            cost = np.exp(np.clip(-level / slope, *np.log([costs[0], last.penalty.false_cost])))
            return last, Penalty(float(cost), blends=True)
    return last, last.penalty


# Runs searches side by side. Each has its own seed, so the answers are those of one thread.


_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def side_by_side(
    work: Callable[[_Item], _Result], items: Sequence[_Item], cores_free: Event | None = None
) -> list[_Result]:
    """One at a time until `cores_free` is set, as more threads would slow the caller's other work."""
    done: list[_Result] = []
    while cores_free and not cores_free.is_set() and len(done) < len(items):
        done.append(work(items[len(done)]))
    with ThreadPoolExecutor(max(len(items), 1)) as threads:
        return done + list(threads.map(work, items[len(done) :]))
