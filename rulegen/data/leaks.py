"""Fields that agree with the label too well."""

from collections.abc import Sequence

import numpy as np

from rulegen.core.features import Feature, feature_matrix
from rulegen.core.table import Numbers, Table, Texts
from rulegen.data.cases import BENIGN, Cases
from rulegen.data.labels import says_benign
from rulegen.data.levels import MAX_LEVELS
from rulegen.data.subtable import subtable

MIN_BENIGN = 5  # fewer rows are constant by chance
MIN_CLASS = 20
CLASS_SAMPLE, BENIGN_SAMPLE = 400, 4000
CAUGHT, FALSE_HITS = 0.99, 0.001  # what "almost perfectly" means
FEW_VALUES = 5


def label_suspicion(feature: Feature, column: Numbers | Texts, classes: np.ndarray) -> str | None:
    """Why a field that nothing explains may be another label, if it may."""
    values = column.values if isinstance(column, Numbers) else np.where(column.codes < 0, np.nan, column.codes)
    benign, attack = classes == BENIGN, classes > BENIGN
    benigns, attacks = np.count_nonzero(benign), np.count_nonzero(attack)
    if benigns < MIN_BENIGN or not attacks:
        return None

    def agreement(marks: np.ndarray) -> float:
        return min(np.count_nonzero(marks & attack) / attacks, 1 - np.count_nonzero(marks & benign) / benigns)

    if feature.kind == "flag":
        if isinstance(column, Texts):
            values = feature_matrix([feature], Table(len(classes), {feature.name: column}))[:, 0]
        return "it copies the label" if max(agreement(values == 0), agreement(values == 1)) >= 0.995 else None
    if isinstance(column, Texts) and len(column.values) <= 10 * MAX_LEVELS:
        worded = np.array([*map(says_benign, column.values), False])
        if worded.any() and agreement(~worded[column.codes]) >= 0.9:
            return "its values name the benign rows"
    if isinstance(column, Texts) and "-" in column.values:
        values[column.codes == column.values.index("-")] = np.nan
    usual = np.fmin.reduce(values[benign])  # NaN where benign rows have no value
    if (values[benign] > usual).any():
        return None
    on_attacks = values[attack]
    differs = (on_attacks != usual) & ~np.isnan(on_attacks)
    return "it is constant on benign rows and not on attacks" if differs.any() else None


def separation_notes(features: Sequence[Feature], table: Table, cases: Cases) -> list[str]:
    """One note for each class that a range or a few values of one field tell from benign rows."""
    rng = np.random.default_rng(0)
    samples = {}
    for index in np.flatnonzero(np.bincount(cases.classes[cases.classes >= 0]) >= MIN_CLASS).tolist():
        rows = np.flatnonzero(cases.classes == index)
        size = min(len(rows), BENIGN_SAMPLE if index == BENIGN else CLASS_SAMPLE)
        samples[index] = _matrix(features, table, np.sort(rng.choice(rows, size, replace=False)))
    benign = samples.pop(BENIGN, None)
    if benign is None:
        return []
    notes = []
    for index, attack in samples.items():
        names = [feature.name for feature in _separating(features, attack, benign)]
        if names:
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            subject = f"{names[0]} alone" if len(names) == 1 else f"Each of {', '.join(names[:3])}{more} alone"
            notes.append(
                f"{subject} separates {cases.names[index]} from benign rows almost perfectly. "
                "If that comes from how the data was made, leave it out with --ignore."
            )
    return notes


def _matrix(features: Sequence[Feature], table: Table, rows: np.ndarray) -> np.ndarray:
    return feature_matrix(features, subtable(table, (feature.name for feature in features), rows))


def _separating(features: Sequence[Feature], attack: np.ndarray, benign: np.ndarray) -> list[Feature]:
    trim = int(len(attack) * (1 - CAUGHT) / 2)
    low, high = np.sort(attack, axis=0)[[trim, -1 - trim]]  # NaN sorts last, and then no range holds the class
    in_range = ((benign >= low) & (benign <= high)).mean(axis=0)
    found = []
    for position, feature in enumerate(features):
        if feature.kind == "number":
            separates = in_range[position] <= FALSE_HITS and not np.isnan(high[position])
        else:
            separates = _few_values_separate(attack[:, position], benign[:, position], len(feature.levels))
        if separates:
            found.append(feature)
    return found


def _few_values_separate(attack: np.ndarray, benign: np.ndarray, levels: int) -> bool:
    attack_share, benign_share = (
        np.bincount(values[values < levels].astype(int), minlength=levels) / len(values) for values in (attack, benign)
    )
    best = np.argsort(-np.where(benign_share <= FALSE_HITS, attack_share, 0))[:FEW_VALUES]
    best = best[(attack_share[best] > 0) & (benign_share[best] <= FALSE_HITS)]
    return bool(attack_share[best].sum() >= CAUGHT and benign_share[best].sum() <= FALSE_HITS)
