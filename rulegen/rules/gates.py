"""Limits on a backtest's figures, for CI."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rulegen.core.errors import BadInput
from rulegen.core.text_tests import as_number
from rulegen.rules.confusion import CELLS, METRICS

_WITHOUT_LABELS = ("rows", "hits", "hit_rate", "alerts_per_day")
_SHARES = {"hit_rate", *METRICS} - {"false_hits_per_million"}


@dataclass(frozen=True)
class Gate:
    figure: str  # a key of the backtest's `figures`
    fails: Literal["over", "under"]
    limit: float

    @classmethod
    def parse(cls, fails: Literal["over", "under"], text: str) -> "Gate":
        """From `fpr=0.001` or `hit-rate=1%`."""
        name, _, written = (part.strip() for part in text.partition("="))
        figure, figures = name.lower().replace("-", "_"), (*_WITHOUT_LABELS, *CELLS, *METRICS)
        if figure not in figures:
            choices = ", ".join(figures).replace("_", "-")
            raise BadInput(f"--fail-{fails} {text}: write FIGURE=LIMIT, where FIGURE is one of {choices}.")
        percent = written.endswith("%") and figure in _SHARES
        limit = as_number(written[:-1] + "e-2" if percent else written)
        if math.isnan(limit) or (figure in _SHARES and limit > 1) or (figure != "mcc" and limit < 0):
            wanted = "a share from 0 to 1, or a percentage such as 90%" if figure in _SHARES else "a count"
            raise BadInput(f"--fail-{fails} {text}: the limit must be {wanted}.")
        return cls(figure, fails, limit)

    @property
    def needs_labels(self) -> bool:
        return self.figure not in _WITHOUT_LABELS

    def check(self, overall: Mapping[str, float | None]) -> "GateResult":
        value = overall[self.figure]
        if value is None and self.figure == "alerts_per_day":
            raise BadInput(
                f"{self} cannot be measured: it takes an hour or more of benign events with times. "
                "Add data, give --time-format if the times are ambiguous, or gate on another figure."
            )
        if value is None:
            raise BadInput(
                f"{self} cannot be measured: {self.figure} is undefined with tp={overall['tp']}, fp={overall['fp']}, "
                f"fn={overall['fn']} and tn={overall['tn']}. Check the labels, or gate on another figure."
            )
        return GateResult(self, value, value <= self.limit if self.fails == "over" else value >= self.limit)

    def __str__(self) -> str:
        return f"--fail-{self.fails} {self.figure.replace('_', '-')}={self.limit:g}"


@dataclass(frozen=True)
class GateResult:
    gate: Gate
    value: float
    passed: bool
