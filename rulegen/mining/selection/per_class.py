"""Keeps rare attack classes from being traded away, and gives each class rules of its own where there is room."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from rulegen.core.wording import rate
from rulegen.data.labels.cases import BENIGN
from rulegen.mining.candidates import MAX_TESTS
from rulegen.mining.selection.problem import PRICE, Penalty, Problem
from rulegen.mining.selection.search import COLD, Draft, SearchResult

FAIR_RECALL = 0.5
FEWEST_CASES = 5
OTHER_ATTACK_ROWS = 1500
OTHER_ATTACKS_WEIGHT = 4.0  # in prices of a condition: a rule may spend a test or two on telling classes apart

ForEach = Callable[[Callable[[int], SearchResult], Iterable[int]], Iterator[SearchResult]]  # `map`, or a thread pool's


def class_rules(
    problem: Problem, penalty: Penalty, attack: int, pool: list[Draft], limit: int, work: float
) -> SearchResult:
    """The best rules for one class, were it the only one."""
    sample, goal = problem.sample, problem.goal(penalty, limit)
    goal = goal._replace(price=_risk(problem, penalty) + min(PRICE, goal.price))
    others = np.flatnonzero((sample.classes != attack) & (sample.classes != BENIGN))
    own = sample.take(np.flatnonzero((sample.classes == attack) | (sample.classes == BENIGN)))
    share = np.sqrt(np.bincount(sample.classes)[1:])
    if len(others):
        chances = sample.weights[others] + 1e-9
        drawn = np.random.default_rng(problem.seed).choice(others, OTHER_ATTACK_ROWS, p=chances / chances.sum())
        own = own.avoiding(sample.bins[drawn], OTHER_ATTACKS_WEIGHT * goal.price / penalty.false_cost).merged()
    relevant = [draft for draft in pool if draft.origin is None or draft.origin.attack == attack]
    found = problem.search(own, penalty, share[attack - 1] / share.sum()).run(goal, work, pool=relevant)
    return replace(found, rules=[replace(rule, attack=attack) for rule in found.rules])


def separate_classes(
    problem: Problem, penalty: Penalty, joint: SearchResult, pool: list[Draft], work: float, for_each: ForEach = map
) -> SearchResult:
    """One rule for several classes is short but says little, so rules per class win if they fit and do as well."""
    tally, limit = problem.tally, problem.limits.max_conditions
    attacks = (np.flatnonzero(tally.class_totals[1:]) + 1).tolist()
    if len(attacks) < 2 or joint.size + len(joint.rules) > limit or 2 * len(attacks) > limit:
        return joint
    rules: list[Draft] = []
    used = 0
    pool, work = [*pool, *joint.rules], work / len(attacks)
    for found in for_each(lambda attack: class_rules(problem, penalty, attack, pool, limit, work), attacks):
        rules += found.rules
        used += found.size + len(found.rules)  # each rule needs room for its context too
        if used > limit:
            return joint
    apart = replace(joint, rules=rules)
    (missed, false), (joint_missed, joint_false) = (tally.errors(tally.any_hit(each.tests)) for each in (apart, joint))
    risk = _risk(problem, penalty)
    cost = missed + penalty.false_cost * false + risk * apart.size
    joint_cost = joint_missed + penalty.false_cost * joint_false + risk * joint.size
    # The joint set fits a few more odd rows, which says nothing about unseen ones.
    as_good = cost <= joint_cost + len(attacks) + 2 * np.sqrt(joint_cost)
    kept = _recalls(problem, apart) >= np.minimum(_recalls(problem, joint), FAIR_RECALL)
    return apart if as_good and kept.all() and false <= max(problem.allowance, joint_false) else joint


def protect_classes(
    problem: Problem,
    penalty: Penalty,
    found: SearchResult,
    pool: list[Draft],
    fpr_needed: dict[int, float],
    for_each: ForEach,
) -> tuple[SearchResult, dict[int, str]]:
    """Makes room for each neglected class that has a good rule. Returns why the rest stay under half caught."""
    tally = problem.tally
    recalls, cases = _recalls(problem, found), np.bincount(tally.classes, minlength=len(tally.class_totals))
    reasons: dict[int, str] = {}
    champions: dict[int, SearchResult] = {}
    limit = min(MAX_TESTS + 1, problem.limits.max_conditions)
    neglected = np.flatnonzero(recalls < FAIR_RECALL).tolist()
    best_rules = for_each(
        lambda attack: class_rules(problem, penalty, attack, pool, limit, 0.01 * problem.work),
        [attack for attack in neglected if cases[attack] >= FEWEST_CASES],
    )
    for attack in neglected:
        if cases[attack] < FEWEST_CASES:
            reasons[attack] = f"training has only {cases[attack]} of its cases, too few to learn from"
            continue
        champion = next(best_rules)
        if _recalls(problem, champion)[attack] >= min(FAIR_RECALL, 2 * recalls[attack] + 0.1):
            champions[attack] = champion
            reasons[attack] = f"a rule for it does not fit in --max-conditions {problem.limits.max_conditions}"
        elif penalty.false_cost > 1:
            reasons[attack] = "no short rule tells most of it from benign events within the false-positive budget"
        else:
            reasons[attack] = "on these fields, no short rule tells most of it from benign events"
    if champions:
        found = _with_champions(problem, penalty, found, champions, pool)
        recalls = _recalls(problem, found)
    low = {attack: reasons[attack] for attack in reasons if recalls[attack] < FAIR_RECALL}
    if lost := {attack: fpr_needed[attack] for attack in low if fpr_needed.get(attack, 0) > problem.limits.max_fpr}:
        # A few attacks labelled benign can cost most of the recall, and only the user can tell which they are.
        rates = " to ".join(dict.fromkeys([rate(min(lost.values())), rate(max(lost.values()))]))
        low |= dict.fromkeys(
            lost,
            f"rules that catch most of it hit {rates} of benign training rows. "
            "Learn with a higher --max-fpr and read the false hits, as they may be attacks labelled benign",
        )
    return found, low


def _with_champions(
    problem: Problem, penalty: Penalty, found: SearchResult, champions: dict[int, SearchResult], pool: list[Draft]
) -> SearchResult:
    """Searches again with the cases that the champions catch made too valuable to give up."""
    tally, goal = problem.tally, problem.goal(penalty)
    before = _recalls(problem, found)
    added = [rule for champion in champions.values() for rule in champion.rules]
    worth, best = max(found.worth, goal.price), found
    for pressure in (2.0, 6.0, 20.0):
        factors = np.ones(len(tally.classes))
        for attack, champion in champions.items():
            caught = tally.any_hit(champion.tests) & (tally.classes == attack)
            factors[caught] = max(1.0, pressure * worth * champion.size / tally.weights[caught].sum())
        boosted = replace(problem.rows, weights=problem.rows.weights * factors[tally.case_of_row]).merged()
        tried = problem.search(boosted, penalty).run(
            goal, 0.08 * problem.work, start=[*found.rules, *added], pool=pool, heat=COLD
        )
        after = _recalls(problem, tried)
        if (after[before >= FAIR_RECALL] < FAIR_RECALL).any():
            break
        saved = [after[attack] >= min(FAIR_RECALL, 2 * before[attack] + 0.05) for attack in champions]
        if _fairness(after) > _fairness(_recalls(problem, best)):
            best = tried
        if all(saved):
            break
    return best


def _risk(problem: Problem, penalty: Penalty) -> float:
    """The part of a condition's price that is for the false hits that it may let through."""
    return problem.goal(penalty).price - problem.goal(Penalty(nudges=penalty.nudges)).price


def _recalls(problem: Problem, found: SearchResult) -> np.ndarray:
    """By class; 1 for benign and for classes with no cases, as nothing of them is missed."""
    totals = problem.tally.class_totals
    recalls = problem.tally.by_class(problem.tally.any_hit(found.tests)) / np.where(totals > 0, totals, 1)
    recalls[totals == 0] = recalls[BENIGN] = 1
    return recalls


def _fairness(recalls: np.ndarray) -> float:
    return round(float(np.minimum(recalls, FAIR_RECALL).sum()), 1)
