"""`learn --points`: signals from labelled rows, alert types or a team's own rules, each with whole points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulegen.core.conditions import size_of
from rulegen.core.errors import BadInput, NoRuleFound
from rulegen.core.evaluate import evaluate
from rulegen.core.schemas import name_key
from rulegen.core.windows import key_codes
from rulegen.core.wording import counted, first_few, shortened, value_text
from rulegen.data.labels.classes import find_field
from rulegen.learning.dataset.dataset import Dataset
from rulegen.learning.dataset.views import RuleView
from rulegen.learning.dataset.window_views import ItemView
from rulegen.learning.findings.results import Unscored
from rulegen.learning.labelled import learned_rule, with_evidence
from rulegen.learning.learner import Learned, LearnJob
from rulegen.learning.mine import Trial, mine, problem_for, share_for_alerts
from rulegen.learning.window_signals import possible_signals
from rulegen.mining.candidates import Levels
from rulegen.mining.points.scorecard import Scorecard
from rulegen.mining.points.search import Scored, find_scorecard
from rulegen.mining.selection.problem import Problem
from rulegen.mining.selection.selector import SelectedRule, Selection, Selector
from rulegen.rules.figures.confusion import Confusion
from rulegen.rules.match.scope import kind_name
from rulegen.rules.pack.revise import HAND_WRITTEN
from rulegen.rules.rule import Rule, RuleSet

POINTS = "points"  # the method of a learned signal
INNOCENT = "benign"  # the class of one with negative points
_SCORE_KEYS = ("risk_score", "score", "kibana.alert.risk_score", "severity", "level", "rule.level", "urgency")


@dataclass(frozen=True, eq=False)
class LearnedPoints:
    found: Learned  # its rules are the signals
    card: Scorecard
    theirs: Sequence[Rule] = ()  # with --existing, each signal as the team wrote it
    now: Sequence[str | None] = ()  # each signal's score or level today, where the team has such
    unscored: Sequence[Unscored] = ()


def learn_points(dataset: Dataset, job: LearnJob, vouched: tuple[str, ...] = ()) -> LearnedPoints:
    by = tuple(find_field(dataset.events.table, field, "--by") for field in job.settings.by)
    if isinstance(dataset.view, RuleView):
        scored = _for_rules(dataset, dataset.view, job)
    elif isinstance(dataset.view, ItemView):
        scored = _for_items(replace(dataset, kinds=()), dataset.view, job)
    elif job.settings.window:
        scored = _over_windows(dataset, job)
    elif dataset.kinds:
        scored = _in_one_kind(dataset, job)
    else:
        scored = _mined(dataset, job)
    why_low = dict.fromkeys(range(len(dataset.test.cases.names)), "the sums stay under the threshold")
    return replace(scored, found=replace(scored.found, by=by, vouched=vouched, why_low=why_low))


def _mined(dataset: Dataset, job: LearnJob) -> LearnedPoints:
    mined = mine(dataset, job.settings, job.progress)
    assert mined.problem is not None
    job.progress("Learning points", None)
    problem, limit = mined.problem, job.settings.max_conditions
    if job.settings.window:  # a signal tests single events, so it is one item
        problem = replace(problem, limits=replace(problem.limits, max_tests=1))
    plain, proposed = (
        [each.tests for each in own if len(each.tests) <= problem.limits.max_tests]
        for own in (mined.selection.rules, mined.candidates)
    )
    while True:  # the search does not see the focus, so it gets less room until the signals fit with it
        scored = find_scorecard(problem, plain, proposed, mined.selection.false_cost, not job.settings.window)
        if (total := sum(map(dataset.size, scored.card.signals))) <= limit:
            break
        room = min(scored.card.size * limit // total, problem.limits.max_conditions - 1)
        problem = replace(problem, limits=replace(problem.limits, max_conditions=room))
    scored = replace(scored, card=scored.card.seen_in(dataset.training.values))
    if scored.is_plain:
        dataset.notes.append(
            "No sum did better than the plain rules, so they are the signals, and each is enough alone."
        )
    signals = _named(scored, problem)
    rules = [
        replace(learned_rule(one, dataset, dataset.features), method=POINTS, **({} if points > 0 else _AS_INNOCENT))
        for one, points in zip(signals, scored.card.points, strict=True)
    ]
    selection = Selection(signals, {}, scored.cross_validated_fpr, mined.selection.false_cost)
    trials = [Trial("plain", True, None, mined.selection), *mined.trials]
    mined = replace(mined, selection=selection, trials=trials)
    return LearnedPoints(with_evidence(rules, dataset, mined), scored.card)


_AS_INNOCENT: dict[str, Any] = {"attack": INNOCENT, "also_catches": []}


def _named(scored: Scored, problem: Problem) -> list[SelectedRule]:
    if not scored.card.signals:
        raise NoRuleFound(
            "No points do better than never alerting within the false-positive budget. Raise --max-fpr, or add attacks."
        )
    tally = problem.tally
    return [SelectedRule(tests, tally.main_class(tally.cases(tests)), None) for tests in scored.card.signals]


def _in_one_kind(dataset: Dataset, job: LearnJob) -> LearnedPoints:
    _require_one_kind([kind_name(one.logsource) for one in dataset.kinds], "pick one kind with --focus")
    scored = _mined(dataset.kinds[0], job)
    return replace(scored, found=replace(scored.found, dataset=dataset, mining=None, kinds=(scored.found,)))


def _require_one_kind(kinds: Sequence[str], way_out: str) -> None:
    if len(kinds) > 1:
        raise BadInput(
            f"The attacks show in several kinds of event ({first_few(kinds, 4)}), which cannot add up within one. "
            f"Add --by FIELD and --window SPAN, to add them up over an entity's window, or {way_out}."
        )


def _over_windows(dataset: Dataset, job: LearnJob) -> LearnedPoints:
    if not (rules := possible_signals(dataset, job)):
        raise NoRuleFound("No test on single events is commoner in attack windows. Try another --by or --window.")
    view = RuleView(RuleSet(rules), tuple(range(len(rules))))
    dataset = replace(dataset, view=view, kinds=())
    found, card = _for_view(dataset, job, [size_of(rule.condition) for rule in rules])
    logs = [rules[tests[0].feature].logsource or None for tests in card.signals]
    signals = [replace(one, method=POINTS, logsource=log) for one, log in zip(found.rules, logs, strict=True)]
    return LearnedPoints(replace(found, rules=signals), card)


def _for_items(dataset: Dataset, view: ItemView, job: LearnJob) -> LearnedPoints:
    return _beside_theirs(_mined(dataset, job), list(map(value_text, view.items)), _item_scores(dataset, view))


def _beside_theirs(scored: LearnedPoints, names: Sequence[str], now: Sequence[str | None]) -> LearnedPoints:
    """Each feature is a rule or an alert type of the team's, with this name and this score today."""
    dataset, places = scored.found.dataset, [tests[0].feature for tests in scored.card.signals]
    hits = (Confusion.of(column > 0, dataset.train.cases) for column in dataset.training.values.T)
    unscored = [Unscored(names[at], now[at], hit.tp, hit.fp) for at, hit in enumerate(hits) if at not in places]
    return replace(scored, now=[now[at] for at in places], unscored=sorted(unscored, key=lambda one: -one.benign))


