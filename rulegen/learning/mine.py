"""Trains the forest, lets the methods propose, and selects."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rulegen.core.errors import NoRuleFound
from rulegen.core.progress import Progress
from rulegen.learning.dataset import Dataset
from rulegen.learning.settings import SEARCH, Settings
from rulegen.mining.candidates import Candidate, Test, as_condition
from rulegen.mining.forest import train_forest
from rulegen.mining.methods import METHODS, MethodInput
from rulegen.mining.selection.preferences import Preferences
from rulegen.mining.selection.problem import Limits, Problem
from rulegen.mining.selection.selector import Selection, Selector, nearest_miss, select_as_proposed
from rulegen.rules.words import in_symbols

BASELINE = "static"


@dataclass(frozen=True)
class Trial:
    """One method's rules alone, for comparison."""

    method: str
    refined: bool
    candidates: int | None
    selection: Selection


@dataclass(frozen=True)
class Mined:
    selection: Selection
    inputs: MethodInput  # holds the forest and its attributions
    threshold: float  # of the forest, within the same budget
    trials: list[Trial]
    smaller_sets: list[list[tuple[Test, ...]]]


def mine(dataset: Dataset, settings: Settings, progress: Progress) -> Mined:
    background = None if dataset.background is None else dataset.values(dataset.background)
    limits = Limits(settings.max_fpr, settings.max_conditions)
    problem = Problem.of(dataset.training, limits, Preferences(dataset.schema, background), settings.seed)
    with ThreadPoolExecutor(1) as beside:
        preparing = beside.submit(Selector, problem) if settings.refine else None
        progress("Training the forest", None)
        inputs = MethodInput(dataset.training, train_forest(dataset.training, settings.seed), settings.seed)
        threshold = beside.submit(inputs.forest.threshold, settings.max_fpr)
        candidates = _propose(inputs, list(dict.fromkeys([*settings.proposers, BASELINE])), progress)
        as_proposed = beside.submit(_as_proposed, problem, candidates)
        progress("Cross-validating", None)
        selector = preparing and preparing.result()
        chosen = [candidate for method in settings.proposers for candidate in candidates[method]]
        selection = selector.select(chosen, progress) if selector else select_as_proposed(problem, chosen)
    trials = as_proposed.result()
    if not selection.rules:
        raise NoRuleFound(_why_none(problem, settings))
    if settings.compare:
        trials += _refined_alone(selector or Selector(problem), candidates, progress)
    return Mined(selection, inputs, threshold.result(), trials, selector.smaller_sets(selection) if selector else [])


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
    if rate > settings.max_fpr:
        way_out = f"Raise --max-fpr to {1.5 * rate:.2g} or more, or raise --max-conditions"
    else:
        way_out = "Cross-validation finds it too uncertain; raise --max-fpr" if settings.refine else "Drop --no-refine"
    return (
        f"No rule meets the false-positive budget of {settings.max_fpr:g}. The nearest, `{rule}`, catches "
        f"{1 - missed / totals[1:].sum():.0%} of the attacks and hits {rate:.2%} of benign training events. {way_out}."
    )
