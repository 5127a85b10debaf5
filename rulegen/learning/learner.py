"""What a learner is given, and what it hands back.

A learner is a function that takes its data and a `LearnJob`, and returns `Learned`. `learn.finish` does the rest for
every learner: it sets the rules against the pack's own, measures them, reports, and writes the pack.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from rulegen.core.progress import Progress
from rulegen.data.labels.cases import BENIGN
from rulegen.learning.dataset.dataset import Dataset
from rulegen.learning.existing import Existing
from rulegen.learning.findings.results import LearnReport
from rulegen.learning.mine import MiningResult
from rulegen.learning.relearning.current import CurrentRules
from rulegen.learning.settings import Settings
from rulegen.mining.candidates import Test
from rulegen.rules.sigma.learned import SIMULATION, rule_size
from rulegen.rules.sigma.load import RuleSet
from rulegen.rules.sigma.techniques import Techniques
from rulegen.rules.sigma.write import NOTHING_TAKEN, LearnedRule, Taken, WrittenRule, write_rules

NOTABLE_SHARE = 0.2  # of a class or of a rule's hits, for the rule to be said to catch that class


@dataclass(frozen=True)
class LearnJob:
    settings: Settings
    techniques: Techniques
    synthetic: bool
    current: CurrentRules | None  # the pack that is learned into, if it is there already
    existing: Existing | None
    progress: Progress

    def written(
        self, learned: Sequence[LearnedRule], dataset: Dataset, taken: Taken = NOTHING_TAKEN
    ) -> list[WrittenRule]:
        return write_rules(
            [replace(rule, schema=dataset.schema_of(rule.logsource)) for rule in learned],
            schema=dataset.schema,
            derived=dataset.derived,
            techniques=self.techniques,
            synthetic=self.synthetic,
            today=date.today(),
            taken=taken,
        )


# Takes the report, the pack's rules in the data's own names, and the places in `Learned.rules` of those it took up.
Annotate = Callable[[LearnReport, RuleSet, set[int]], LearnReport]


def notable_classes(caught: np.ndarray, cases: np.ndarray) -> list[int]:
    """The attack classes that a rule is named for, the most caught first. Both arrays are by class."""
    order = np.argsort(-caught, kind="stable").tolist()
    return [at for at in order if at != BENIGN and caught[at] > NOTABLE_SHARE * min(cases[at], caught.sum())]


@dataclass(frozen=True, eq=False)
class Learned:
    """Rules with their evidence. Rules that were built as conditions need only the first three fields."""

    dataset: Dataset  # the rows that they were learned from, and those to measure them on
    rules: list[LearnedRule]
    max_fpr: float  # the budget that they were held to
    false_cost: float = 1.0  # of a false hit, in missed attacks
    cross_validated_fpr: float | None = None
    why_low: Mapping[int, str] = field(default_factory=dict)  # by class, for one that the rules mostly miss
    by: tuple[str, ...] = ()  # the entity, as the data spells it
    vouched: tuple[str, ...] = ()  # globs for numbers that the pack may hold, besides those of --use
    mining: MiningResult | None = None  # where the rules were selected from features, with a forest
    kinds: tuple["Learned", ...] = ()  # what was learned on each kind of event, where the data mixes several
    annotate: Annotate | None = None  # adds what only this learner can say
    behaviours: int = 0  # how many rules come before those of `mining`

    @property
    def is_authored(self) -> bool:
        """Whether the rules bring their own wording. No forest is behind them, so their pack has no model."""
        return all(rule.authored for rule in self.rules)

    @property
    def is_simulated(self) -> bool:
        """Whether the attacks behind the rules were planted in unlabelled traffic."""
        return all(rule.method == SIMULATION for rule in self.rules)

    def tests(self, place: int | None) -> tuple[Test, ...] | None:
        """A rule's tests on the dataset's features, if it was mined."""
        if not self.mining or place is None or place < self.behaviours:
            return None
        return self.mining.selection.rules[place - self.behaviours].tests

    def only(self, places: Sequence[int]) -> "Learned":
        """With the rules at these places, which must be in order."""
        mined, first = self.mining, self.behaviours
        if mined:
            selected = [mined.selection.rules[at - first] for at in places if at >= first]
            mined = replace(mined, selection=replace(mined.selection, rules=selected))
        rules = [self.rules[at] for at in places]
        return replace(self, rules=rules, mining=mined, behaviours=sum(at < first for at in places))

    def size(self, place: int) -> int:
        tests = self.tests(place)
        return rule_size(self.rules[place]) if tests is None else self.dataset.size(tests)
