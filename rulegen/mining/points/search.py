"""Finds a scorecard, and by cross-validation what keeps the budget on rows that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rulegen.data.labels.cases import BENIGN
from rulegen.mining.points.anneal import EASY_ROWS, Annealer, Weighted
from rulegen.mining.points.fit import Scale, loss_table
from rulegen.mining.points.scorecard import (
    Scorecard,
    in_lowest_terms,
    with_rarer_bounds,
    with_round_bounds,
    with_threshold,
)
from rulegen.mining.selection.calibration import FOLDS, folds_of, side_by_side
from rulegen.mining.selection.problem import Penalty, Problem
from rulegen.mining.selection.sample import Sample
from rulegen.mining.selection.search import Draft, pack_rules
from rulegen.mining.selection.state import PackedRules
from rulegen.mining.selection.tally import Tests
from rulegen.mining.selection.tidy import for_reading

PLAIN_POINTS = 10
LEAST_GAIN = 0.005  # of the attacks, for negative points to be worth their risk
PROPOSALS = 100  # in one round
WORK, MOST_WORK = 1.5, 5e9  # of each of two searches: as a share of the selector's, and at most
BUDGETED_WORK = 0.7  # of that, where the folds take the rest
MOST_FALSE_COST = 100.0  # beyond this the loss gives up whole groups of attacks
BLEND_SHARES = (0.25, 1.0)  # of the selector's weight for blends; the second is for when the first breaks the budget
MOST_CAUTION = 2.0  # in log odds
# Light weights fit less closely, but several signals must then agree, so one that drifts does little harm. They may
# cost a training error for each condition, up to the first share of the attacks, and under a budget the second as well.
SOFTENING_ERRORS, SOFTENING_RECALL = 0.04, 0.01


@dataclass(frozen=True)
class Grain:
    heaviest: float  # a signal's weight, in log odds
    points: int  # that it comes to
    power: float  # of the loss
    spared: float  # the share of attacks that a safer threshold may cost; light signals leave a long tail of low sums

    def scale(self, may_subtract: bool, whole: bool = False) -> Scale:
        most = self.heaviest
        return Scale(loss_table(self.power), most, -most * may_subtract, 2 / most**2, most / self.points * whole)


SHARP, SOFT = Grain(20.0, 20, 0.5, 0.005), Grain(3.2, 10, 0.25, 0.02)


@dataclass(frozen=True)
class Stage:
    hot: float  # in prices of a condition
    cold: float
    rounds: int
    share: float  # of the work
    easy_rows: int = EASY_ROWS


OPENING, SOFTENING = Stage(1.3, 0.35, 12, 0.35), Stage(0.35, 0.35, 3, 0.05)
MIDDLE, CLOSING = Stage(0.4, 0.25, 8, 0.25), Stage(0.25, 0.08, 7, 0.25)
ROUNDING = Stage(0.1, 0.02, 3, 0.1, 5 * EASY_ROWS)
FOLD = Stage(0.6, 0.08, 6, 0.14)


@dataclass(frozen=True)
class Scored:
    card: Scorecard
    cross_validated_fpr: float | None
    is_plain: bool = False


def find_scorecard(
    problem: Problem, plain: Sequence[Tests], proposed: Sequence[Tests], false_cost: float, may_subtract: bool
) -> Scored:
    """`plain` are the selector's rules, and `false_cost` is what kept them within the budget."""
    penalty = Penalty(min(false_cost, MOST_FALSE_COST), false_cost > 1 and problem.limits.max_tests > 1)
    work = min(WORK * problem.work, MOST_WORK) * (1 if problem.allowance == np.inf else BUDGETED_WORK)
    pool, sample = pack_rules([*proposed, *plain], problem.binning), _to_fit(problem, penalty, BLEND_SHARES[0])
    pair = [Annealer(problem, penalty, sample, SHARP.scale(may_subtract), plain, attempt) for attempt in range(2)]
    _anneal(pair, OPENING, work, pool)
    grain = _choose_grain(pair, penalty, may_subtract, work, pool)
    care = _cross_validate(problem, penalty, grain.scale(may_subtract), work)
    if is_changed := care.blend_share != BLEND_SHARES[0]:
        sample = _to_fit(problem, penalty, care.blend_share)
        for search in pair:
            search.fit_to(sample)
    for stage in (replace(MIDDLE, hot=OPENING.hot) if is_changed else MIDDLE, CLOSING, ROUNDING):
        best = _anneal(pair, stage, work, pool)
        for search in pair:
            search.resume(best, grain.scale(may_subtract, whole=stage is CLOSING))
    card = _finished(_in_points(best, grain, care.caution, problem), problem, grain, may_subtract)
    as_plain = Scorecard(tuple(plain), (PLAIN_POINTS,) * len(plain), PLAIN_POINTS)
    if plain and as_plain.size <= problem.limits.max_conditions and _is_better(as_plain, card, problem, grain):
        return Scored(as_plain, None, is_plain=True)
    return Scored(card, care.fpr)


