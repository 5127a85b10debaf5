"""What a user can ask of `learn`. Light enough for `--help` to import."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from rulegen.core.errors import BadInput

METHOD_NAMES = ("paths", "shap", "anchors", "explainer", "fism", "lism", "static")
SEARCH = "search"  # the selector's own rules; as the only method, it turns the proposers off
MAX_CONDITIONS = 2000

SplitKind = Literal["auto", "time", "random"]


@dataclass(frozen=True)
class Settings:
    label: str
    benign: Sequence[str] = ()
    weight: str | None = None
    use: Sequence[str] = ()
    ignore: Sequence[str] = ()
    target: str | None = None  # a schema's name, or a site profile's path
    derive: bool = False
    methods: Sequence[str] = METHOD_NAMES
    refine: bool = True
    compare: bool = False
    max_fpr: float = 0.001
    max_conditions: int = 50
    split: SplitKind = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.max_fpr <= 1:
            raise BadInput(f"--max-fpr is a share from 0 to 1, not {self.max_fpr:g}. For 0.1%, write 0.001.")
        if not 1 <= self.max_conditions <= MAX_CONDITIONS:
            raise BadInput(f"--max-conditions must be from 1 to {MAX_CONDITIONS:,}, not {self.max_conditions}.")
        if self.seed < 0:
            raise BadInput(f"--seed must be 0 or more, not {self.seed}.")
        for method in self.methods:
            if method not in (*METHOD_NAMES, SEARCH):
                raise BadInput(f"There is no method {method!r}. Choose from {', '.join(METHOD_NAMES)} and {SEARCH}.")
        if not self.refine and not self.proposers:
            raise BadInput(
                "--no-refine keeps the rules that a method proposes, and search proposes none. Name another."
            )

    @property
    def proposers(self) -> list[str]:
        return [method for method in METHOD_NAMES if method in self.methods]

    def as_dict(self) -> dict[str, Any]:
        """As stored in the pack, where a path would mean nothing to the next reader."""
        stored = {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}
        del stored["target"]
        return {**stored, "methods": self.proposers, "for": self.target and Path(self.target).name}
