"""A pack's rules and what could take their place, each with the training cases that it hits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulegen.core.conditions import And, Compare, Condition, all_of
from rulegen.data.cases import BENIGN
from rulegen.learning.bound_rules import BoundRules
from rulegen.learning.dataset import Dataset
from rulegen.learning.relearning.standing import Incumbent
from rulegen.learning.thresholds import thresholds_of
from rulegen.mining.selection.tally import Tally
from rulegen.rules.learned import LearnedRule, signed_tests
from rulegen.rules.rule import Rule, RuleSet
from rulegen.rules.words import in_symbols
from rulegen.rules.write import logic_checksum

SAME_EVENTS = 0.9  # of the attacks that either of two rules catches, both catch so many
MOST_KEPT = 0.5  # of its attacks, for a rule with other thresholds to be the same rule
NO_FALSE_HIT = 1e9  # as the cost of one


@dataclass(frozen=True, eq=False)
class Contender:
    rule: Rule
    learned: LearnedRule
    hit: np.ndarray  # by training case
    heir_to: Incumbent | None = None


class Judge:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.tally = dataset, Tally(dataset.training)

    def hits(self, rules: Sequence[Rule]) -> list[np.ndarray]:
        train = self.dataset.train
        bound = BoundRules.of(rules, self.dataset.events.arrow, train.events.times is not None)
        cases = [np.zeros(len(self.tally.classes), dtype=bool) for _ in rules]
        for own, hit in zip(cases, train.event_hits(RuleSet(bound.rules)), strict=True):
            own[self.tally.case_of_row[train.rows_hit(hit)]] = True
        return cases

    def attacks(self, hit: np.ndarray) -> float:
        return float(self.tally.attack_weights[hit].sum())

    def false_hits(self, hit: np.ndarray) -> float:
        return float(self.tally.by_class(hit)[BENIGN])

    def catch_the_same(self, one: np.ndarray, other: np.ndarray) -> bool:
        return self.attacks(one & other) >= SAME_EVENTS * self.attacks(one | other) > 0

    def heirs(
        self, incumbent: Incumbent, hit: np.ndarray, others: np.ndarray, fresh: Sequence[Contender], false_cost: float
    ) -> list[Contender]:
        """Other versions of a rule: with one threshold moved, or a fresh rule that is much the same."""
        own = incumbent.learned
        assert own is not None
        akin = [
            (one.rule, one.learned)
            for one in fresh
            if _form(one.rule) == _form(incumbent.rule)
            and (self.catch_the_same(hit, one.hit) or _tests_alike(own, one.learned))
        ]
        versions = {
            logic_checksum(one, ""): (rule, one) for rule, one in [*self._moved(incumbent, others, false_cost), *akin]
        }
        versions.pop(logic_checksum(own, ""), None)
        rules = [_with_logic(rule, learned, incumbent.rule) for rule, learned in versions.values()]
        return [
            Contender(rule, self._with_figures(learned, new), new, incumbent)
            for rule, (_, learned), new in zip(rules, versions.values(), self.hits(rules), strict=True)
            if self.attacks(new & hit) >= MOST_KEPT * self.attacks(hit) > 0
        ]

    def _moved(self, incumbent: Incumbent, others: np.ndarray, false_cost: float) -> Iterator[tuple[Rule, LearnedRule]]:
        own = incumbent.learned
        assert own is not None
        for threshold in thresholds_of(own, incumbent.rule, self.dataset.train, others[self.tally.case_of_row]):
            for cost in (false_cost, NO_FALSE_HIT):
                moved = threshold.moved(cost)
                yield incumbent.rule, replace(moved, changes=[*own.changes, _change(own, moved)])

    def _with_figures(self, learned: LearnedRule, hit: np.ndarray) -> LearnedRule:
        attacks = self.attacks(hit)
        return replace(learned, precision=attacks / (attacks + self.false_hits(hit)), training_cases=round(attacks))


def _form(rule: Rule) -> tuple[object, ...]:
    """What a file must keep to stay the same rule: its documents, its folder and its logsource."""
    return rule.correlation and rule.correlation.kind, len(rule.parts), bool(rule.derived), dict(rule.logsource)


def _tests_alike(one: LearnedRule, other: LearnedRule) -> bool:
    """Whether only their thresholds differ."""

    def shape(rule: LearnedRule) -> list[str]:
        tests = [test for base in _bases(rule) for test in signed_tests(base)]
        return sorted(repr((replace(test, bound=0) if isinstance(test, Compare) else test, no)) for test, no in tests)

    counted = [rule.correlation and rule.correlation.field for rule in (one, other)]
    return shape(one) == shape(other) and counted[0] == counted[1]


def _bases(rule: LearnedRule) -> Sequence[Condition]:
    return rule.correlation.bases if rule.correlation else (rule.condition,)


def _with_logic(rule: Rule, learned: LearnedRule, filtered: Rule) -> Rule:
    """The rule with this logic, and with another's filters."""
    if rule.correlation and learned.correlation and learned.correlation.more_than is not None:
        rule = replace(rule, correlation=replace(rule.correlation, condition=(("gt", learned.correlation.more_than),)))
    return rule.with_parts(
        [
            replace(part, condition=all_of([base, *(one.condition for one in other.filters)]))
            for part, base, other in zip(rule.parts, _bases(learned), filtered.parts, strict=True)
        ]
    )


def _change(old: LearnedRule, new: LearnedRule) -> str:
    if old.correlation and new.correlation:
        return f"changed the count from {old.correlation.more_than} to {new.correlation.more_than}"
    assert isinstance(old.condition, And) and isinstance(new.condition, And)
    pairs = zip(old.condition.parts, new.condition.parts, strict=True)
    return "; ".join(f"changed {in_symbols(one)} to {in_symbols(other)}" for one, other in pairs if one != other)