def quick_scorecard(
    problem: Problem, plain: Sequence[Tests], proposed: Sequence[Tests], false_cost: float
) -> Scorecard:
    """One short search, to see what points may gain. Its threshold keeps no budget."""
    work, penalty = 3e8, Penalty(min(false_cost, MOST_FALSE_COST))
    pool, sample = pack_rules([*proposed, *plain], problem.binning), _to_fit(problem, penalty, BLEND_SHARES[0])
    search = Annealer(problem, penalty, sample, SOFT.scale(True), plain, 0)
    search.resume(_anneal([search], Stage(0.6, 0.1, 5, 0.85), work, pool), SOFT.scale(True, whole=True))
    return _in_points(_anneal([search], Stage(0.05, 0.05, 1, 0.15), work, pool), SOFT, 0.0, problem)


def _to_fit(problem: Problem, penalty: Penalty, blend_share: float) -> Sample:
    """The rows of a case share its weight, as the loss is a sum over rows."""
    sample = problem.to_fit(problem.sample, penalty, blend_share)
    _, case, sizes = np.unique(sample.cases, return_inverse=True, return_counts=True)
    weights = sample.weights / sizes[case] * np.where(sample.classes == BENIGN, penalty.false_cost, 1)
    return replace(sample, weights=weights, cases=np.arange(len(case)))


def _anneal(searches: Sequence[Annealer], stage: Stage, work: float, pool: PackedRules) -> Weighted:
    """Side by side. In each round, each may borrow the others' signals and some of the pool."""

    def one_round(search: Annealer, heat: float, borrowed: Sequence[Weighted]) -> None:
        drawn = search.random.permutation(len(pool.lengths))[:PROPOSALS]
        parts = [[part[drawn] for part in pool], *([part[one.places] for part in one.rules] for one in borrowed)]
        proposals = PackedRules(*map(np.concatenate, zip(*parts, strict=True)))
        search.run(heat, stage.share * work / stage.rounds, proposals, stage.easy_rows)

    for heat in np.geomspace(stage.hot, stage.cold, stage.rounds).tolist():
        side_by_side(partial(one_round, heat=heat, borrowed=[each.now for each in searches]), searches)
    return _best(searches)


def _best(searches: Sequence[Annealer]) -> Weighted:
    return min((each.best for each in searches), key=lambda one: one.cost)


def _choose_grain(
    pair: Sequence[Annealer], penalty: Penalty, may_subtract: bool, work: float, pool: PackedRules
) -> Grain:
    """Tries light weights, and leaves both searches with those that promise the fewest unseen errors."""
    problem, sharp, stopped = pair[0].problem, _best(pair), [each.now for each in pair]
    for search in pair:
        search.resume(sharp, SOFT.scale(may_subtract), SOFT.heaviest / max(np.abs(sharp.weights).max(), SOFT.heaviest))
    soft, tally = _anneal(pair, SOFTENING, work, pool), problem.tally
    before, after = (
        np.dot(tally.errors(_case_scores(each, problem) > 0), (1, penalty.false_cost)) for each in (sharp, soft)
    )
    if after <= before + _leeway(sharp.size, problem):
        return SOFT
    for search, own in zip(pair, stopped, strict=True):
        search.resume(own, SHARP.scale(may_subtract))
    return SHARP


def _leeway(size: int, problem: Problem) -> float:
    """The training errors that light weights may cost."""
    attacks = problem.tally.attack_weights.sum()
    return min(size, SOFTENING_ERRORS * attacks) + SOFTENING_RECALL * attacks * (problem.allowance < np.inf)


