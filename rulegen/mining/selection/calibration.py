"""Finds by cross-validation how wary the search must be to keep the budget on rows that it has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rulegen.data.cases import BENIGN
from rulegen.mining.selection.problem import Caution, Problem
from rulegen.mining.selection.search import HOT, WARM, Draft, Search

FOLDS = 3
BLOCKS_PER_FOLD = 3
STEP = 3.0
# What spending the whole budget costs on the first and last rungs, as a share of all attacks.
FIRST_RUNG, LAST_RUNG = 0.01, 2.5
# A fold's rules come from two thirds of the rows, so they hit more than the final ones will.
FOLD_EXCESS = 1.2
WORK_SHARE = 0.04  # for one fold on one rung


@dataclass(frozen=True)
class Calibration:
    caution: Caution
    fpr: float | None  # cross-validated, on the nearest rung
    drafts: list[Draft]  # the folds' rules, as material for the final search


@dataclass(frozen=True)
class _Rung:
    caution: Caution
    false_hits: float
    caught: float
    drafts: list[Draft]


def calibrate(problem: Problem) -> Calibration:
    fold_of_case = _folds(problem.tally.classes)
    sides = np.unique(fold_of_case * 2 + (problem.tally.classes > BENIGN))
    if problem.allowance == np.inf or len(sides) < 2 * FOLDS:
        return Calibration(Caution(), None, [])
    target = max(FOLD_EXCESS * problem.allowance, problem.measurable_allowance)
    rungs: list[_Rung] = []
    for rung in _climb(problem, fold_of_case):
        # Past some point the false hits are label noise, and more caution only loses attacks.
        if rungs and rung.caught < 0.9 * rungs[-1].caught and rung.false_hits > 0.75 * rungs[-1].false_hits:
            break
        rungs.append(rung)
        if rung.false_hits <= target:
            break
    last = rungs[-1]
    return Calibration(_eased(rungs, target), last.false_hits / problem.tally.class_totals[BENIGN], last.drafts)


def _eased(rungs: list[_Rung], target: float) -> Caution:
    """The last rung, or up to half a step below it where that one left part of the budget unused."""
    last = rungs[-1]
    if len(rungs) < 3 or last.false_hits >= target:
        return last.caution
    hits = max(last.false_hits, 0.5 * target)
    spare = np.log(target / hits) / np.log(rungs[-2].false_hits / hits)
    return Caution(last.caution.false_cost / STEP ** min(spare, 0.5), blends=True)


def _folds(classes: np.ndarray) -> np.ndarray:
    """Runs of neighbouring cases stay together, as events are in time order and neighbours are alike."""
    folds = np.zeros(len(classes), dtype=np.int64)
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        blocks = min(FOLDS * BLOCKS_PER_FOLD, len(members))
        folds[members] = np.arange(len(members)) * blocks // len(members) % FOLDS
    return folds


def _cautions(problem: Problem) -> Iterator[Caution]:
    yield Caution()
    whole_budget = problem.tally.class_totals[1:].sum() / problem.measurable_allowance
    cost = max(FIRST_RUNG * whole_budget, 1.0)
    while cost <= max(LAST_RUNG * whole_budget, STEP**3):
        yield Caution(cost, blends=True)
        cost *= STEP


def _climb(problem: Problem, fold_of_case: np.ndarray) -> Iterator[_Rung]:
    tally = problem.tally
    fold_of_row = fold_of_case[tally.case_of_row]
    samples = [problem.rows.take(np.flatnonzero(fold_of_row != fold)).merged() for fold in range(FOLDS)]
    rules: list[list[Draft]] = [[] for _ in range(FOLDS)]
    searches: dict[tuple[int, bool], Search] = {}
    for caution in _cautions(problem):
        hit = np.zeros(len(fold_of_case), dtype=bool)
        for fold, sample in enumerate(samples):
            if (fold, caution.blends) not in searches:
                searches[fold, caution.blends] = problem.search(sample, caution, share=1 - 1 / FOLDS)
            found = searches[fold, caution.blends].run(
                problem.goal(caution), WORK_SHARE * problem.work, start=rules[fold], heat=WARM if rules[fold] else HOT
            )
            rules[fold] = found.rules
            hit |= tally.any_hit(found.tests) & (fold_of_case == fold)
        caught = tally.by_class(hit)
        yield _Rung(caution, caught[BENIGN], caught[1:].sum(), [draft for own in rules for draft in own])
