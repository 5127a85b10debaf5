"""Trains the forest, lets the methods propose, and selects."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincinv

from rulegen.core.errors import BadInput, NoRuleFound
from rulegen.core.progress import Progress
from rulegen.data.labels.cases import BENIGN
from rulegen.learning.accidents import has_behaviour
from rulegen.learning.dataset.dataset import Dataset
from rulegen.learning.settings import SEARCH, Settings
from rulegen.mining.candidates import Candidate, Test, as_condition, passes_all, size
from rulegen.mining.forest import train_forest
from rulegen.mining.methods import METHODS, MethodInput
from rulegen.mining.selection.problem import Limits, Preferences, Problem
from rulegen.mining.selection.selector import Selection, Selector, nearest_miss, select_as_proposed
from rulegen.mining.selection.token_lists import with_token_lists
from rulegen.mining.variations import Attacker, with_variations
from rulegen.rules.figures.alerts import AlertFindings
from rulegen.rules.figures.tally import count_alerts, observed_days
from rulegen.rules.figures.uncertainty import RISK, BudgetStatus
from rulegen.rules.sigma.words import in_symbols

BASELINE = "static"
# A window or an incident is more evidence than a row, so with few of them each may pay for several conditions.
FEW_CASES, MOST_WORTH = 40, 8


@dataclass(frozen=True)
class Trial:
    """One method's rules alone, for comparison."""

    method: str
    refined: bool
    candidates: int | None
    selection: Selection


@dataclass(frozen=True)
class MiningResult:
    selection: Selection
    inputs: MethodInput  # holds the forest and its attributions
    threshold: float  # of the forest, within the same budget
    trials: list[Trial]
    smaller_sets: list[list[tuple[Test, ...]]]
    max_fpr: float  # the tighter of the two budgets
    problem: Problem | None = None  # these two are what the selector was given
    candidates: tuple[Candidate, ...] = ()


def mine(dataset: Dataset, settings: Settings, progress: Progress) -> MiningResult:
    with ThreadPoolExecutor(1) as beside:
        progress("Training the forest", None)
        training = beside.submit(train_forest, dataset.training, settings.seed)
        max_fpr = settings.max_fpr
        if settings.max_alerts_per_day is not None:
            max_fpr = min(max_fpr, share_for_alerts(dataset, training.result().out_of_bag(), settings))
        problem = problem_for(dataset, settings, max_fpr)
        varied = _varied(problem, dataset) if settings.refine else problem
        forest, cores_free = training.result(), threading.Event()
        varied = varied.guided_by(forest.importances)
        preparing = beside.submit(Selector, varied, cores_free) if settings.refine else None
        inputs = MethodInput(dataset.training, forest, settings.seed, dataset.transactions)
        threshold = beside.submit(forest.threshold, max_fpr)
        candidates = _propose(inputs, list(dict.fromkeys([*settings.proposers, BASELINE])), progress)
        as_proposed = beside.submit(_as_proposed, problem, candidates)
        cores_free.set()
        progress("Cross-validating", None)
        selector = preparing and preparing.result()
        chosen = [candidate for method in settings.proposers for candidate in candidates[method]]
        selection = selector.select(chosen, progress) if selector else select_as_proposed(problem, chosen)
    trials = as_proposed.result()
    unmerged, selection = selection, _within_size(selection, dataset, varied, chosen, settings.refine)
    selection = replace(selection, rules=[rule for rule in selection.rules if _catches_any(rule.tests, dataset)])
    if not selection.rules and not settings.points:  # points may succeed where no rule does alone
        raise NoRuleFound(_why_none(problem, settings))
    if settings.compare:
        trials += _refined_alone(selector or Selector(problem), candidates, progress)
    smaller_sets = selector.smaller_sets(unmerged) if selector and not settings.points else []
    return MiningResult(selection, inputs, threshold.result(), trials, smaller_sets, max_fpr, varied, tuple(chosen))


def forest_only(dataset: Dataset, settings: Settings) -> MiningResult:
    """For the pack's model, where a learner made its rules without a forest."""
    forest = train_forest(dataset.training, settings.seed)
    inputs = MethodInput(dataset.training, forest, settings.seed)
    return MiningResult(Selection([], {}), inputs, forest.threshold(settings.max_fpr), [], [], settings.max_fpr)


def problem_for(dataset: Dataset, settings: Settings, max_fpr: float) -> Problem:
    training, has_incidents = dataset.training, dataset.train.cases.ids is not None
    attacks = len(np.unique(training.cases[training.is_attack]))
    worth = float(np.clip(FEW_CASES / attacks, 1, MOST_WORTH)) if has_incidents or settings.window else 1.0
    if settings.max_conditions <= dataset.focus.size:
        raise BadInput(
            f"--focus stays in each rule and leaves no room. Raise --max-conditions above {dataset.focus.size}."
        )
    limits = Limits(max_fpr, settings.max_conditions, dataset.max_tests, worth)
    background = None if dataset.background is None else dataset.view.values(dataset.background)
    return Problem.of(training, limits, Preferences(dataset.schema, background, broad=has_incidents), settings.seed)


