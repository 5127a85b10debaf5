"""The anchor of one row: tests that it passes, under which the forest's verdict hardly ever changes.

This is the beam search of Ribeiro, Singh and Guestrin (2018). A sample under an anchor is a real row that passes it.
Half of the rows are held back from the search, to bound the precision of what it finds.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from rulegen.core.forest import LARGEST
from rulegen.mining.candidates import MAX_TESTS, Bound, Levels, Presence, Test, passes
from rulegen.mining.conjunctions import Rule, is_allowed, merged
from rulegen.mining.forest import TrainedForest
from rulegen.mining.itemsets.baskets import as_words
from rulegen.mining.kl_lucb import CUTOFF, Bandit, divergence
from rulegen.mining.tree_walk import reached_leaves

_CHECKED_ROWS = 4096


@dataclass(frozen=True)
class AnchorSettings:
    precision: float = 0.99
    delta: float = 0.1  # the most that the chance of a false guarantee may be
    slack: float = 0.02  # how far from the best a beam's members may be
    beam: int = 4
    max_tests: int = MAX_TESTS
    sides: int = 12  # how many (feature, direction) pairs are tried
    race_rows: int = 8192  # per length, beyond each rule's first batch


@dataclass(frozen=True)
class Anchor:
    tests: Rule
    precision: float  # the share of rows under the tests that get the row's verdict
    coverage: float  # the share of rows that pass the tests
    guaranteed: bool  # if not, this is the most precise rule that was found
    runners_up: tuple[Rule, ...]  # the search's best rules of each length


class AnchorSearch:
    """`pool` is rows of a feature matrix, in random order."""

    def __init__(self, forest: TrainedForest, pool: np.ndarray, settings: AnchorSettings) -> None:
        self._forest, self._settings = forest, settings
        self._pool, self._bandit = np.asfortranarray(pool), Bandit(forest.stored, pool)
        self._known: dict[Test, np.ndarray] = {}
        self._searched = as_words(np.arange(len(pool)) % 2 == 0)

    def explain(self, row: np.ndarray, among: np.ndarray | None = None) -> Anchor:
        """The anchor of most coverage that is found. `among` marks the rows of the pool to use; the default is all."""
        stored, settings = self._forest.stored, self._settings
        leaves = reached_leaves(stored, row[None])[:, 0]
        verdict = bool(stored.attack_share[leaves].mean() > CUTOFF)
        everyone = as_words(np.ones(len(self._pool), dtype=bool) if among is None else among)
        promising, beams = self._search(self._tests_on_paths(row, leaves, verdict), verdict, everyone)

        def anchor(rule: Rule, delta: float) -> Anchor:
            rows = np.bitwise_and.reduce([everyone, *map(self._rows, rule)])
            precision, sure = self._bound(rows & ~self._searched, verdict, delta)
            return Anchor(rule, precision, float(_count(rows) / _count(everyone)), sure, (*promising, *beams))

        # The search never saw the held-back rows' verdicts, and the checks' shares of delta add up to less than it.
        for position, rule in enumerate(reversed(promising), 1):
            if (found := anchor(rule, settings.delta / 2**position)).guaranteed:
                return found
        return anchor(max(beams, key=beams.__getitem__), settings.delta / 2 ** (len(promising) + 1))

    def _search(self, tests: list[Test], verdict: bool, everyone: np.ndarray) -> tuple[list[Rule], dict[Rule, float]]:
        """The rules that reach the precision, by rising coverage, and every beam's rules with their precision."""
        settings = self._settings
        offers = np.array([self._rows(test) for test in tests], dtype=np.uint64).reshape(len(tests), len(everyone))
        promising: list[Rule] = []
        beams: dict[Rule, float] = {}
        rules: list[Rule] = [()]
        arms, least = everyone[None], 0
        for _ in range(settings.max_tests + 1):
            searched = arms & self._searched
            means = self._bandit.race(
                searched, verdict, settings.beam, settings.delta, settings.slack, settings.race_rows
            )
            for arm in np.flatnonzero(means >= settings.precision):
                if self._bound(searched[arm], verdict, settings.delta / 2)[1]:
                    promising.append(merged(rules[arm]))
                    least = int(_count(arms[arm]))
                    break
            beam = np.argsort(-means, kind="stable")[: settings.beam]
            beams.update((merged(rules[arm]), means[arm]) for arm in beam)
            arms, pairs = _extended(arms[beam], offers, least)
            rules = [(*rules[beam[member]], tests[test]) for member, test in pairs.tolist()]
            if not rules:
                break
        return promising, beams

    def _bound(self, rows: np.ndarray, verdict: bool, delta: float) -> tuple[float, bool]:
        """The precision on these rows, and whether its lower confidence bound reaches the target."""
        agreed, drawn = self._bandit.count(rows, verdict, _CHECKED_ROWS)
        precision, target = agreed / max(drawn, 1), self._settings.precision
        return precision, precision > target and drawn * divergence(precision, target) >= -math.log(delta)

    def _rows(self, test: Test) -> np.ndarray:
        if test not in self._known:
            self._known[test] = as_words(passes(test, self._pool))
        return self._known[test]

    def _tests_on_paths(self, row: np.ndarray, leaves: np.ndarray, is_attack: bool) -> list[Test]:
        """The splits that moved the row furthest towards its verdict, as tests that it passes."""
        forest, steps = self._forest, []
        nodes = leaves.astype(np.intp)
        while len(nodes := nodes[forest.parent[nodes] >= 0]):
            steps.append(nodes)
            nodes = forest.parent[nodes]
        nodes = np.concatenate([*steps, nodes])
        splits = forest.parent[nodes]
        pushes = (forest.node_share[nodes] - forest.node_share[splits]) * (1 if is_attack else -1)
        splits, pushes = splits[pushes > 0], pushes[pushes > 0]
        sides: dict[tuple[int, bool], list[tuple[float, float]]] = defaultdict(list)
        features, cells = forest.training.features, row.tolist()
        for feature, cut, push in zip(
            forest.stored.feature[splits].tolist(), forest.stored.low[splits].tolist(), pushes.tolist(), strict=True
        ):
            sides[feature, features[feature].is_ordered and cells[feature] > cut].append((cut, push))
        tests: list[Test] = []
        wanted = self._settings.sides
        for side in sorted(sides, key=lambda side: -sum(push for _, push in sides[side])):
            offered = self._side_tests(*side, cells[side[0]], sides[side])
            allowed = [test for test in offered if is_allowed(test, features[side[0]])]
            tests += allowed
            wanted -= bool(allowed) or not offered
            if not wanted:
                break
        return tests

    def _side_tests(self, feature: int, above: bool, value: float, cuts: list[tuple[float, float]]) -> list[Test]:
        described = self._forest.training.features[feature]
        if math.isnan(value):
            return [Presence(feature, False)]
        if not described.is_ordered:
            return [Levels(feature, (int(value),))] if value < len(described.levels) else []
        # From loose to tight: the thresholds that take in a little, half and nearly all of the push.
        cuts = sorted(cuts, reverse=not above)
        reach = np.cumsum([push for _, push in cuts])
        chosen = dict.fromkeys(cuts[index][0] for index in reach.searchsorted(reach[-1] * np.array([0.1, 0.5, 0.9])))
        return [Bound(feature, above, cut) if cut < LARGEST else Presence(feature, True) for cut in chosen]


def _extended(beam: np.ndarray, offers: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct sets of over `least` rows that one more test leaves, largest first, and their (rule, test) pairs."""
    arms = beam[:, None] & offers
    sizes = _count(arms)
    pairs = np.argwhere((sizes > least) & (sizes < _count(beam)[:, None]))
    pairs = pairs[np.argsort(-sizes[pairs[:, 0], pairs[:, 1]], kind="stable")]
    arms = arms[pairs[:, 0], pairs[:, 1]]
    # Two sets that differ yet have one checksum would only cost the search an option.
    checksums = (arms * np.arange(1, 2 * arms.shape[1], 2, dtype=np.uint64)).sum(axis=1)
    distinct = np.sort(np.unique(checksums, return_index=True)[1])
    return arms[distinct], pairs[distinct]


def _count(words: np.ndarray) -> np.ndarray:
    return np.bitwise_count(words).sum(axis=-1, dtype=np.int64)
