"""One attack class and the benign rows as items, over all training rows."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from rulegen.data.transactions import Transactions
from rulegen.mining.candidates import Levels, Test, passes
from rulegen.mining.evidence import Evidence
from rulegen.mining.itemsets.baskets import Baskets, as_words
from rulegen.mining.itemsets.field_items import field_items, information_gain
from rulegen.mining.training import TrainingSet

MAX_ITEMS = 300  # per class


@dataclass(frozen=True, eq=False)
class ClassItems:
    attack: int
    tests: list[Test]  # by item
    attacks: Baskets
    benign: Baskets
    cases: int  # of the class, whatever their weights

    @cached_property
    def shares(self) -> np.ndarray:
        """By item, the share of the class that holds it."""
        return self.attacks.support(np.arange(len(self.tests))[:, None]) / self.attacks.total

    @cached_property
    def benign_shares(self) -> np.ndarray:
        return self.benign.support(np.arange(len(self.tests))[:, None]) / self.benign.total

    @cached_property
    def items(self) -> np.ndarray:
        """The items that occur in the class, or the most telling of them."""
        seen = np.flatnonzero(self.shares)
        gains = information_gain(self.shares[seen], self.benign_shares[seen])
        return seen[np.argsort(-gains, kind="stable")[:MAX_ITEMS]]

    def least_support(self, cases: int) -> float:
        """The weight of so many cases, or of half the class if that is fewer."""
        return (min(cases, (self.cases + 1) // 2) - 1e-9) * self.attacks.unit


def of_transactions(transactions: Transactions) -> list[ClassItems]:
    tests: list[Test] = [Levels(item, (1,)) for item in range(len(transactions.items))]
    classes, weights = transactions.classes, transactions.weights
    benign, by_class = Baskets.of(transactions.bits, classes == 0, weights), []
    attack_rows = np.flatnonzero(classes)
    for attack in np.unique(classes[attack_rows]).tolist():
        rows = attack_rows[classes[attack_rows] == attack]
        bits = np.array([as_words(column) for column in transactions.columns(rows)])
        attacks = Baskets.of(bits, np.ones(len(rows), dtype=bool), None if weights is None else weights[rows])
        by_class.append(ClassItems(int(attack), tests, attacks, benign, len(rows)))
    return by_class


def of_training(training: TrainingSet, evidence: Evidence) -> list[ClassItems]:
    present = [Levels(index, (1,)) for index, feature in enumerate(training.features) if feature.is_yes_no]
    benign, by_class = _ClassRows(training, 0), []
    for attack, made in field_items(training.features, evidence).items():
        tests, rows = [*present, *made], _ClassRows(training, attack)
        by_class.append(ClassItems(attack, tests, rows.baskets(tests), benign.baskets(tests), rows.cases))
    return by_class


class _ClassRows:
    """The rows of one class, case by case."""

    def __init__(self, training: TrainingSet, label: int) -> None:
        rows = np.flatnonzero(training.classes == label)
        rows = rows[np.argsort(training.cases[rows], kind="stable")]
        cases, everyone = training.cases[rows], np.ones(len(rows), dtype=bool)
        self.cases = 1 + int(np.count_nonzero(cases[1:] != cases[:-1]))
        self._no_items = Baskets.of(np.empty(0), everyone, training.weights[rows], cases)
        self._column = cache(lambda feature: training.values[:, feature].take(rows)[:, None])

    def baskets(self, tests: list[Test]) -> Baskets:
        bits = np.empty((len(tests), len(self._no_items.among)), dtype=np.uint64)
        for item, test in enumerate(tests):
            bits[item] = as_words(passes(replace(test, feature=0), self._column(test.feature)))
        return replace(self._no_items, bits=bits)