def _case_scores(found: Weighted, problem: Problem) -> np.ndarray:
    scores = np.full(len(problem.bins), found.weights[-1])
    for tests, weight in zip(found.signals(problem.binning), found.weights[found.places], strict=True):
        scores += weight * problem.tally.rows(tests)
    return problem.tally.highest(scores)


def _in_points(found: Weighted, grain: Grain, caution: float, problem: Problem) -> Scorecard:
    point = grain.heaviest / grain.points
    points = np.rint(found.weights[found.places] / point).astype(int).tolist()
    threshold = max(int(np.floor((caution - found.weights[-1]) / point)) + 1, 1)
    return Scorecard(tuple(found.signals(problem.binning)), tuple(points), threshold)


def _finished(card: Scorecard, problem: Problem, grain: Grain, may_subtract: bool) -> Scorecard:
    card = in_lowest_terms(with_rarer_bounds(card, problem.training) if may_subtract else card)
    card = with_threshold(card, problem.tally, problem.allowance, grain.spared)
    card = with_round_bounds(card, problem.training.values)
    return replace(card, signals=tuple(for_reading(problem, Draft(tests)).tests for tests in card.signals))


def _is_better(plain: Scorecard, card: Scorecard, problem: Problem, grain: Grain) -> bool:
    """Signs of innocence take whatever is new for an attack. So under a budget, or at twice the size, they must pay."""
    tally = problem.unvaried or problem.tally
    own, other = (sum(each.errors(tally)) for each in (plain, card))
    if min(card.points, default=0) < 0 and (problem.allowance < np.inf or 2 * plain.size <= card.size):
        return own <= other + 2 * np.sqrt(other + 1) + LEAST_GAIN * tally.attack_weights.sum()
    return not card.signals or own + 2 * np.sqrt(own) + _leeway(card.size, problem) * (grain is SOFT) < other


@dataclass(frozen=True)
class _Care:
    """What keeps the budget."""

    blend_share: float = BLEND_SHARES[0]
    caution: float = 0.0  # how far above zero a score must be, in log odds
    fpr: float | None = None  # on held-out rows


def _cross_validate(problem: Problem, penalty: Penalty, scale: Scale, work: float) -> _Care:
    """The folds start from nothing, as every proposal has seen the rows that they hold out."""
    tally, fold_of_case = problem.tally, folds_of(problem)
    if fold_of_case is None:
        return _Care()
    parts = [problem.part(np.flatnonzero(fold_of_case[tally.case_of_row] != fold)) for fold in range(FOLDS)]
    searches: dict[int, Annealer] = {}

    def held_out(fold: int, share: float) -> np.ndarray:
        sample = _to_fit(parts[fold], penalty, share)
        if is_again := fold in searches:
            searches[fold].fit_to(sample)
        search = searches[fold] = searches.get(fold) or Annealer(parts[fold], penalty, sample, scale, [], 10 + fold)
        found = _anneal([search], FOLD, work / (1 + is_again), pack_rules([], problem.binning))
        return np.where(fold_of_case == fold, _case_scores(found, problem), 0)

    # At the lowest, a false hit costs as much as a miss again. Going below zero needs clear room in the budget.
    cautions = np.append(np.linspace(-np.log(penalty.false_cost), 0, 20), np.linspace(0, MOST_CAUTION, 20))
    room = problem.allowance - np.sqrt(problem.allowance * problem.benign_weight)
    targets = np.where(cautions < 0, room, problem.measurable_allowance)
    for share in BLEND_SHARES[: 1 + penalty.blends]:
        scores = np.sum(side_by_side(partial(held_out, share=share), range(FOLDS)), axis=0)
        false_hits = np.array([tally.benign_weights[scores > each].sum() for each in cautions])
        if (meets := false_hits <= targets).any():
            at = int(np.argmax(meets))
            break
    else:  # the false hits that are left look just like attacks, so caution goes only as far as it pays
        caught = np.array([tally.attack_weights[scores > each].sum() for each in cautions])
        at = int(np.argmax(np.where(cautions < 0, -np.inf, caught - penalty.false_cost * false_hits)))
    return _Care(share, float(cautions[at]), float(false_hits[at] / tally.class_totals[BENIGN]))
