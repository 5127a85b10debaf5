"""A budget in false alerts a day, as a share of benign rows that the selector can keep."""

import numpy as np
from scipy.special import gammaincinv

from rulegen.core.errors import BadInput
from rulegen.data.cases import BENIGN
from rulegen.learning.dataset import Dataset
from rulegen.learning.settings import Settings
from rulegen.rules.alert_tally import count_alerts, observed_days
from rulegen.rules.alerts import AlertFindings
from rulegen.rules.uncertainty import RISK, BudgetStatus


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
