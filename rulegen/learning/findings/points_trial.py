"""Whether points would do clearly better than plain rules. They are tried only where the forest shows room."""

from dataclasses import dataclass

import numpy as np

from rulegen.data.labels.cases import BENIGN, Cases
from rulegen.learning.draft import PackDraft
from rulegen.learning.findings.measure import Measured
from rulegen.learning.findings.results import PointsTrial
from rulegen.learning.learner import Learned, LearnJob
from rulegen.mining.points.search import quick_scorecard
from rulegen.rules.figures.confusion import Confusion
from rulegen.rules.figures.uncertainty import effective_count, lower_bound

FULL = 0.75  # of --max-conditions: points save conditions, so they gain little where those are not scarce
LEAST_GAIN = 0.2  # of the attacks that the rules miss


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The rules' verdicts on the probed test rows."""

    hits: np.ndarray
    cases: Cases
    keys: np.ndarray  # the same for equal rows, which are one piece of evidence

    @classmethod
    def of(cls, measured: Measured) -> "HeldOut":
        probe = measured.dataset.probe
        return cls(measured.any_hit[probe.rows], probe.cases, measured.probe_keys)

    def beaten_by(self, scores: np.ndarray) -> PointsTrial | None:
        """The figures, if these scores miss clearly fewer attacks with no more false hits."""
        ids = np.arange(len(scores)) if self.cases.ids is None else self.cases.ids
        _, first, case = np.unique(ids, return_index=True, return_inverse=True)
        cases, hit, highest = self.cases.take(first), np.bincount(case, self.hits) > 0, np.full(len(first), -np.inf)
        np.maximum.at(highest, case, scores)
        weights = np.ones(len(first)) if cases.weights is None else cases.weights
        benign = np.flatnonzero(cases.classes == BENIGN)
        benign = benign[np.argsort(-highest[benign])]
        too_many = benign[np.cumsum(weights[benign]) > weights[benign] @ hit[benign] + 1e-6]
        if not len(too_many):
            return None
        alerts = highest > highest[too_many[0]]
        plain, other = Confusion.of(hit, cases), Confusion.of(alerts, cases)
        if not plain.fn or plain.fn - other.fn < LEAST_GAIN * plain.fn:
            return None
        # McNemar's exact test, on the attacks that only one of the two catches.
        groups = np.unique(self.keys[first], return_inverse=True)[1]
        gains = np.bincount(groups, (alerts.astype(int) - hit) * weights * (cases.classes > BENIGN))
        sizes = np.abs(gains)
        is_clear = lower_bound(gains.clip(0).sum() / sizes.sum(), effective_count(sizes)) > 0.5
        return PointsTrial(plain, other) if is_clear else None


def may_gain_from_points(found: Learned, draft: PackDraft, job: LearnJob) -> bool:
    """Whether a nearly full pack was mined from single events, and `--points` would do the same job."""
    settings = job.settings
    if settings.points or settings.window or job.existing or found.behaviours or found.dataset.focus.tests:
        return False
    is_full = sum(one.conditions for one in draft.members) >= FULL * settings.max_conditions
    # The learners that annotate are those for recordings, unlabelled traffic and detectors, not for labelled events.
    return is_full and found.mining is not None and found.annotate is None


def try_points(found: Learned, held_out: HeldOut, forest_scores: np.ndarray, job: LearnJob) -> PointsTrial | None:
    """None unless first the forest and then the points clearly beat the rules."""
    mined = found.mining
    if mined is None or mined.problem is None or not held_out.beaten_by(forest_scores):
        return None
    job.progress("Trying points", None)
    plain, proposed = ([each.tests for each in own] for own in (mined.selection.rules, mined.candidates))
    card = quick_scorecard(mined.problem, plain, proposed, mined.selection.false_cost)
    return held_out.beaten_by(card.sums(found.dataset.probe.values))
