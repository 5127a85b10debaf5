"""Last touches that lose no attack in training."""

from dataclasses import replace

import numpy as np

from rulegen.data.cases import BENIGN
from rulegen.mining.candidates import MAX_TESTS, Levels, size
from rulegen.mining.selection.problem import Problem
from rulegen.mining.selection.search import Draft

FEWEST_FOR_CONTEXT = 10  # cases; fewer may share a value by chance


def add_context(problem: Problem, rules: list[Draft]) -> list[Draft]:
    """Pins each rule to the transport, service and port that all its attacks share, while there is room.

    Training traffic may hold nothing else that the rule would hit, but another network will.
    """
    rules, training = list(rules), problem.training
    room = problem.limits.max_conditions - sum(size(rule.tests) for rule in rules)
    for index in problem.preferences.context_features(training.features):
        feature = training.features[index]
        for place, rule in enumerate(rules):
            if room < 1 or len(rule.tests) >= MAX_TESTS or any(test.feature == index for test in rule.tests):
                continue
            seen = training.values[problem.tally.rows(rule.tests) & (training.classes > BENIGN), index]
            if len(seen) < FEWEST_FOR_CONTEXT or not (seen[0] < len(feature.levels) and np.all(seen == seen[0])):
                continue
            if not problem.preferences.is_dynamic_port(feature, feature.levels[int(seen[0])]):
                rules[place] = replace(rule, tests=(*rule.tests, Levels(index, (int(seen[0]),))))
                room -= 1
    return rules


def in_reading_order(problem: Problem, rule: Draft) -> Draft:
    """Context first, then the fields in the data's order, lower bounds before upper ones."""
    context = problem.preferences.context_features(problem.training.features)
    rank = {feature: place - len(context) for place, feature in enumerate(context)}
    tests = sorted(rule.tests, key=lambda test: (rank.get(test.feature, test.feature), not getattr(test, "above", 1)))
    return replace(rule, tests=tuple(tests))
