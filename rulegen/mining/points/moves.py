"""The changes that the search tries on a set of weighted signals. Tests are picked while all weights stand still."""

from typing import NamedTuple

import numpy as np

from rulegen.jit import inlined, inner_kernel
from rulegen.mining.points.fit import HIGHEST_BIAS, Fit, Scale, Scratch, loss_of, refit, regroup
from rulegen.mining.selection.bitsets import (
    ABOVE,
    AMONG,
    COUNT,
    FEATURE,
    FIRST,
    NO,
    NONE,
    NUMBER,
    OPERATOR,
    VALUES,
    YES,
    Rows,
    copy_into,
    has_row,
    is_absence,
    list_rows,
)
from rulegen.mining.selection.histograms import best_test
from rulegen.mining.selection.moves import Pool, random_rule
from rulegen.mining.selection.refine import pick_features
from rulegen.mining.selection.state import (
    PackedRules,
    State,
    copy_rule,
    narrow,
    needs_presence,
    remove_test,
    same_test,
)

SLIGHT = np.float32(0.07)  # rows that gain or lose less are pooled, and one stands for all
GROWTH_SAMPLE = 600
PROPOSALS_TRIED = 4
ALIKE = 0.8  # of the rows that show either of two signals


class Bench(NamedTuple):
    """All that a move works on."""

    rows: Rows
    state: State
    fit: Fit
    scratch: Scratch
    scale: Scale
    pool: Pool


