"""The anchor of one row: tests that it passes, under which the forest's verdict hardly ever changes.

The beam search of Ribeiro, Singh and Guestrin (2018), with the perturbation of their tabular implementation.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from rulegen.core.forest import LARGEST, tree_input
from rulegen.mining.candidates import MAX_TESTS, Bound, Levels, Presence, Test, passes
from rulegen.mining.conjunctions import Rule, merged
from rulegen.mining.evidence import as_bits
from rulegen.mining.forest import TrainedForest
from rulegen.mining.kl_lucb import BATCH, count_agreeing, divergence, race
from rulegen.mining.tree_walk import nodes_of, reached_leaves

_CUTOFF = 0.5  # a score above it is the verdict "attack"
_CHECK_SIZES = tuple(BATCH * 2**doubling for doubling in range(2, 8))


@dataclass(frozen=True)
class AnchorSettings:
    precision: float = 0.95
    delta: float = 0.1  # the chance that a guaranteed anchor falls short of `precision`
    slack: float = 0.15  # how far from the best a beam's members may be
    beam: int = 3
    max_tests: int = MAX_TESTS
    sides: int = 16  # how many (feature, direction) pairs are tried
    race_samples: int = 2048  # per length, beyond each arm's first batch


@dataclass(frozen=True)
class Anchor:
    tests: Rule
    precision: float  # the share of perturbed samples that kept the verdict
    coverage: float  # the share of the pool that passes the tests
    guaranteed: bool  # if not, this is the most precise rule that was found
    beams: tuple[Rule, ...] = ()  # the search's best rules of each length


class AnchorSearch:
    """Perturbed samples are made from `pool`, rows of a feature matrix."""

    def __init__(self, forest: TrainedForest, pool: np.ndarray, settings: AnchorSettings) -> None:
        self._forest, self._settings = forest, settings
        self._rows = tree_input(pool)
        self._ordered = np.sort(self._rows.T.copy(), axis=1)
        self._values = np.asfortranarray(pool)
        self._known: dict[Test, tuple[int, int, int]] = {}

    def explain(self, row: np.ndarray, seed: int) -> Anchor:
        """The anchor of most coverage among those found."""
        settings, stored = self._settings, self._forest.stored
        leaves = reached_leaves(stored, row[None])[:, 0]
        is_attack = bool(stored.attack_share[leaves].mean() > _CUTOFF)
        judge = nodes_of(stored), stored.roots, stored.attack_share, _CUTOFF, is_attack
        pool = self._rows, self._ordered, np.random.SeedSequence(seed).generate_state(1, np.uint64)
        tests = self._tests_on_paths(row, leaves, is_attack)
        beams: list[Rule] = []
        best = Anchor((), 0.0, 0.0, guaranteed=False)
        contenders: dict[Rule, int] = {(): (1 << len(self._rows)) - 1}
        checks = 0
        for _ in range(settings.max_tests + 1):
            rules = list(contenders)
            arms = self._arms(rules)
            means = race(judge, pool, arms, settings.beam, settings.delta, settings.slack, settings.race_samples)
            coverage = np.array([contenders[rule].bit_count() for rule in rules]) / len(self._rows)
            beam = np.lexsort((-coverage, -means))[: settings.beam].tolist()
            for index in sorted(np.flatnonzero(means >= settings.precision), key=lambda index: -coverage[index]):
                checks += 1
                # These shares of delta add up to at most delta, however many rules are checked.
                means[index], sure = self._check(judge, pool, arms[index], settings.delta / (checks * (checks + 1)))
                if sure:
                    best = Anchor(rules[index], float(means[index]), float(coverage[index]), guaranteed=True)
                    break
            if not best.guaranteed and means[beam[0]] >= best.precision:
                best = Anchor(rules[beam[0]], float(means[beam[0]]), float(coverage[beam[0]]), guaranteed=False)
            beams += [rules[index] for index in beam]
            least = round(best.coverage * len(self._rows)) if best.guaranteed else 0
            contenders = self._extended({rules[index]: contenders[rules[index]] for index in beam}, tests, least)
            if not contenders:
                break
        return Anchor(best.tests, best.precision, best.coverage, best.guaranteed, tuple(beams))

    def _check(self, judge: tuple, pool: tuple, arm: np.ndarray, delta: float) -> tuple[float, bool]:
        """The precision on fresh samples, and whether its lower confidence bound reaches the target."""
        target, needed = self._settings.precision, math.log(len(_CHECK_SIZES) / delta)
        agreed = drawn = 0
        for size in _CHECK_SIZES:
            agreed += count_agreeing(judge, pool, arm, size - drawn)
            drawn = size
            evidence = divergence(agreed / drawn, target) * (agreed / drawn > target)
            if evidence * drawn >= needed:
                return agreed / drawn, True
            if evidence * _CHECK_SIZES[-1] < needed:
                break
        return agreed / drawn, False

    def _extended(self, beam: dict[Rule, int], tests: list[Test], least: int) -> dict[Rule, int]:
        """Each rule with one more test, and its rows in the pool, if they are more than `least`."""
        extended = {}
        for rule, rows in beam.items():
            for test in tests:
                kept = rows & self._describe(test)[2]
                if kept.bit_count() > least:
                    extended[merged((*rule, test))] = kept
        return {rule: rows for rule, rows in extended.items() if rule not in beam}

    def _arms(self, rules: list[Rule]) -> np.ndarray:
        width, arms = max(1, *map(len, rules)), []
        for rule in rules:
            stretches: dict[int, tuple[int, int, int]] = {}
            for test in rule:
                start, stop, _ = self._describe(test)
                _, other_start, other_stop = stretches.get(test.feature, (0, start, stop))
                stretches[test.feature] = test.feature, max(start, other_start), min(stop, other_stop)
            arms.append([*stretches.values()] + [(-1, 0, 0)] * (width - len(stretches)))
        return np.array(arms, dtype=np.int64)

    def _describe(self, test: Test) -> tuple[int, int, int]:
        """The stretch of the feature's ordered values that passes, and the pool's rows that do, as bits."""
        if test not in self._known:
            hit = passes(test, self._values)
            passing, ordered = self._rows[hit, test.feature], self._ordered[test.feature]
            start, stop = (
                ordered.searchsorted(passing.min(initial=np.inf)),
                ordered.searchsorted(passing.max(initial=-np.inf), "right"),
            )
            self._known[test] = int(start), int(stop), as_bits(hit)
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
        kinds, cells = [feature.kind for feature in forest.training.features], row.tolist()
        for feature, cut, push in zip(
            forest.stored.feature[splits].tolist(), forest.stored.low[splits].tolist(), pushes.tolist(), strict=True
        ):
            sides[feature, kinds[feature] == "number" and cells[feature] > cut].append((cut, push))
        strongest = sorted(sides, key=lambda side: -sum(push for _, push in sides[side]))[: self._settings.sides]
        return [test for side in strongest for test in self._side_tests(*side, cells[side[0]], sides[side])]

    def _side_tests(self, feature: int, above: bool, value: float, cuts: list[tuple[float, float]]) -> list[Test]:
        described = self._forest.training.features[feature]
        if math.isnan(value):
            return [Presence(feature, False)]
        if described.kind != "number":
            return [Levels(feature, (int(value),))] if value < len(described.levels) else []
        # From loose to tight: the thresholds that take in half of the push, and nearly all of it.
        cuts = sorted(cuts, reverse=not above)
        reach = np.cumsum([push for _, push in cuts])
        chosen = dict.fromkeys(cuts[index][0] for index in reach.searchsorted(reach[-1] * np.array([0.5, 0.9])))
        return [Bound(feature, above, cut) if cut < LARGEST else Presence(feature, True) for cut in chosen]
