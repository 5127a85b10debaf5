"""Tests on single events that may earn points over an entity's window, from each kind of event in the data."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from rulegen.core.conditions import size_of
from rulegen.data.labels.cases import BENIGN
from rulegen.learning.dataset.dataset import Dataset, sample_rows
from rulegen.learning.dataset.parts import WindowPart
from rulegen.learning.learner import LearnJob
from rulegen.learning.mine import mine
from rulegen.mining.candidates import Bound, Levels, Test, is_absence, passes, size
from rulegen.rules.rule import Rule, RuleSet

MOST_PER_KIND = 120
WIDER, SLACK = 1.25, 1  # a test stays in a signal if this many times the benign windows, and so many more, need it
ALIKE = 0.8  # of the attack windows with either of two twins, in which one event shows both
Tests = tuple[Test, ...]


def possible_signals(dataset: Dataset, job: LearnJob) -> list[Rule]:
    """The dataset's rows are windows, and its features are those of their events."""
    rules = [
        Rule("", "", kind.logic(tests)[0], kind.derived, kind.logsource or {})
        for kind in dataset.kinds or (dataset,)
        for tests in _of_kind(kind, job)
    ]
    assert isinstance(dataset.train, WindowPart)
    return _without_twins(rules, dataset.train, job.settings.max_fpr) if rules else []


def _without_twins(rules: list[Rule], windows: WindowPart, max_fpr: float) -> list[Rule]:
    """Twins are in the same windows, or the same events show both, in the attacks and in the false hits alike.

    A twin is no second reason. The more telling one stays, unless only the other keeps the budget alone.
    """
    rules, is_attack = sorted(rules, key=lambda rule: size_of(rule.condition)), windows.cases.classes > BENIGN
    events = [np.flatnonzero(hit) for hit in windows.event_hits(RuleSet(rules))]
    shown = [windows.rows_hit(own) for own in events]
    counts, allowed = [_counts(own, is_attack) for own in shown], max_fpr * np.count_nonzero(~is_attack)

    def are_twins(one: int, other: int) -> bool:
        if (both := _counts(shown[one] & shown[other], is_attack)) == counts[one] == counts[other]:
            return True
        if both[0] < (enough := ALIKE * (counts[one][0] + counts[other][0] - both[0])):
            return False
        attacks, benign = _counts(windows.rows_hit(np.intersect1d(events[one], events[other], True)), is_attack)
        return attacks >= enough and 2 * benign >= min(counts[one][1], counts[other][1])

    kept: list[int] = []
    for at in sorted(range(len(rules)), key=lambda at: (counts[at][1] > allowed, -_merit(*counts[at], is_attack))):
        if not any(are_twins(at, other) for other in kept):
            kept.append(at)
    return [rules[at] for at in sorted(kept)]


def _counts(shown: np.ndarray, is_attack: np.ndarray) -> tuple[int, int]:
    """In how many attack windows, and in how many benign ones."""
    return int(np.count_nonzero(shown & is_attack)), int(np.count_nonzero(shown & ~is_attack))


def _merit(attacks: int, benign: int, is_attack: np.ndarray) -> float:
    """A signal's correlation with an attack, but for a constant."""
    shown = attacks + benign
    return float(attacks - is_attack.mean() * shown) / math.sqrt(shown * (len(is_attack) - shown) + 1)


def _of_kind(kind: Dataset, job: LearnJob) -> list[Tests]:
    """The plain learner's rules, and the most telling of its proposals, of their single tests and of single values."""
    windows = kind.train
    assert isinstance(windows, WindowPart)
    known = np.flatnonzero(windows.events.cases.classes >= BENIGN)
    rows, cases = sample_rows(windows.events.cases.take(known), len(kind.features), job.settings.seed)
    events = replace(kind, train=replace(windows.events.take(known[rows]), cases=cases))
    mined = mine(events, replace(job.settings, window=None, max_alerts_per_day=None), job.progress)
    values, of_event, is_attack = events.training.values, windows.of_event[known[rows]], windows.cases.classes > BENIGN
    passing = cache(lambda test: passes(test, values))

    @cache
    def seen(tests: Tests) -> tuple[int, int]:
        hit = np.zeros(windows.rows, bool)
        hit[of_event[np.logical_and.reduce([passing(test) for test in tests])]] = True
        return _counts(hit, is_attack)

    def merit(tests: Tests) -> float:
        return _merit(*seen(tests), is_attack)

    def is_sign(tests: Tests) -> bool:
        return not all(is_absence(test, kind.features) for test in tests)

    def pruned(tests: Tests) -> Tests:
        shorter = (tests[:at] + tests[at + 1 :] for at in range(len(tests)))
        best = min(filter(is_sign, shorter), key=lambda one: seen(one)[1], default=None)
        return pruned(best) if best and seen(best)[1] <= WIDER * seen(tests)[1] + SLACK else tests

    rounded = cache(lambda test: _rounded(test, values))
    proposed = [tuple(map(rounded, one.tests)) for one in mined.candidates]
    plain = [one.tests for one in mined.selection.rules]
    singles = [(test,) for tests in (*plain, *proposed) for test in tests] + list(_values_in_attacks(events))
    best = [
        tests
        for pool in (proposed, singles)
        for tests in sorted(filter(is_sign, dict.fromkeys(pool)), key=merit, reverse=True)[: MOST_PER_KIND // 2]
    ]
    return sorted(dict.fromkeys([*plain, *(pruned(tests) for tests in best if merit(tests) > 0)]), key=size)


def _values_in_attacks(events: Dataset) -> Iterator[Tests]:
    training = events.training
    for at, feature in enumerate(training.features):
        if not feature.is_ordered:
            levels = np.unique(training.values[training.is_attack, at])
            yield from ((Levels(at, (int(level),)),) for level in levels[levels < len(feature.levels)])


def _rounded(test: Test, values: np.ndarray) -> Test:
    """A forest's bounds have all their digits."""
    if not isinstance(test, Bound):
        return test
    bound = float(f"{test.threshold:.3g}")
    return replace(test, threshold=bound if (values[:, test.feature] % 1 > 0).any() else float(math.floor(bound)))
