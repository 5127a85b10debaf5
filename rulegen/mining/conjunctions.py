"""The tests that a conjunction may hold, and the shortest way to write it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from rulegen.core.features import Feature
from rulegen.mining.candidates import Bound, Levels, Presence, Test

Rule = tuple[Test, ...]


def is_allowed(test: Test, feature: Feature) -> bool:
    """An item may only be present, and a count only high."""
    if feature.kind == "count":
        return isinstance(test, Bound) and test.above and not test.or_missing
    return feature.kind != "item" or test == Levels(test.feature, (1,))


def merged(tests: Iterable[Test]) -> Rule:
    """The same conjunction in a fixed order, with at most one bound a side and one list per feature."""
    by_feature: dict[int, list[Test]] = defaultdict(list)
    for test in tests:
        by_feature[test.feature].append(test)
    return tuple(test for feature in sorted(by_feature) for test in _merged_on_feature(by_feature[feature]))


def _merged_on_feature(tests: list[Test]) -> list[Test]:
    if len(tests) == 1:
        return tests
    feature = tests[0].feature
    takes_missing = all(map(_takes_missing, tests))
    if Presence(feature, False) in tests:
        return [Presence(feature, False)] if takes_missing else [Presence(feature, False), Presence(feature, True)]
    result: list[Test] = []
    for above, tightest in ((True, max), (False, min)):
        side = [test for test in tests if isinstance(test, Bound) and test.above == above]
        if side:
            result.append(replace(tightest(side, key=lambda bound: bound.threshold), or_missing=takes_missing))
    wanted = [set(test.levels) for test in tests if isinstance(test, Levels) and not test.negated]
    refused = {level for test in tests if isinstance(test, Levels) and test.negated for level in test.levels}
    if wanted:
        return [Levels(feature, tuple(sorted(set.intersection(*wanted) - refused)))]
    if refused:
        result.append(Levels(feature, tuple(sorted(refused)), negated=True))
    if not takes_missing and all(map(_takes_missing, result)):
        result.append(Presence(feature, True))
    return result


def _takes_missing(test: Test) -> bool:
    if isinstance(test, Presence):
        return not test.present
    return test.or_missing if isinstance(test, Bound) else test.negated
