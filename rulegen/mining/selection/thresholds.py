"""Places each bound on the exact values: a round number in the middle of its safe gap."""

import math
from dataclasses import replace
from decimal import Decimal

import numpy as np

from rulegen.mining.candidates import Bound
from rulegen.mining.selection.tally import ErrorCounter, Tests

WARY_REACH = (0.01, 0.1)  # beyond the last attack, as shares of its value
WARY_LOSS = 0.002  # of a rule's attacks, for the sake of a round number


def place_thresholds(
    rules: list[Tests], tally: ErrorCounter, false_cost: float, max_false: float, *, wary: bool = False
) -> list[Tests]:
    """Moves each bound to where it makes the fewest errors without passing `max_false`, and rounds it there.

    A `wary` bound was drawn in close to its attacks on purpose, and is only rounded.
    """
    rules = list(rules)
    for rule in range(len(rules)):
        others = tally.any_hit(rules[:rule] + rules[rule + 1 :])
        room = max_false - tally.errors(others)[1]
        for at, test in enumerate(rules[rule]):
            if isinstance(test, Bound):
                rest = rules[rule][:at] + rules[rule][at + 1 :]
                line = _Line(test, rest, others, tally)
                gap = line.gap_at_bound() if wary else line.best_gap(false_cost, room)
                rules[rule] = (*rest[:at], replace(test, threshold=line.rounded(gap)), *rest[at:])
    return rules


class _Line:
    """The cases that pass a rule's other tests, in the order in which loosening one bound lets them in."""

    def __init__(self, test: Bound, rest: Tests, others: np.ndarray, tally: ErrorCounter) -> None:
        self.test, self.sign = test, -1.0 if test.above else 1.0
        column = tally.training.values[:, test.feature]
        self.present = column[~np.isnan(column)]
        rows = np.flatnonzero(tally.rows(rest))
        keys = np.where(np.isnan(column[rows]), -np.inf if test.or_missing else np.inf, self.sign * column[rows])
        entry = np.full(len(tally.classes), np.inf)
        np.minimum.at(entry, tally.case_of_row[rows], keys)
        cases = np.flatnonzero(entry < np.inf)
        self.steps, self.step = np.unique(entry[cases], return_inverse=True)
        self.classes, self.attack_weights = tally.classes[cases], tally.attack_weights[cases]
        self.new_attacks = np.bincount(self.step, self.attack_weights * ~others[cases])
        self.new_benign = np.bincount(self.step, tally.benign_weights[cases] * ~others[cases])

    def best_gap(self, false_cost: float, room: float) -> tuple[float, float] | None:
        gains = np.cumsum(self.new_attacks - false_cost * self.new_benign)
        gains[np.cumsum(self.new_benign) > room + 1e-9] = -np.inf
        if not len(gains) or gains.max() == -np.inf:
            return self.gap_at_bound()
        last = int(np.argmax(gains))
        return self._gap(last, self._next_benign(last)) or self.gap_at_bound()

    def gap_at_bound(self) -> tuple[float, float] | None:
        """Around the last attack that the bound lets in: a few attacks short of it, or a little beyond it."""
        bound = self.sign * self.test.threshold
        last = int(np.searchsorted(self.steps, bound, side="left" if self.test.above else "right")) - 1
        attacks = np.sort(self.steps[self.step[(self.attack_weights > 0) & (self.step <= last)]])
        if not len(attacks) or attacks[-1] == -np.inf:
            return None
        inside, keys = attacks[-1], self.sign * self.present
        further = keys[keys > inside]
        if not len(further):
            return None
        least, most = (inside + share * abs(inside) for share in WARY_REACH)
        reach = np.clip(further.min(), least, most) if inside else further.min()
        short = max(attacks[-1 - int(WARY_LOSS * len(attacks))], 2 * inside - most)
        return short, min(reach, self._next_benign(last))

    def rounded(self, gap: tuple[float, float] | None) -> float:
        if gap is None:
            return self.test.threshold
        low, high = sorted(self.sign * end for end in gap)
        return round_among(low, high, self.present)

    def _next_benign(self, last: int) -> float:
        beyond = np.flatnonzero(self.new_benign[last + 1 :])
        return self.steps[last + 1 + beyond[0]] if len(beyond) else np.inf

    def _gap(self, last: int, outside: float) -> tuple[float, float] | None:
        # Attacks that other rules catch too still show how far this kind of attack reaches.
        own = np.argmax(np.bincount(self.classes, self.attack_weights * (self.step <= last)))
        within = (self.classes == own) & (self.steps[self.step] < outside)
        inside = self.steps[self.step[within].max(initial=last)]
        return (inside, outside) if np.isfinite([inside, outside]).all() else None


def loose_bounds(feature: int, values: np.ndarray, spared: float = 0.0) -> list[Bound]:
    """Round bounds that leave these values some room, but for the share `spared` at each end."""
    low, high = np.quantile(values, [spared, 1 - spared], method="nearest")
    whole = bool((values == np.rint(values)).all())
    if high <= 0:
        return [Bound(feature, False, 0.0)]
    bounds = [Bound(feature, False, round_between(high, 2 * high, whole=whole, unit=high))]
    if low > 0:
        bounds.append(Bound(feature, True, round_between(low // 2 if whole else low / 2, low, whole=whole, unit=low)))
    return bounds


def round_among(low: float, high: float, present: np.ndarray) -> float:
    """A round number in [low, high) that suits a field with these values."""
    whole = bool((present == np.rint(present)).all())
    return round_between(low, high, whole=whole, unit=np.abs(present[present != 0]).min())


def round_between(low: float, high: float, *, whole: bool, unit: float) -> float:
    """The number with the fewest digits near the middle of [low, high).

    Sizes and times spread over orders of magnitude, so beyond `unit` the middle is taken on a logarithmic scale.
    """
    unit = max(unit, max(abs(low), abs(high)) * 1e-12)
    start, end = math.asinh(low / unit), math.asinh(high / unit)
    first, middle, last = (math.sinh(start + share * (end - start)) * unit for share in (0.2, 0.5, 0.8))
    largest = math.ceil(math.log10(max(abs(low), abs(high))))
    for exponent in range(largest, -1 if whole else largest - 18, -1):
        for factor in (10, 5, 1):
            step = Decimal(factor).scaleb(exponent)
            rounded = float((Decimal(middle) / step).to_integral_value() * step) + 0.0
            if first <= rounded <= last and low <= rounded < high:
                return rounded
    return float(math.floor(low) if whole else low) + 0.0