def _varied(problem: Problem, dataset: Dataset) -> Problem:
    """With the attacks done again in other ways, where the rows are events of a log."""
    if not has_behaviour(dataset.train.events):
        return problem
    attacker = Attacker(dataset.features, dataset.schema, dataset.derived)
    training = with_variations(problem.training, attacker, problem.seed)
    return problem if training is problem.training else problem.varied(training)


def _catches_any(tests: tuple[Test, ...], dataset: Dataset) -> bool:
    """A rule for made-up variations alone has no evidence."""
    return bool((passes_all(tests, dataset.training.values) & dataset.training.is_attack).any())


def _within_size(
    selection: Selection, dataset: Dataset, problem: Problem, candidates: list[Candidate], refine: bool
) -> Selection:
    """With lists of tokens. The selector does not see the focus, so it gets less room until the rules fit with it."""
    limit = problem.limits.max_conditions
    while True:
        rules = with_token_lists(selection.rules, dataset.features) if refine else selection.rules
        total = sum(dataset.size(rule.tests) for rule in rules)
        room = sum(size(rule.tests) for rule in selection.rules) * limit // max(total, 1)
        if total <= limit or room < 1:
            return replace(selection, rules=rules if total <= limit else [])
        problem = replace(problem, limits=replace(problem.limits, max_conditions=room))
        selection = Selector(problem).select(candidates) if refine else select_as_proposed(problem, candidates)


def _propose(inputs: MethodInput, methods: list[str], progress: Progress) -> dict[str, list[Candidate]]:
    candidates = {}
    for done, method in enumerate(methods):
        progress("Proposing rules", done / len(methods))
        candidates[method] = METHODS[method](inputs)
    return candidates


def _as_proposed(problem: Problem, candidates: dict[str, list[Candidate]]) -> list[Trial]:
    return [Trial(name, False, len(own), select_as_proposed(problem, own)) for name, own in candidates.items()]


def _refined_alone(selector: Selector, candidates: dict[str, list[Candidate]], progress: Progress) -> list[Trial]:
    trials = []
    for done, (method, own) in enumerate({**candidates, SEARCH: []}.items()):
        progress("Refining each method alone", done / (len(candidates) + 1))
        trials.append(Trial(method, True, None if method == SEARCH else len(own), selector.select(own)))
    return trials


def _why_none(problem: Problem, settings: Settings) -> str:
    tests = nearest_miss(problem)
    if tests is None:
        return (
            "No rule does better than never alerting: on the fields learned from, the attacks are too few or look "
            "like benign events. Add attack examples or fields (--derive, --use), or check the labels."
        )
    missed, false = problem.tally.errors(problem.tally.cases(tests))
    totals = problem.tally.class_totals
    rate = false / totals[0]
    rule = in_symbols(as_condition(tests, problem.training.features))
    if rate > problem.limits.max_fpr and problem.limits.max_fpr < settings.max_fpr:
        way_out = "Raise --max-alerts-per-day, which sets that budget"
    elif rate > settings.max_fpr:
        way_out = f"Raise --max-fpr to {1.5 * rate:.2g} or more, or raise --max-conditions"
    else:
        way_out = "Cross-validation finds it too uncertain; raise --max-fpr" if settings.refine else "Drop --no-refine"
    return (
        f"No rule meets the false-positive budget of {problem.limits.max_fpr:.2g}. The nearest, `{rule}`, catches "
        f"{1 - missed / totals[1:].sum():.0%} of the attacks and hits {rate:.2%} of benign training events. {way_out}."
    )


# A budget in false alerts a day, as a share of benign rows that the selector can keep.


def share_for_alerts(dataset: Dataset, scores: np.ndarray, settings: Settings) -> float:
    """The rules' false hits will bunch into alerts much as the benign rows that the forest suspects most do."""
    assert settings.max_alerts_per_day is not None
    train = dataset.train
    times = train.events.times
    days = 0.0 if times is None else observed_days(times[train.event_cases.classes == BENIGN])
    if train.times is None or days < 1 / 24:
        raise BadInput(
            "--max-alerts-per-day needs an hour or more of benign events with times. Use --max-fpr for this data."
        )
    benign = np.flatnonzero(train.cases.classes == BENIGN)
    allowed = settings.max_alerts_per_day * days
    allowed = max(allowed - allowed**0.5, allowed / 2)  # other days differ by about the root of the count
    if train.cases.weights is not None:  # a sample has lost the bunches, so each hit is taken for an alert
        return float(allowed / train.cases.weights[benign].sum())
    suspects = benign[np.argsort(-scores[benign], kind="stable")]
    low, high = 0, len(suspects)
    while low < high:
        middle = (low + high + 1) // 2
        rows = suspects[:middle]
        entities = train.entities and train.entities.take(rows)
        alerts = count_alerts(np.ones(middle, dtype=bool), train.times[rows], entities, settings.suppress_seconds)
        low, high = (middle, high) if alerts <= allowed else (low, middle - 1)
    # Other hits may bunch less, so only part of the saving is counted on.
    return float(np.sqrt(max(low, allowed) * allowed) / len(benign))


def alert_status(alerts: AlertFindings | None, budget: float) -> BudgetStatus:
    if alerts is None or alerts.per_day is None:
        return "unverified"
    if alerts.per_day.upper_bound <= budget:
        return "verified"
    fewest = gammaincinv(alerts.false, RISK) / alerts.days if alerts.false else 0.0
    return "exceeded" if fewest > budget else "unverified"
