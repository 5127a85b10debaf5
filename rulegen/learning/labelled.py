"""The learner for labelled rows: rules mined from a forest, each with where it came from."""

import math
from collections.abc import Sequence
from dataclasses import replace

from rulegen.core.errors import NoRuleFound
from rulegen.core.features import Feature
from rulegen.data.labels.classes import find_field
from rulegen.learning.behaviour.rules import with_behaviours, written_hits
from rulegen.learning.dataset.dataset import Dataset
from rulegen.learning.dataset.window_views import with_affordable_windows
from rulegen.learning.learner import Learned, LearnJob, notable_classes
from rulegen.learning.mine import MiningResult, mine
from rulegen.learning.redaction import Redaction
from rulegen.learning.settings import SEARCH
from rulegen.mining.candidates import Bound, Test, as_condition, passes_all
from rulegen.mining.selection.selector import SelectedRule
from rulegen.rules.figures.counts import count_hits
from rulegen.rules.match.scope import kind_name
from rulegen.rules.sigma.words import in_symbols
from rulegen.rules.sigma.write import LearnedRule


def learn_from_labels(dataset: Dataset, job: LearnJob, vouched: tuple[str, ...] = ()) -> Learned:
    settings = job.settings
    by = tuple(find_field(dataset.events.table, field, "--by") for field in settings.by)
    if dataset.kinds:
        return replace(_kind_by_kind(dataset, job, vouched), by=by, vouched=vouched)
    try:
        found = _mined(dataset, job, vouched)
    except NoRuleFound as error:  # events that are ordinary one by one may still stand out together
        notes = len(dataset.notes)
        found = with_behaviours(Learned(dataset, [], settings.max_fpr * (settings.max_alerts_per_day is None)), job)
        if not found.rules:
            raise NoRuleFound(" ".join([str(error), *dataset.notes[notes:]])) from None
    else:
        found = with_behaviours(found, job)
    return replace(found, by=by, vouched=vouched)


def _mined(dataset: Dataset, job: LearnJob, vouched: tuple[str, ...]) -> Learned:
    settings = job.settings
    mined = mine(dataset, settings, job.progress)
    features = Redaction.of(dataset, mined, (*settings.use, *vouched)).masked_features
    rules = [learned_rule(rule, dataset, features) for rule in mined.selection.rules]
    rules = [with_affordable_windows(rule, dataset.train, mined.max_fpr) for rule in rules]
    return with_evidence(rules, dataset, mined)


def _kind_by_kind(dataset: Dataset, job: LearnJob, vouched: tuple[str, ...]) -> Learned:
    """Each kind of event keeps the false-positive budget by itself. They share the conditions and the alerts a day."""
    settings, failures = job.settings, {}
    if settings.max_alerts_per_day is not None:
        settings = replace(settings, max_alerts_per_day=settings.max_alerts_per_day / len(dataset.kinds))

    def attempt(kind: Dataset, room: int) -> list[Learned]:
        try:
            if room <= kind.focus.size < settings.max_conditions:
                raise NoRuleFound("The other kinds of event need the conditions. Raise --max-conditions.")
            return [learn_from_labels(kind, replace(job, settings=replace(settings, max_conditions=room)), vouched)]
        except NoRuleFound as error:
            failures[kind] = f"For {kind_name(kind.logsource)}: {error}"
            return []

    wanted = [one for kind in dataset.kinds for one in attempt(kind, settings.max_conditions)]
    found: list[Learned] = []
    # The kind with the fewest attacks comes last, and so is the first to go without.
    for at, one in enumerate(wanted):
        left, size = settings.max_conditions - sum(map(_size, found)), _size(one)
        room = min(left, math.ceil(left * size / sum(map(_size, wanted[at:]))))
        found += [one] if size <= room else attempt(one.dataset, room)
    if not found:
        raise NoRuleFound("\n".join(failures.values()))
    dataset.notes.extend(failures.values())
    why_low = {attack: why for one in found for attack, why in one.why_low.items()}
    rates = [one.cross_validated_fpr for one in found if one.cross_validated_fpr is not None]
    rules = _needed(found, dataset, job)
    return Learned(
        dataset.naming(rules),
        rules,
        min(one.max_fpr for one in found),
        false_cost=max(one.false_cost for one in found),
        cross_validated_fpr=max(rates, default=None),
        why_low=why_low,
        kinds=tuple(found),
    )


def _size(found: Learned) -> int:
    return sum(map(found.size, range(len(found.rules))))


def _needed(found: Sequence[Learned], dataset: Dataset, job: LearnJob) -> list[LearnedRule]:
    """By class. An incident shows in several logs, and needs no rule in one where better rules catch it in another."""
    rules = [rule for one in found for rule in one.rules]
    if dataset.train.cases.ids is not None:
        caught = {}
        for one in found:
            training = one.dataset.training
            for place, rule in enumerate(one.rules):
                tests = one.tests(place)
                hit = written_hits([rule], one.dataset, job)[0] if tests is None else passes_all(tests, training.values)
                caught[id(rule)] = set(training.cases[hit & training.is_attack].tolist())
        for rule in sorted(rules, key=lambda rule: (rule.precision, rule.training_cases)):
            others = (caught[id(other)] for other in rules if other.logsource != rule.logsource)
            if caught[id(rule)] <= set().union(*others):
                rules.remove(rule)
    return sorted(rules, key=lambda rule: dataset.train.cases.names.index(rule.attack))


def with_evidence(rules: list[LearnedRule], dataset: Dataset, mined: MiningResult) -> Learned:
    """`rules` are those that were selected, in their order."""
    selection = mined.selection
    return Learned(
        dataset,
        rules,
        mined.max_fpr,
        false_cost=selection.false_cost,
        cross_validated_fpr=selection.cross_validated_fpr,
        why_low=selection.why_low,
        mining=mined,
    )


def learned_rule(rule: SelectedRule, dataset: Dataset, features: Sequence[Feature]) -> LearnedRule:
    """The first proposal is told in `features`, which hide the values that the rule no longer names."""
    training = dataset.training
    tally = count_hits([passes_all(rule.tests, training.values)], len(training.classes), dataset.train.cases).tally
    condition, correlation = dataset.logic(rule.tests)
    return LearnedRule(
        condition=condition,
        correlation=correlation,
        logsource=dataset.logsource,
        attack=training.class_names[rule.attack],
        method=rule.origin.method if rule.origin else SEARCH,
        proposed=in_symbols(as_condition(rule.origin.tests, features)) if rule.origin else None,
        changes=changes(rule.origin.tests, rule.tests, features) if rule.origin else [],
        precision=float(tally.caught[1:].sum() / tally.caught.sum()),
        training_cases=round(tally.caught[1:].sum()),
        also_catches=[
            training.class_names[at] for at in notable_classes(tally.caught, tally.cases) if at != rule.attack
        ],
    )


def changes(proposed: Sequence[Test], final: Sequence[Test], features: Sequence[Feature]) -> list[str]:
    def shown(test: Test) -> str:
        return in_symbols(as_condition([test], features))

    before, after = ({_place(test): test for test in tests} for tests in (proposed, final))
    dropped = [f"dropped {shown(test)}" for place, test in before.items() if place not in after]
    moved = [
        f"changed {shown(before[place])} to {shown(test)}"
        for place, test in after.items()
        if before.get(place, test) != test
    ]
    return [*dropped, *moved, *(f"added {shown(test)}" for place, test in after.items() if place not in before)]


def _place(test: Test) -> tuple[int, bool | None]:
    return test.feature, test.above if isinstance(test, Bound) else None
