"""Tells a field that an event lacks from one that such events leave unset, as Zeek does a lone packet's duration."""

from __future__ import annotations

import numpy as np

from rulegen.core.model import Model


class Requirements:
    def __init__(self, model: Model, all_features: bool) -> None:
        briefing, forest, names = model.briefing, model.forest, [feature.name for feature in model.features]
        self._relied_on = np.full(len(names), all_features)
        if not (all_features or briefing.by_window):
            self._relied_on[forest.feature[forest.inside != np.arange(len(forest.inside))]] = True
        # A computed field is unset whenever a divisor is zero, and its inputs are features themselves.
        self._relied_on &= ~np.isin(names, [computed.name for computed in model.derived])
        self._unset_with = {
            names.index(name): [names.index(other) for other in others] for name, others in briefing.optional.items()
        }

    def lacking(self, values: np.ndarray) -> np.ndarray:
        """(rows, features): where the model relies on a value that is missing as it never was in training."""
        unset = np.isnan(values)
        lacking = unset & self._relied_on
        for feature, others in self._unset_with.items():
            lacking[:, feature] &= ~unset[:, others].all(axis=1)
        return lacking
