"""Chooses among a pack's rules and their challengers. A change must gain more than noise to be made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rulegen.data.cases import BENIGN
from rulegen.mining.selection.per_class import FAIR_RECALL, FEWEST_CASES
from rulegen.mining.selection.tally import Tally
from rulegen.rules.uncertainty import budget_status, effective_count

TRIVIAL_SHARE = 0.01  # of the attacks: two runs of the search differ by about as much
FEWEST_GAINED = 1.5  # cases
ADDING = 0.5  # in units of noise; to revise or retire a rule costs one
CLASS_WORTH = 6.0  # in units of noise
CLASS_GAP = 0.25  # in recall: a class that is this far behind is not left to the overall count

Choice = frozenset[int]


@dataclass(frozen=True, eq=False)
class Entry:
    hit: np.ndarray  # by case
    size: int
    heir_to: int | None = None  # the incumbent whose id it would take, by its place among the entries
    tenure: float = 0.0  # of an incumbent: errors that it is taken to save beyond those that the data shows


@dataclass(frozen=True)
class Terms:
    max_fpr: float
    noisy_fpr: float  # what fresh rules would give, or the budget. Significantly above it, rules are retired
    max_conditions: int
    false_cost: float  # in misses, of a false hit that the pack does not have now
    known: frozenset[int]  # the classes that the pack was learned on before


class Contest:
    """`settled` are cases that people have decided on, as with a rule of their own. They count neither way."""

    def __init__(
        self, entries: Sequence[Entry], current: Choice, fresh: Choice, settled: np.ndarray, tally: Tally, terms: Terms
    ) -> None:
        self.entries, self.current, self.fresh, self.terms = entries, current, fresh, terms
        self.totals = tally.class_totals
        self.cases = np.bincount(tally.classes, minlength=len(self.totals))
        self._given = tally.by_class(settled & (tally.classes != BENIGN))
        # Cases of one class that the same entries hit count together.
        hits = np.array([entry.hit & ~settled for entry in entries], dtype=bool).reshape(len(entries), len(settled))
        rows = np.column_stack([np.packbits(hits, axis=0).T, tally.classes.astype(np.int32)[:, None].view(np.uint8)])
        keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1]}").ravel()
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        self._hits, self._classes, self._weights = (
            hits[:, first],
            tally.classes[first],
            np.bincount(group, tally.weights),
        )
        self.caught = cache(self._caught)

        benign, attacks = (tally.weights[side] for side in (tally.classes == BENIGN, tally.classes != BENIGN))
        false, allowance = self.caught(current)[BENIGN], terms.max_fpr * self.totals[BENIGN]
        self._is_over_budget, self.is_noisy = (
            budget_status(false / benign.sum(), effective_count(benign), limit) == "exceeded"
            for limit in (terms.max_fpr, terms.noisy_fpr)
        )
        self._most_false = allowance if self.is_noisy else max(allowance, false)
        self._free_false = max(self.caught(fresh)[BENIGN], min(false, allowance))
        unit = attacks.sum() / effective_count(attacks)
        self.noise = max(FEWEST_GAINED * unit, 2 * np.sqrt(unit * self.errors(fresh)), TRIVIAL_SHARE * attacks.sum())
        self._set_class_goals()

    @property
    def is_due(self) -> bool:
        """Whether anything speaks for a change."""
        return self._is_open or self._is_over_budget

    @property
    def _is_open(self) -> bool:
        """Whether rules may come and go. Being over a budget that fresh rules would break too only revises some."""
        is_behind = self.errors(self.current) - self.errors(self.fresh) > self.noise
        return bool(is_behind or self.neglected.any() or self._excess(self.current))

    def winners(self) -> Choice:
        if not self._is_open:
            return self._revised(self.current) if self._is_over_budget else self.current
        return min((self._improved(self._fitted(start)) for start in (self.current, self.fresh)), key=self._cost)

    def errors(self, choice: Choice) -> float:
        caught = self.caught(choice)
        return float(self.totals[1:].sum() - caught[1:].sum() + caught[BENIGN])

    def _size(self, choice: Choice) -> int:
        return sum(self.entries[at].size for at in choice)

    def _caught(self, choice: Choice) -> np.ndarray:
        hit = self._hits[list(choice)].any(axis=0)
        return self._given + np.bincount(self._classes, self._weights * hit, len(self.totals))

    def _recalls(self, choice: Choice) -> np.ndarray:
        return self.caught(choice) / np.where(self.totals > 0, self.totals, 1)

    def _set_class_goals(self) -> None:
        """A class that is caught stays caught, and one that fresh rules catch far better is worth a change."""
        now, afresh = self._recalls(self.current), self._recalls(self.fresh)
        counts = (self.cases >= FEWEST_CASES) & (np.arange(len(now)) != BENIGN)
        is_new = ~np.isin(np.arange(len(now)), list(self.terms.known))
        # Fresh rules were fitted to these very cases, so a few of them prove little for a class that had its turn.
        is_clear = is_new | ((afresh - now) * np.sqrt(self.cases) > 2)
        self.neglected = counts & is_clear & (afresh - now >= CLASS_GAP) & (afresh >= FAIR_RECALL * ~is_new)
        self._goals = np.where(self.neglected, 0.9 * afresh, FAIR_RECALL * (counts & (now >= FAIR_RECALL)))
        worth = np.full(len(now), CLASS_WORTH * self.noise)
        worth[is_new] = max(2 * CLASS_WORTH * self.noise, self.totals[1:].sum() / 4)
        self._shortfall_prices = worth / np.where(self.neglected, self._goals - now, FAIR_RECALL)

    def _cost(self, choice: Choice) -> float:
        heirs = {self.entries[at].heir_to for at in choice}
        gone = sum(self.noise + self.entries[at].tenure * (at not in heirs) for at in self.current - choice)
        added = sum(self.entries[at].heir_to is None for at in choice - self.current)
        return float(
            self.errors(choice)
            + (self.terms.false_cost - 1) * max(self.caught(choice)[BENIGN] - self._free_false, 0)
            + self._shortfall_prices @ np.maximum(self._goals - self._recalls(choice), 0)
            + gone
            + ADDING * self.noise * added
        )

    def _excess(self, choice: Choice) -> float:
        """How far it is beyond the size limit and the budget."""
        too_false = max(self.caught(choice)[BENIGN] - self._most_false - 1e-9, 0) / max(self._most_false, 1)
        return max(self._size(choice) / self.terms.max_conditions - 1, 0) + too_false

    def _with(self, choice: Choice, at: int) -> Choice:
        """In place of any other version of the same rule."""

        def id_of(place: int) -> int:
            heir_to = self.entries[place].heir_to
            return place if heir_to is None else heir_to

        return frozenset({at, *(other for other in choice if id_of(other) != id_of(at))})

    def _fitted(self, choice: Choice, spared: int | None = None) -> Choice:
        """Within the limits, by dropping the rules that are cheapest for the room that they give."""
        while excess := self._excess(choice):
            cost, rest = self._cost(choice), [choice - {at} for at in sorted(choice - {spared} or choice)]
            if helping := [other for other in rest if self._excess(other) < excess]:
                choice = min(helping, key=lambda other: (self._cost(other) - cost) / (excess - self._excess(other)))
            else:  # several rules share the false hits
                choice = max(rest, key=lambda other: self.caught(choice - other)[BENIGN])
        return choice

    def _revised(self, choice: Choice) -> Choice:
        """With the other versions of its rules that are worth taking for their fewer false hits."""
        versions = (self._with(choice, at) for at, entry in enumerate(self.entries) if entry.heir_to is not None)
        quieter = (one for one in versions if self.caught(one)[BENIGN] < self.caught(choice)[BENIGN])
        best = min([choice, *(one for one in quieter if not self._excess(one))], key=self._cost)
        return choice if best == choice else self._revised(best)

    def _improved(self, choice: Choice) -> Choice:
        while True:
            joined = (self._fitted(self._with(choice, at), at) for at in range(len(self.entries)) if at not in choice)
            best = min([choice, *(choice - {at} for at in sorted(choice)), *joined], key=self._cost)
            if best == choice:
                return choice
            choice = best
