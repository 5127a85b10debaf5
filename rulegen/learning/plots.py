"""The numbers behind the report's threshold and SHAP plots."""

import numpy as np

from rulegen.mining.candidates import Bound, Test, passes_all
from rulegen.mining.methods import MethodInput
from rulegen.mining.training import TrainingSet
from rulegen.report.document import FieldImpact, ThresholdPlot

BARS_PER_SIDE = 12
FIELDS_SHOWN = 12
POINTS_PER_FIELD = 160


def threshold_plots(tests: tuple[Test, ...], training: TrainingSet) -> list[ThresholdPlot]:
    return [
        _threshold_plot(test, np.flatnonzero(passes_all(set(tests) - {test}, training.values)), training)
        for test in tests
        if isinstance(test, Bound)
    ]


def _threshold_plot(test: Bound, rows: np.ndarray, training: TrainingSet) -> ThresholdPlot:
    rows = rows[~np.isnan(training.values[rows, test.feature])]
    values = training.values[rows, test.feature]
    edges = _edges(values, test.threshold)
    bars = np.clip(np.searchsorted(edges, values) - 1, 0, len(edges) - 2)
    weights, is_attack = training.weights[rows], training.classes[rows] > 0
    attacks, benign = (np.bincount(bars, weights * side, len(edges) - 1).tolist() for side in (is_attack, ~is_attack))
    name = training.features[test.feature].name
    return ThresholdPlot(name, test.above, test.threshold, edges.tolist(), attacks, benign)


def _edges(values: np.ndarray, threshold: float) -> np.ndarray:
    """Evenly spaced on a logarithmic scale that passes through zero, on each side of the threshold."""
    unit = np.abs(values[values != 0]).min(initial=abs(threshold) or 1.0)
    low, middle, high = np.arcsinh(
        np.array([values.min(initial=threshold), threshold, values.max(initial=threshold)]) / unit
    )
    below = np.clip(round(2 * BARS_PER_SIDE * (middle - low) / (high - low or 1)), 1, 2 * BARS_PER_SIDE - 1)
    lower = np.sinh(np.linspace(low, middle, below + 1)[:-1]) * unit
    upper = np.sinh(np.linspace(middle, high, 2 * BARS_PER_SIDE - below + 1)[1:]) * unit
    return np.concatenate([np.minimum(lower, threshold), [threshold], np.maximum(upper, threshold)])


def field_impacts(inputs: MethodInput) -> list[FieldImpact]:
    attributions, training = inputs.attributions, inputs.training
    means = np.abs(attributions.values).mean(axis=0)
    shown = np.unique(np.linspace(0, len(attributions.rows) - 1, POINTS_PER_FIELD).astype(int))
    impacts = []
    for index in np.argsort(-means, kind="stable")[:FIELDS_SHOWN]:
        feature = training.features[index]
        ranks = _ranks(training.values[attributions.rows[shown], index], ordered=feature.kind != "code")
        points = list(zip(attributions.values[shown, index].round(4).tolist(), ranks, strict=True))
        impacts.append(FieldImpact(feature.name, float(means[index]), points))
    return [impact for impact in impacts if impact.mean_impact > 0]


def _ranks(values: np.ndarray, ordered: bool) -> list[float | None]:
    distinct = np.unique(values[~np.isnan(values)])
    ranks = np.searchsorted(distinct, values) / max(len(distinct) - 1, 1)
    return [
        round(rank, 2) if ordered and rank <= 1 and not np.isnan(value) else None
        for rank, value in zip(ranks.tolist(), values, strict=True)
    ]
