"""How long-running library calls tell their caller where they are."""

from __future__ import annotations

from typing import Callable, Optional

# Called with a stage's name and the share of it that is done, or None where the total is unknown.
Progress = Callable[[str, Optional[float]], None]


def silent(stage: str, done: float | None) -> None:
    """The progress callback for callers that show none."""
