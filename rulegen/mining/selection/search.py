"""Runs the compiled search on one sample, in terms of ordinary tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.mining.candidates import Candidate, Test, size
from rulegen.mining.selection.anneal import Goal, Schedule, anneal
from rulegen.mining.selection.binning import Binning
from rulegen.mining.selection.layout import lay_out
from rulegen.mining.selection.moves import Pool
from rulegen.mining.selection.packing import pack_rules, unpack_rule
from rulegen.mining.selection.sample import Sample
from rulegen.mining.selection.state import FROM_SEARCH, empty_rules, new_state

MAX_RULES = 200
HOT, WARM, COLD = 5.0, 1.5, 0.5


@dataclass(frozen=True)
class Draft:
    """A rule during selection."""

    tests: tuple[Test, ...]
    origin: Candidate | None = None
    attack: int | None = None  # where it was made for one class
    is_backup: bool = False


@dataclass(frozen=True)
class Found:
    rules: list[Draft]
    score: float  # the cost of its errors and its conditions
    worth: float  # the errors that one more condition would save

    @property
    def tests(self) -> list[tuple[Test, ...]]:
        return [rule.tests for rule in self.rules]

    @property
    def size(self) -> int:
        return sum(map(size, self.tests))


class Search:
    """Safe to run from several threads at once. The same arguments give the same answer."""

    def __init__(self, sample: Sample, binning: Binning, tolls: np.ndarray, max_tests: int, seed: int) -> None:
        self.binning, self.seed = binning, seed
        self.rows = lay_out(sample, binning, tolls, max_tests, np.random.default_rng(seed))

    def run(
        self,
        goal: Goal,
        work: float,
        *,
        start: Sequence[Draft] = (),
        pool: Sequence[Draft] = (),
        heat: float = HOT,
        attempt: int = 0,
    ) -> Found:
        places = max(min(goal.max_conditions, MAX_RULES), len(start)) + 2
        known = [*start, *pool]
        packed = pack_rules([rule.tests for rule in known], self.binning)
        packed.origins[:] = np.arange(len(known))
        state, best = new_state(self.rows, places), empty_rules(places)
        for source, target in zip(packed, state.rules, strict=True):
            target[: len(start)] = source[: len(start)]
        breadth = max(24, len(self.binning.features) // 4)
        score, worth = anneal(
            self.rows,
            state,
            empty_rules(places),
            best,
            Pool(packed, np.zeros((len(known), len(self.rows.valid)), dtype=np.uint64)),
            Goal(int(goal.max_conditions), float(goal.price), float(goal.false_cost)),
            Schedule(float(work), heat, float(min(heat, COLD)), breadth, (self.seed * 1009 + attempt) % 2**31),
        )
        rules = [
            Draft(unpack_rule(best, place, self.binning), None if origin == FROM_SEARCH else known[origin].origin)
            for place, origin in enumerate(best.origins.tolist())
            if best.lengths[place]
        ]
        return Found(rules, score, worth)
