"""Last touches that lose no attack in training."""

from dataclasses import replace

import numpy as np

from rulegen.data.labels.cases import BENIGN
from rulegen.mining.candidates import Bound, Levels, Presence, Test, is_absence, size
from rulegen.mining.selection.problem import Problem
from rulegen.mining.selection.search import Draft
from rulegen.mining.selection.tally import ErrorCounter
from rulegen.mining.selection.thresholds import loose_bounds

FEWEST_FOR_IMPLIED = 30  # benign rows


def without_idle_tests(tally: ErrorCounter, rule: Draft) -> Draft:
    """Blends can be impossible events, such as SSH's port with DNS as the service. Tests that only stop those go."""
    tests = [_without_idle_missing(tally, rule.tests, test) for test in rule.tests]
    benign = tally.training.classes == BENIGN
    for test in sorted(tests, key=lambda test: not is_absence(test, tally.training.features)):
        rest = tuple(other for other in tests if other != test)
        failing = benign & ~tally.rows((test,))
        if all(is_absence(other, tally.training.features) for other in rest) or (failing & tally.rows(rest)).any():
            continue
        passing = [tally.rows((other,)) & benign for other in rest]
        implied = any(rows.sum() >= FEWEST_FOR_IMPLIED and not (rows & failing).any() for rows in passing)
        if implied or is_absence(test, tally.training.features):
            tests = list(rest)
    return replace(rule, tests=tuple(tests))


def _without_idle_missing(tally: ErrorCounter, tests: tuple[Test, ...], test: Test) -> Test:
    if not (isinstance(test, Bound) and test.or_missing):
        return test
    attacks = tally.rows(tests) & tally.training.is_attack
    return replace(test, or_missing=bool(np.isnan(tally.training.values[attacks, test.feature]).any()))


def without_idle_rules(tally: ErrorCounter, rules: list[Draft]) -> list[Draft]:
    """Rules made for different classes can turn out alike. One that adds nothing goes, if its class has another."""
    hits = [tally.cases(rule.tests) & (tally.classes > BENIGN) for rule in rules]
    classes = [tally.main_class(hit) for hit in hits]
    kept = list(range(len(rules)))
    for place in sorted(kept, key=lambda place: hits[place].sum()):
        others = [other for other in kept if other != place]
        if classes[place] in [classes[other] for other in others]:
            kept = kept if (hits[place] & ~np.any([hits[other] for other in others], axis=0)).any() else others
    return [rules[place] for place in kept]


def add_context(problem: Problem, rules: list[Draft]) -> list[Draft]:
    """Pins each rule to the transport, service and port that all its attacks share, while there is room.

    Training traffic may hold nothing else that the rule would hit, but another network will.
    """
    rules, training = list(rules), problem.training
    room = problem.limits.max_conditions - sum(size(rule.tests) for rule in rules)
    for index in problem.preferences.context_features(training.features):
        feature = training.features[index]
        for place, rule in enumerate(rules):
            if (
                room < 1
                or len(rule.tests) >= problem.limits.max_tests
                or any(test.feature == index for test in rule.tests)
            ):
                continue
            seen = training.values[_own_attacks(problem.tally, rules, place), index]
            if len(seen) and seen[0] < len(feature.levels) and np.all(seen == seen[0]):
                rules[place] = replace(rule, tests=(*rule.tests, Levels(index, (int(seen[0]),))))
                room -= 1
    return rules


def add_behaviour(problem: Problem, rules: list[Draft]) -> list[Draft]:
    """A lab may have no benign web traffic, but "port 80" is no rule. Such a rule gets its two most telling bounds."""
    rules, training, preferences = list(rules), problem.training, problem.preferences
    room = problem.limits.max_conditions - sum(size(rule.tests) for rule in rules)
    for place, rule in enumerate(rules):
        if not preferences.is_everyday_traffic(rule.tests, training.features):
            continue
        attacks = training.values[_own_attacks(problem.tally, rules, place)]
        bounds = [
            bound
            for index, feature in enumerate(training.features)
            if feature.kind == "number" and preferences.info(feature).travels
            if len(attacks) and not np.isnan(attacks[:, index]).any()
            for bound in loose_bounds(index, attacks[:, index])
        ]
        benign = training.classes == BENIGN
        for _ in range(min(2, room, problem.limits.max_tests - len(rule.tests))):
            left = {bound: benign & problem.tally.rows((bound,)) for bound in bounds}
            best = min(left, key=lambda bound: left[bound].sum(), default=None)
            if best is None or left[best].sum() == benign.sum():
                break
            rules[place], benign, room = replace(rule, tests=(*rules[place].tests, best)), left[best], room - 1
    return rules


def _own_attacks(tally: ErrorCounter, rules: list[Draft], place: int) -> np.ndarray:
    """The rows that a rule must keep: those of its class, and attacks that no other rule catches."""
    rule, classes = rules[place], tally.training.classes
    attack = rule.attack or tally.main_class(tally.cases(rule.tests))
    others = tally.any_hit([other.tests for other in rules if other is not rule])[tally.case_of_row]
    return tally.rows(rule.tests) & ((classes == attack) | ((classes > BENIGN) & ~others))


def for_reading(problem: Problem, rule: Draft) -> Draft:
    """Context first, then the fields by name, lower bounds before upper ones."""
    context = problem.preferences.context_features(problem.training.features)
    rank = {feature: place - len(context) for place, feature in enumerate(context)}
    tests = sorted(rule.tests, key=lambda test: (rank.get(test.feature, test.feature), not getattr(test, "above", 1)))
    return replace(rule, tests=tuple(_or_unset(problem.tally, test) for test in tests))


def _or_unset(tally: ErrorCounter, test: Test) -> Test:
    """To be none of the values that a field ever has is to be unset."""
    unset = Presence(test.feature, False)
    is_same = isinstance(test, Levels) and test.negated and np.array_equal(tally.rows((test,)), tally.rows((unset,)))
    return unset if is_same else test