@inlined
def perturb(bench: Bench, price: float, breadth: int) -> int:
    """Returns the place of the signal that changed, which is yet to be regrouped, or -1."""
    rows, state, fit, scratch, scale, _ = bench
    rules, move = state.rules, np.random.random()
    place, spare = random_rule(rules, YES), random_rule(rules, NO)
    if place < 0 or move < 0.24:
        signals = 0
        for length in rules.lengths:
            signals += length > 0
        if place >= 0 and (move < 0.11 or signals == len(rules.lengths) - 1):
            rules.lengths[place], spare = 0, place
            regroup(rows, state, fit, scratch, place)
            refit(state, fit, scratch, scale, np.random.randint(0, 3), np.inf)
        _add_signal(bench, spare, price, breadth)
        return spare
    length, weight = rules.lengths[place], fit.weights[place]
    at = np.random.randint(0, length)
    if move < 0.28:
        fit.weights[place] += scale.point * np.sign(np.random.random() - 0.5)
        return place if scale.point or _turn_round(bench, place) else NONE
    if move < 0.32:
        return place if _absorb(bench, place, at) else NONE
    if move < 0.5:
        if needs_presence(rows, rules, place, at) or np.random.random() < 0.3:
            rules.lengths[place] = 0
        else:
            remove_test(rules, place, at)
            polish(bench, place, length - 1, price, breadth // 4)
        return place
    if np.random.random() < 0.5:
        weight = min(max(weight * np.exp(0.8 * np.random.random() - 0.3), scale.least), scale.most)
    _set_gains(bench, place, weight, 0.0)
    forced, barred = move < 0.77, NONE
    if move < 0.6 and length < rows.max_tests:
        at = length
    elif forced:
        barred = FIRST + rules.tests[place, at, FEATURE]
    if not _repick(bench, place, at, price, breadth if forced else breadth // 4, barred, NONE, np.inf, forced):
        return NONE
    if forced and rules.lengths[place] > 1:
        _sweep(bench, place, 2 + FIRST, price, breadth // 4)
    fit.weights[place] = weight
    return place


@inner_kernel
def polish(bench: Bench, place: int, times: int, price: float, breadth: int) -> bool:
    """Picks some of a signal's tests again, at its present weight. Returns whether any changed."""
    _set_gains(bench, place, bench.fit.weights[place], 0.0)
    return _sweep(bench, place, times, price, breadth)


@inner_kernel
def has_twin(bench: Bench, place: int) -> bool:
    """Whether another signal says nearly the same on the same fields, which is no second reason."""
    rules, fit = bench.state.rules, bench.fit
    for other in range(len(rules.lengths)):
        if other == place or not rules.lengths[other] or not rules.lengths[place]:
            continue
        if _tests_within(rules, place, other) or _tests_within(rules, other, place):
            both, either = 0.0, 0.0
            for pattern in range(fit.patterns[0]):
                one, two = has_row(fit.shown[pattern], place), has_row(fit.shown[pattern], other)
                both, either = (
                    both + (one & two) * abs(fit.mass[pattern]),
                    either + (one | two) * abs(fit.mass[pattern]),
                )
            bench.state.work[0] += 3 * fit.patterns[0]
            is_alike = both > ALIKE * either and fit.weights[place] * fit.weights[other] > 0
            may_share = rules.lengths[place] * rules.lengths[other] > 1  # one value, as the context of another test
            if is_alike or _listed_in_both(rules, place, other) > may_share:
                return YES
    return NO


@inner_kernel
def _tests_within(rules: PackedRules, place: int, other: int) -> bool:
    """Whether the other signal tests each of this one's fields too."""
    shared = 0
    for at in range(rules.lengths[place]):
        for index in range(rules.lengths[other]):
            if rules.tests[place, at, FEATURE] == rules.tests[other, index, FEATURE]:
                shared += 1
                break
    return shared == rules.lengths[place]


@inner_kernel
def _listed_in_both(rules: PackedRules, place: int, other: int) -> int:
    """The most values that a list of one signal shares with a list of the other."""
    most = 0
    for at in range(rules.lengths[place]):
        for index in range(rules.lengths[other]):
            one, two, shared = rules.tests[place, at], rules.tests[other, index], 0
            if one[FEATURE] == two[FEATURE] and one[OPERATOR] == two[OPERATOR] == AMONG:
                for first in range(one[COUNT]):
                    for second in range(two[COUNT]):
                        shared += one[VALUES + first] == two[VALUES + second]
            most = max(most, shared)
    return most


@inner_kernel
def _sweep(bench: Bench, place: int, times: int, price: float, breadth: int) -> bool:
    lengths, changed = bench.state.rules.lengths, NO
    at = np.random.randint(0, lengths[place] + 1)
    for _ in range(times):
        at = (at + 1) % min(lengths[place] + 1, bench.rows.max_tests)
        changed |= _repick(bench, place, at, price, breadth, NONE, NONE, np.inf, NO)
    return changed


@inner_kernel
def _is_lone_bound(bench: Bench, place: int) -> bool:
    test = bench.state.rules.tests[place, 0]
    is_bound = bench.rows.kinds[test[FEATURE]] == NUMBER and test[OPERATOR] < AMONG
    return is_bound and bench.state.rules.lengths[place] == 1 and bench.scale.least < 0


@inner_kernel
def _turn_round(bench: Bench, place: int) -> bool:
    """The opposite bound with the opposite weight gives the same verdicts, and can grow in other ways."""
    weights = bench.fit.weights
    if not _is_lone_bound(bench, place) or weights[-1] + weights[place] > HIGHEST_BIAS:
        return NO
    bench.state.rules.tests[place, 0, OPERATOR] ^= ABOVE
    weights[-1] += weights[place]
    weights[place] *= -1
    return YES


@inlined
def _absorb(bench: Bench, place: int, at: int) -> bool:
    """Joins two signals that test one field, as two bounds that nearly cancel read better as a range."""
    rows, state, fit, scratch, _, _ = bench
    rules, other, seen = state.rules, NONE, 0
    length = rules.lengths[place]
    for each in range(len(rules.lengths)):
        fits = each != place and 0 < rules.lengths[each] <= rows.max_tests - length
        if fits and rules.tests[each, 0, FEATURE] == rules.tests[place, at, FEATURE]:
            seen += 1
            other = each if np.random.randint(0, seen) == 0 else other
    if other < 0 or (fit.weights[other] * fit.weights[place] < 0 and not _turn_round(bench, other)):
        return NO
    for index in range(rules.lengths[other]):
        copy_into(rules.tests[place, length + index], rules.tests[other, index])
    fit.weights[-1] += fit.weights[other] * (rules.lengths[other] == length == 1)
    rules.lengths[place], rules.lengths[other] = length + rules.lengths[other], 0
    regroup(rows, state, fit, scratch, other)
    return YES


@inlined
def _add_signal(bench: Bench, place: int, price: float, breadth: int) -> None:
    """Starts a signal for a row with a high loss: from a proposal, from another signal's tests, or from nothing."""
    rows, state, fit, _, scale, _ = bench
    rules, row = state.rules, _costly_row(bench)
    side, start = np.sign(fit.mass[fit.of_row[row]]), np.random.random()
    is_light = np.random.random() < 0.4
    enough = max(-side * fit.scores[fit.of_row[row]], 0.0) + 1 + 4 * np.random.random()
    weight = side * min(np.exp(2.5 * np.random.random() - 1) if is_light else enough, scale.most)
    # Where the bias gives way, a light signal can part all rows in two.
    shift = weight / 2 if is_light and start > 0.7 else 0.0
    fit.weights[place] = 0
    _set_gains(bench, place, weight, shift)
    if start < 0.3:
        _inherit(bench, place, row)
    if not (0.3 <= start < 0.55 and _propose(bench, place, row, price)):
        boldness, first = np.inf if shift else np.exp(2.5 * np.random.random()), rules.lengths[place]
        for at in range(first, 1 if shift else rows.max_tests):
            if not _repick(bench, place, at, price / 2, breadth, NONE, row, boldness, at == first):
                break
    if rules.lengths[place] and not shift:
        _sweep(bench, place, rules.lengths[place] + 1, 0.7 * price, breadth // 3)
    fit.weights[place] = weight
    fit.weights[-1] -= shift


@inner_kernel
def _costly_row(bench: Bench) -> int:
    """Drawn by its loss; an attack where no signal may subtract."""
    fit, scale, sums, total = bench.fit, bench.scale, bench.scratch.sums, 0.0
    for pattern in range(fit.patterns[0]):
        mass = fit.mass[pattern]
        total += (mass > 0 or scale.least < 0) * abs(mass) * loss_of(scale.losses, mass, fit.scores[pattern])
        sums[pattern] = total
    drawn, pattern, row = total * np.random.random(), 0, np.random.randint(0, len(fit.of_row))
    while sums[pattern] < drawn:
        pattern += 1
    while fit.of_row[row] != pattern or bench.rows.weights[row] == 0:
        row = row + 1 if row + 1 < len(fit.of_row) else 0
    bench.state.work[0] += 5 * fit.patterns[0] + len(fit.of_row) / 4
    return row


@inner_kernel
def _inherit(bench: Bench, place: int, row: int) -> None:
    """Takes one or two tests that the row passes from another signal."""
    rows, state, rules = bench.rows, bench.state, bench.state.rules
    for _ in range(3):
        other = random_rule(rules, YES)
        if other < 0 or rules.lengths[place]:
            return
        narrow(rows, state, other, NONE, rows.valid, state.subset)
        for at in range(rules.lengths[other]):
            length = rules.lengths[place]
            if has_row(state.passing[other, at], row) and length < min(2, rows.max_tests - 1):
                copy_into(rules.tests[place, length], rules.tests[other, at])
                rules.lengths[place] = (length + 1) * (length > 0 or not is_absence(rows, rules.tests[other, at]))


@inner_kernel
def _propose(bench: Bench, place: int, row: int, price: float) -> bool:
    """Takes the most promising of a few proposals that hit the row."""
    rows, state, fit, scratch, _, pool = bench
    most, tried = -np.inf, 0
    for _ in range(len(pool.covers)):
        candidate = np.random.randint(0, len(pool.covers))
        if tried < PROPOSALS_TRIED and has_row(pool.covers[candidate], row):
            count = list_rows(pool.covers[candidate], FIRST, len(rows.valid), state.listed)
            gain, tried = -price * pool.rules.lengths[candidate], tried + 1
            for hit in state.listed[:count]:
                own = scratch.gains[fit.of_row[hit]] * rows.weights[hit]
                gain += max(own, 0.3 * own)  # a further test may spare the rows that it harms
            if gain > most:
                most = gain
                copy_rule(pool.rules, candidate, state.rules, place)
            state.work[0] += 4 * count
    return tried > 0


@inner_kernel
def _set_gains(bench: Bench, place: int, weight: float, shift: float) -> None:
    """By pattern, the loss that showing this signal saves at that weight, with the bias lower by `shift`."""
    fit, losses, gains = bench.fit, bench.scale.losses, bench.scratch.gains
    for pattern in range(fit.patterns[0]):
        shows = has_row(fit.shown[pattern], place)
        mass, without = fit.mass[pattern], fit.scores[pattern] - fit.weights[place] * shows - shift
        gains[pattern] = loss_of(losses, mass, without) - loss_of(losses, mass, without + weight)
    bench.state.work[0] += 10 * fit.patterns[0]


@inner_kernel
def _repick(
    bench: Bench, place: int, at: int, price: float, breadth: int, barred: int, keep: int, boldness: float, forced: bool
) -> bool:
    """Replaces, drops or adds the test at one position, and returns whether the signal changed.

    The test passes row `keep`, unless that is -1. One that is `forced` need not pay its price.
    """
    rows, state = bench.rows, bench.state
    rules, length = state.rules, state.rules.lengths[place]
    narrow(rows, state, place, at, rows.valid, state.subset)
    features = state.features[0, : pick_features(state, place, breadth, barred)]
    without = _fill_histogram(bench, features, boldness)
    positive, most = needs_presence(rows, rules, place, at), -np.inf
    test, best = state.spare_tests[0], state.spare_tests[1]
    for feature in features:
        gain = best_test(rows, state.histogram, feature, price, keep, positive, test)
        if keep >= 0 and at + 2 <= rows.max_tests and rows.kinds[feature] == NUMBER and boldness < np.inf:
            gain = _or_range(rows, state.histogram, keep, price, gain, test)
        state.work[0] += 40 + 2 * rows.counts[feature]
        if gain > most:
            most = gain
            copy_into(best, test)
    if most == -np.inf or (without >= most and not forced and not positive):
        if at == length or positive:
            return NO
        remove_test(rules, place, at)
    elif at < length and same_test(rules.tests[place, at], best):
        return NO
    else:
        copy_into(rules.tests[place, at], best)
        rules.lengths[place] = max(length, at + 1)
    return YES


@inlined
def _fill_histogram(bench: Bench, features: np.ndarray, boldness: float) -> float:
    """With the gains of `subset`, and returns their sum. Losses weigh at most `boldness` times the gains."""
    rows, state, fit, scratch, _, _ = bench
    listed, gains, starts, histogram = state.listed, scratch.row_gains, state.features[1], state.histogram
    inside, zero = list_rows(state.subset, FIRST, len(state.subset), listed), np.float32(0)
    helped, harmed = zero, np.float32(1e-9)
    for index in range(inside):
        row = np.uint64(listed[index])
        gain = gains[index] = scratch.gains[np.uint64(fit.of_row[row])] * rows.weights[row]
        helped, harmed = helped + max(gain, zero), harmed - min(gain, zero)
    share = np.float32(boldness * helped / harmed if boldness * helped < harmed else 1)
    slight = max(SLIGHT, np.float32(share * harmed / GROWTH_SAMPLE)) if share < 1 else SLIGHT
    count, pooled, total = 0, zero, 0.0
    for index in range(inside):
        gain = max(gains[index], gains[index] * share)
        pooled += min(abs(gain), slight)
        taken = pooled >= slight
        pooled -= slight * taken
        listed[count], gains[count] = listed[index], np.copysign(max(abs(gain), slight), gain)
        count += 1 if taken else 0
    for at in range(len(features)):
        starts[at] = rows.slots[features[at]]
        histogram[starts[at] : rows.slots[features[at] + 1]].fill(0)
    for index in range(count):
        row, gain = np.uint64(listed[index]), gains[index]
        total += gain
        for at in range(len(features)):
            histogram[np.uint64(starts[at]) + np.uint64(rows.bins[row, np.uint64(features[at])])] += gain
    state.work[0] += 500 + 5 * inside + count * (len(features) + 2)
    return total


@inlined
def _or_range(rows: Rows, histogram: np.ndarray, keep: int, price: float, gain: float, test: np.ndarray) -> float:
    """A narrow range has no good half. Where one beats `gain`, writes its lower bound; the next pick adds the other."""
    feature = test[FEATURE]
    start, count, kept = rows.slots[feature], rows.counts[feature], np.int64(rows.bins[keep, feature])
    if not 0 < kept < count - 1:
        return gain
    running, below, above, lowest = 0.0, 0.0, 0.0, int(kept)
    for level in range(kept - 1, 0, -1):
        running += histogram[start + level]
        below, lowest = (running, level) if running > below else (below, lowest)
    running = 0.0
    for level in range(kept + 1, count - 1):
        running += histogram[start + level]
        above = max(above, running)
    both = below + histogram[start + kept] + above - 2 * (price * rows.sizes[feature] + rows.tolls[start + count])
    if both <= gain:
        return gain
    test[OPERATOR], test[COUNT], test[VALUES] = ABOVE, rows.sizes[feature], lowest - 1
    return both