def _item_scores(dataset: Dataset, view: ItemView) -> list[str | None]:
    """Where alerts carry a score or a level, each type's commonest."""
    table = dataset.train.events.table
    names = {name_key(name): name for name in table.columns if name != view.field}
    field = next((names[key] for key in map(name_key, _SCORE_KEYS) if key in names), None)
    if field is None:
        return [None] * len(view.items)
    codes, scores = key_codes(table.columns[field])
    found: list[str | None] = []
    for at in range(len(view.items)):
        own = codes[evaluate(view.logic([Levels(at, (1,))])[0], table) & (codes >= 0)]
        found.append(shortened(value_text(scores[np.bincount(own).argmax()]), 20) if len(own) else None)
    return found


def _for_rules(dataset: Dataset, view: RuleView, job: LearnJob) -> LearnedPoints:
    """Each of the team's rules counts as one condition."""
    assert job.existing is not None
    (found, card), everyone = _for_view(dataset, job, [1] * len(view.places)), job.existing.rules.rules
    judged = [everyone[at] for at in view.places]
    theirs = [judged[tests[0].feature] for tests in card.signals]
    if not job.settings.window:
        _require_one_kind(
            list(dict.fromkeys(kind_name(rule.logsource) for rule in theirs)), "name one kind's rules as --existing"
        )
    if others := len(everyone) - len(judged):
        dataset.notes.append(
            f"Not judged, and not in the pack: {counted(others, '--existing rule')}, for hitting nothing in training "
            "or for being a correlation. Keep running those as they are."
        )
    found = replace(found, rules=[replace(one, method=HAND_WRITTEN, also_catches=[]) for one in found.rules])
    titles = [rule.title for rule in judged]
    return _beside_theirs(LearnedPoints(found, card, theirs), titles, list(map(_score_of, judged)))


