"""Tests on values to tests on bins, and back."""

from collections.abc import Sequence

import numpy as np

from rulegen.mining.candidates import MAX_TESTS, Bound, Levels, Presence, Test
from rulegen.mining.selection import bitsets
from rulegen.mining.selection.binning import Binning
from rulegen.mining.selection.bitsets import MAX_LIST, VALUES
from rulegen.mining.selection.state import PackedRules, empty_rules

_BOUND_OPERATORS = {  # by (above, or_missing, count)
    (False, False): bitsets.AT_MOST,
    (True, True): bitsets.NOT_AT_MOST,
    (True, False): bitsets.ABOVE,
    (False, True): bitsets.NOT_ABOVE,
}
_BOUND_SHAPES = {operator: shape for shape, operator in _BOUND_OPERATORS.items()}


def pack_rules(rules: Sequence[Sequence[Test]], binning: Binning) -> PackedRules:
    """Thresholds move to the nearest cut, and lists keep their first values."""
    packed = empty_rules(len(rules))
    for place, tests in enumerate(rules):
        packed.lengths[place] = min(len(tests), MAX_TESTS)
        for at, test in enumerate(tests[:MAX_TESTS]):
            operator, values = _pack_test(test, binning)
            count = test.size if isinstance(test, Bound) else len(values)
            packed.tests[place, at, : VALUES + len(values)] = (test.feature, operator, count, *values)
    return packed


def _pack_test(test: Test, binning: Binning) -> tuple[int, Sequence[int]]:
    if isinstance(test, Presence):
        return bitsets.PRESENT if test.present else bitsets.MISSING, [0]
    if isinstance(test, Levels):
        return bitsets.NOT_AMONG if test.negated else bitsets.AMONG, test.levels[:MAX_LIST]
    cut = np.searchsorted(binning.cuts[test.feature], test.threshold, side="right") - 1
    return _BOUND_OPERATORS[test.above, test.or_missing], [max(int(cut), 0)]


def unpack_rule(packed: PackedRules, place: int, binning: Binning) -> tuple[Test, ...]:
    return tuple(_unpack_test(test, binning) for test in packed.tests[place, : packed.lengths[place]].tolist())


def _unpack_test(packed: list[int], binning: Binning) -> Test:
    feature, operator, count = packed[:VALUES]
    if operator >= bitsets.PRESENT:
        return Presence(feature, operator == bitsets.PRESENT)
    if operator >= bitsets.AMONG:
        return Levels(feature, tuple(sorted(packed[VALUES : VALUES + count])), operator == bitsets.NOT_AMONG)
    above, or_missing = _BOUND_SHAPES[operator]
    return Bound(feature, above, float(binning.cuts[feature][packed[VALUES]]), or_missing, count)
