"""Items made of fields: a code's levels, the bins above and below a number's cuts, and missing values."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from rulegen.core.features import Feature
from rulegen.mining.candidates import Bound, Levels, Presence, Test
from rulegen.mining.evidence import Evidence

MAX_FIELD_ITEMS = 28  # per class
_PER_SIDE = 2  # bounds on one side of a number
_PER_CODE = 6
_MIN_LIFT = 1.25  # how much commoner than in benign rows an item must be in the class
_CUT_OFF = np.array([0, 0.03, 0.15, 0.35, 0.6, 0.85])  # the shares of a class that its bounds leave out

Scored = tuple[float, Test]


def information_gain(share: np.ndarray, benign_share: np.ndarray) -> np.ndarray:
    """FOIL's, as if the class were one row in a hundred."""
    return share * np.log((share + 1e-12) / (0.01 * share + 0.99 * benign_share + 1e-12))


def side_of(test: Test) -> tuple[int, bool]:
    """Of two tests with the same side, one implies or contradicts the other."""
    return test.feature, isinstance(test, Bound) and test.above


def field_items(features: Sequence[Feature], evidence: Evidence) -> dict[int, list[Test]]:
    """By class, the most telling tests on the fields that are not yes/no items already."""
    offers: dict[int, list[Scored]] = {attack: [] for attack in evidence.attacks}
    numbers = [index for index, feature in enumerate(features) if feature.is_ordered]
    for attack, scored in _bounds(features, numbers, evidence):
        offers[attack] += scored
    for index, feature in enumerate(features):
        if feature.kind == "code":
            width = len(feature.levels) + 1
            shares = {
                label: np.bincount(np.fmin(values[:, index], width - 1).astype(np.intp), None, width)[:-1] / len(values)
                for label, values in evidence.values.items()
            }
            for attack in offers:
                best = _best(shares[attack], shares[0], _PER_CODE)
                offers[attack] += [(gain, Levels(index, (level,))) for gain, level in best]
    optional = np.array([feature.kind in ("number", "code") for feature in features])
    missing = {label: np.isnan(values).mean(axis=0) for label, values in evidence.values.items()}
    for attack in offers:
        for present in (False, True):
            shares = {label: optional * (1 - missing[label] if present else missing[label]) for label in (0, attack)}
            offers[attack] += [(gain, Presence(index, present)) for gain, index in _best(shares[attack], shares[0], 3)]
    return {attack: _varied(scored) for attack, scored in offers.items()}


def _gains(share: np.ndarray, benign_share: np.ndarray) -> np.ndarray:
    return np.where(share > _MIN_LIFT * benign_share, information_gain(share, benign_share), 0)


def _best(share: np.ndarray, benign_share: np.ndarray, count: int) -> list[tuple[float, int]]:
    gains = _gains(share, benign_share)
    return [(gains.item(at), at) for at in np.argsort(-gains, kind="stable")[:count].tolist() if gains[at] > 0]


def _bounds(features: Sequence[Feature], numbers: list[int], evidence: Evidence) -> Iterator[tuple[int, list[Scored]]]:
    """Each cut lies midway between a quantile of the class and the nearest benign value beyond it."""
    shape = (len(evidence.attacks), len(numbers), 2, len(_CUT_OFF))  # the third axis is (below, above)
    edges, shares, benign_shares, cuts = np.empty(shape), np.empty(shape), np.empty(shape), np.empty(shape)
    for position, attack in enumerate(evidence.attacks):
        ordered = np.sort(evidence.values[attack].T[numbers])
        last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)[:, None]
        left_out = (last * _CUT_OFF).astype(np.intp)
        for above, ranks, compare in ((0, last - left_out, np.less_equal), (1, left_out, np.greater_equal)):
            edges[position, :, above] = edge = np.take_along_axis(ordered, ranks, axis=1)
            inside = np.packbits(compare(ordered[:, None], edge[:, :, None]), axis=2)
            shares[position, :, above] = np.bitwise_count(inside).sum(axis=2) / ordered.shape[1]
    for position, index in enumerate(numbers):
        column = evidence.values[0][:, index]
        benign = np.concatenate([[np.nan], np.sort(column[~np.isnan(column)]), [np.nan]])
        under = benign[1:-1].searchsorted(edges[:, position, 0], "right")
        over = benign[1:-1].searchsorted(edges[:, position, 1], "left")
        benign_shares[:, position] = np.stack([under, len(benign) - 2 - over], axis=1) / len(column)
        cuts[:, position] = edges[:, position] / 2 + np.stack([benign[under + 1], benign[over]], axis=1) / 2
        if features[index].is_evidence_only:
            cuts[:, position, 0] = np.nan
    gains = np.where(np.isnan(cuts), 0, _gains(shares, benign_shares))
    # A tighter bound that keeps out no more benign rows is worth nothing.
    gains[..., 1:][benign_shares[..., 1:] == benign_shares[..., :-1]] = 0
    gains[np.argsort(-gains, kind="stable").argsort() >= _PER_SIDE] = 0
    for attack, class_gains, class_cuts in zip(evidence.attacks, gains, cuts, strict=True):
        best = np.argsort(-class_gains, axis=None, kind="stable")[: 2 * MAX_FIELD_ITEMS]
        places = zip(*(axis.tolist() for axis in np.unravel_index(best, class_gains.shape)), strict=True)
        scored = [(class_gains.item(at), Bound(numbers[at[0]], bool(at[1]), class_cuts.item(at))) for at in places]
        yield attack, [(gain, test) for gain, test in scored if gain > 0]


def _varied(scored: list[Scored]) -> list[Test]:
    """The best tests. A second bound on one side counts for half, to leave room for other fields."""
    seen: Counter[tuple[int, bool]] = Counter()
    worth: dict[Test, float] = {}
    for gain, test in sorted(scored, key=lambda entry: -entry[0]):
        worth[test] = gain / (1 + seen[side_of(test)])
        seen[side_of(test)] += isinstance(test, Bound)
    return sorted(worth, key=lambda test: -worth[test])[:MAX_FIELD_ITEMS]
