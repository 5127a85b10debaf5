"""Which known behaviour an event's measures fit. The first pattern that fits wins, and often none does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rulegen.explain.explanation import Behaviour
from rulegen.explain.knowledge import knowledge
from rulegen.explain.levels import Range, amount
from rulegen.explain.measures import Measures, measure_specs


class Behaviours:
    def __init__(self, benign: Measures) -> None:
        self._ranges = {name: Range(values) for name, values in benign.items() if values.dtype != object}
        self._specs = measure_specs()

    def name(self, events: Measures) -> list[Behaviour | None]:
        unnamed = np.ones(len(events["duration"]), bool)
        named: list[Behaviour | None] = [None] * len(unnamed)
        for entry in knowledge("behaviours"):
            facts = {key: value for key, value in entry.items() if key != "patterns"}
            for pattern in entry["patterns"]:
                fits = unnamed & np.all([self._holds(events, *test) for test in pattern["when"].items()], axis=0)
                for row in np.flatnonzero(fits).tolist():
                    evidence = tuple(self._evidence(events, pattern["when"], row))
                    named[row] = Behaviour(**facts, says=pattern["says"], evidence=evidence)
                unnamed &= ~fits
        return named

    def _holds(self, events: Measures, key: str, test: Any) -> np.ndarray:
        """A key that ends in `?` also holds where the measure is unknown."""
        name = key.rstrip("?")
        values = events[name]
        if values.dtype == object:
            unknown = values == ""
            holds = np.isin(values, test) if isinstance(test, list) else ~np.isin(values, test["not"])
        else:
            unknown = np.isnan(values)
            holds = (values >= test.get("min", -np.inf)) & (values <= test.get("max", np.inf))
            if test.get("level") == "high":
                holds &= values > self._ranges[name].high
        return np.where(unknown, key != name, holds)

    def _evidence(self, events: Measures, tests: Mapping[str, Any], row: int) -> Iterator[str]:
        for name in (key.rstrip("?") for key in tests):
            spec, value = self._specs[name], events[name][row]
            if not isinstance(value, str):
                value = "" if np.isnan(value) else amount(float(value), spec.get("unit", ""))
            if value not in ("", "other"):
                yield f"{spec['words']}: {value}"