def _for_view(dataset: Dataset, job: LearnJob, sizes: Sequence[int]) -> tuple[Learned, Scorecard]:
    """Points for the rules of a `RuleView`, which have so many conditions each."""
    settings, max_fpr = job.settings, job.settings.max_fpr
    job.progress("Learning points", None)
    if settings.max_alerts_per_day is not None:
        max_fpr = min(max_fpr, share_for_alerts(dataset, dataset.training.values.sum(axis=1), settings))
    problem = problem_for(dataset, settings, max_fpr)
    while True:  # to the search each is one condition, so it gets less room until they fit
        plain = Selector(problem).select([])
        scored = find_scorecard(problem, [rule.tests for rule in plain.rules], [], plain.false_cost, False)
        if (total := sum(sizes[tests[0].feature] for tests in scored.card.signals)) <= settings.max_conditions:
            break
        if not (room := len(scored.card.signals) * settings.max_conditions // total):
            raise NoRuleFound(f"The best signal has {total} conditions. Raise --max-conditions.")
        problem = replace(problem, limits=replace(problem.limits, max_conditions=room))
    if job.existing:
        scored = replace(scored, card=_with_clean_rules(scored.card, problem))
    rules = [learned_rule(one, dataset, dataset.features) for one in _named(scored, problem)]
    return Learned(dataset, rules, max_fpr, plain.false_cost, scored.cross_validated_fpr), scored.card


def _with_clean_rules(card: Scorecard, problem: Problem) -> Scorecard:
    """A team's rule that hits only attacks stays enough alone, even if others caught the same ones in training.

    That is if the budget allows. A rule with one benign hit would have looked clean without that case, so such cases
    are the leave-one-out estimate of the false hits that trusting clean rules brings.
    """
    training, taken = problem.training, {tests[0].feature for tests in card.signals}
    attacks, benign = (training.values[rows] > 0 for rows in (training.is_attack, ~training.is_attack))
    caught, false = attacks.sum(axis=0), benign.sum(axis=0)
    clean = [at for at in np.argsort(-caught, kind="stable").tolist() if caught[at] and not false[at]]
    unseen = benign[:, (false == 1) & (caught > 0)].any(axis=1)
    alerts = unseen | (card.sums(training.values)[~training.is_attack] >= card.threshold)
    if training.weights[~training.is_attack][alerts].sum() > problem.allowance or 2 * unseen.sum() > len(clean):
        return card
    added = [(Levels(at, (1,)),) for at in clean if at not in taken][: problem.limits.max_conditions - card.size]
    at = sum(points >= card.threshold for points in card.points)  # they are in falling order
    points = (*card.points[:at], *[card.threshold] * len(added), *card.points[at:])
    return Scorecard((*card.signals[:at], *added, *card.signals[at:]), points, card.threshold)


def _score_of(rule: Rule) -> str | None:
    return next((str(rule.document[key]) for key in _SCORE_KEYS if rule.document.get(key) is not None), None)
