"""Rules that differ in one token of one field become one rule with a list."""

from collections.abc import Sequence
from dataclasses import replace

from rulegen.core.conditions import Condition, Like
from rulegen.core.features import Feature
from rulegen.mining.candidates import Levels, Test
from rulegen.mining.selection.selector import SelectedRule


def with_token_lists(rules: Sequence[SelectedRule], features: Sequence[Feature]) -> list[SelectedRule]:
    merged: list[SelectedRule] = []
    for rule in rules:
        for place, earlier in enumerate(merged):
            if earlier.attack == rule.attack and (tests := _joined(earlier.tests, rule.tests, features)):
                merged[place] = replace(earlier, tests=tests)
                break
        else:
            merged.append(rule)
    return merged


def _joined(first: tuple[Test, ...], second: tuple[Test, ...], features: Sequence[Feature]) -> tuple[Test, ...] | None:
    own, other = set(first) - set(second), set(second) - set(first)
    if len(own) != 1 or len(other) != 1:
        return None
    listed = token_list(own.pop(), other.pop(), features)
    return tuple(test if test in second else listed for test in first) if listed else None


def token_list(first: Test, second: Test, features: Sequence[Feature]) -> Levels | None:
    """One test for either of two, if Sigma can say it as one list."""
    if not (isinstance(first, Levels) and isinstance(second, Levels)):
        return None
    tokens = [features[test.feature].test for test in (first, second) if test.levels == (1,) and not test.negated]
    keys = [_list_key(token) for token in tokens if token]
    if len(keys) < 2 or keys[0] != keys[1]:
        return None
    return replace(first, or_items=(*first.or_items, second.feature, *second.or_items))


def _list_key(test: Condition) -> tuple[object, ...]:
    """What the tests in one Sigma list share: their field and their modifier."""
    pattern = test.pattern if isinstance(test, Like) else ()
    return getattr(test, "field", test), *(isinstance(part, str) for part in pattern)
