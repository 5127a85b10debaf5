"""Behaviour rules for labelled events, and their place beside the rules on single events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulegen.core.conditions import And
from rulegen.core.windows import combinations, distinct, duration_text, window_numbers
from rulegen.core.wording import listed
from rulegen.data.labels.cases import BENIGN
from rulegen.learning.behaviour.activity import Activity, WindowMeasure
from rulegen.learning.behaviour.search import BehaviourSearch
from rulegen.learning.dataset.dataset import Dataset
from rulegen.learning.dataset.parts import EventPart
from rulegen.learning.learner import Learned, LearnJob, notable_classes
from rulegen.mining.selection.tally import ErrorCounter
from rulegen.rules.sigma.learned import BEHAVIOUR, LearnedRule, rule_size
from rulegen.rules.sigma.load import parse_rules

MAX_ROWS, MAX_BLOCK_ROWS, BLOCK_SECONDS = 150_000, 10_000, 21_600
FEWEST_SPANS = 3  # of benign events, to tell how busy a benign entity gets
AS_GOOD = 0.85  # of a rule's attacks, for behaviours to take its place


@dataclass(frozen=True, eq=False)
class _Option:
    rule: LearnedRule
    hit: np.ndarray  # by training case
    size: int


def with_behaviours(found: Learned, job: LearnJob) -> Learned:
    """Behaviour rules come first, and the rules on single events that they make needless are dropped."""
    dataset = found.dataset
    if not (dataset.parties and (proposed := _proposed(dataset, found.max_fpr, job))):
        return found
    tally, hits = ErrorCounter(dataset.training), written_hits(proposed, dataset, job)

    def by_case(hit: np.ndarray) -> np.ndarray:
        return np.bincount(tally.case_of_row[hit], minlength=len(tally.classes)) > 0

    offered = [_Option(rule, by_case(hit), rule_size(rule)) for rule, hit in zip(proposed, hits, strict=True)]
    mined = [_Option(rule, tally.cases(found.tests(at) or ()), found.size(at)) for at, rule in enumerate(found.rules)]
    taken, kept = _chosen(offered, mined, tally, found.max_fpr, job.settings.max_conditions)
    if not taken:
        return found
    rules = [_with_figures(one, tally, dataset) for one in taken]
    rules.sort(key=lambda rule: dataset.training.class_names.index(rule.attack))
    found = found.only([mined.index(one) for one in kept])
    return replace(
        found,
        dataset=dataset.naming(rules),
        rules=[*rules, *found.rules],
        behaviours=len(rules),
        cross_validated_fpr=None,
    )


def written_hits(
    rules: Sequence[LearnedRule], dataset: Dataset, job: LearnJob, events: EventPart | None = None
) -> list[np.ndarray]:
    """The training events, or these, that each rule hits when it is read back from its YAML."""
    written = job.written(rules, dataset.naming(rules))
    return (events or dataset.train).event_hits(parse_rules(rule.text for rule in written))


def _proposed(dataset: Dataset, max_fpr: float, job: LearnJob) -> list[LearnedRule]:
    parties, train = dataset.parties, dataset.train
    assert parties and isinstance(train, EventPart)
    job.progress("Looking for behaviour", None)
    events, weights = _whole_blocks(train.whole[0] if train.whole else train, job.settings.seed)
    assert events.times is not None
    classes = events.cases.classes
    search = BehaviourSearch(Activity(events.table, events.times, parties), classes, weights, max_fpr)
    if not (search.attacks and search.totals[BENIGN]):
        return []
    measures, note = _long_enough(list(parties.measures()), events.times[classes == BENIGN])
    found = search.find(measures, search.bases(dataset.features, dataset.schema, parties, dataset.max_tests - 1))
    if note and set(search.attacks) - {one.attack for one in found}:
        dataset.notes.append(note)
    rules = []
    for one in found:
        condition, correlation = dataset.in_focus(And(()), one.measure.correlation(one.base, one.threshold))
        name = events.cases.names[one.attack]
        rules.append(LearnedRule(condition, name, BEHAVIOUR, None, [], 1.0, 0, [], correlation, dataset.logsource))
    return rules


def _long_enough(measures: list[WindowMeasure], times: np.ndarray) -> tuple[list[WindowMeasure], str | None]:
    """The measures whose span these benign times hold several of, and a note on the others."""
    times = times[~np.isnan(times)]
    short = [
        seconds
        for seconds in sorted({one.seconds for one in measures})
        if len(distinct(window_numbers(times, seconds))) < FEWEST_SPANS or np.ptp(times) < FEWEST_SPANS * seconds
    ]
    if not short:
        return measures, None
    spans, needed = (listed([duration_text(factor * one) for one in short], "and") for factor in (1, FEWEST_SPANS))
    note = f"Too short for rules on behaviour over {spans}: that takes {needed} of benign training events."
    return [one for one in measures if one.seconds not in short], note


def _whole_blocks(events: EventPart, seed: int) -> tuple[EventPart, np.ndarray]:
    """The events and their weights. Many are sampled by entity and block of time, which keeps their counts whole.

    A block's chance grows with its size, so the busiest benign entities, which set the thresholds, are all there.
    """
    classes, times = events.cases.classes, events.times
    assert times is not None
    weights = np.ones(events.rows)
    if events.rows > MAX_ROWS:
        keys = [window_numbers(np.nan_to_num(times), BLOCK_SECONDS)]
        blocks, count = combinations([*keys, events.entities.codes] if events.entities else keys)
        sizes, labels, factors = np.bincount(blocks), np.zeros(count, classes.dtype), np.zeros(count)
        np.maximum.at(labels, blocks, classes)
        priorities = sizes / (1 - np.random.default_rng(seed).random(count))
        present = np.unique(labels).tolist()
        for label in present:
            own = np.flatnonzero(labels == label)
            own = own[np.argsort(-priorities[own], kind="stable")]
            room = MAX_ROWS / 2 / (1 if label == BENIGN else max(len(present) - 1, 1))
            taken = 1 + int(np.searchsorted(np.cumsum(np.minimum(sizes[own], MAX_BLOCK_ROWS)), room))
            cut = priorities[own[taken]] if taken < len(own) else 0
            factors[own[:taken]] = np.maximum(sizes[own[:taken]], cut) / np.minimum(sizes[own[:taken]], MAX_BLOCK_ROWS)
        rows = np.flatnonzero(factors[blocks] > 0)
        rows = rows[np.lexsort((times[rows], blocks[rows]))]
        rows = np.sort(rows[np.arange(len(rows)) - np.searchsorted(blocks[rows], blocks[rows]) < MAX_BLOCK_ROWS])
        events, weights = events.take(rows), factors[blocks[rows]]
    if events.cases.ids is not None:  # a long incident is no more evidence than a short one
        attack = events.cases.classes > BENIGN
        _, case, sizes = np.unique(events.cases.ids[attack], return_inverse=True, return_counts=True)
        weights[attack] *= len(case) / max(len(sizes), 1) / sizes[case]
    return events, weights


def _chosen(
    offered: Sequence[_Option], mined: list[_Option], tally: ErrorCounter, max_fpr: float, max_conditions: int
) -> tuple[list[_Option], list[_Option]]:
    """The behaviours that fit the budget and the size limit, and the mined rules that are still needed."""

    def hit(options: Sequence[_Option]) -> np.ndarray:
        return np.any([np.zeros(len(tally.classes), bool), *(one.hit for one in options)], axis=0)

    def attacks(options: Sequence[_Option]) -> float:
        return float(tally.attack_weights[hit(options)].sum())

    def is_replaced(one: _Option, behaviours: list[_Option], others: list[_Option]) -> bool:
        """A class that only this rule catches is not traded away."""
        shared = tally.attack_weights[one.hit & hit(behaviours)].sum()
        return bool(shared >= AS_GOOD * attacks([one])) and keeps_classes(behaviours + others)

    def keeps_classes(pack: list[_Option]) -> bool:
        return bool((tally.by_class(hit(pack))[1:] >= AS_GOOD * before).all())

    def excess(pack: list[_Option]) -> float:
        false = tally.by_class(hit(pack))[BENIGN] - allowance
        return max(sum(one.size for one in pack) / max_conditions - 1, 0) + max(false - 1e-9, 0) / max(allowance, 1)

    allowance, before = max_fpr * tally.class_totals[BENIGN], tally.by_class(hit(mined))[1:]
    taken: list[_Option] = []
    for new in offered:
        if not attacks([new]) or any(new.rule.correlation == one.rule.correlation for one in taken):
            continue
        trial, rest = [*taken, new], list(mined)
        for one in mined:
            if is_replaced(one, trial, others := [other for other in rest if other is not one]):
                rest = others
        while rest and (over := excess(trial + rest)):  # the rule that catches least for the room that it takes goes
            fewer, caught = [rest[:at] + rest[at + 1 :] for at in range(len(rest))], attacks(trial + rest)
            rest = min(fewer, key=lambda own: (1 + caught - attacks(trial + own)) / (1e-9 + over - excess(trial + own)))
        if not excess(trial + rest) and keeps_classes(trial + rest):
            taken, mined = trial, rest
    return taken, mined


def _with_figures(option: _Option, tally: ErrorCounter, dataset: Dataset) -> LearnedRule:
    caught, names = tally.by_class(option.hit), dataset.training.class_names
    return replace(
        option.rule,
        precision=float(caught[1:].sum() / caught.sum()),
        training_cases=round(caught[1:].sum()),
        also_catches=[
            names[at] for at in notable_classes(caught, tally.class_totals) if names[at] != option.rule.attack
        ],
    )
