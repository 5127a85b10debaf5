"""When a rule runs, and how long an alert silences its entity."""

from __future__ import annotations

from dataclasses import dataclass

from rulegen.core.errors import BadInput

# A cron step that does not divide the hour runs at uneven intervals, and hours shift with daylight saving.
_MINUTES = [minutes for minutes in range(1, 61) if 60 % minutes == 0]


@dataclass(frozen=True)
class Schedule:
    """In seconds."""

    every: int = 300
    lag: int = 300  # how long events may take to become searchable
    suppress: int = 3600  # 0 for never

    def __post_init__(self) -> None:
        if self.every / 60 not in _MINUTES:
            raise BadInput("--every must be whole minutes that divide an hour, such as 5m, 15m or 1h.")
        if self.lag % 60:
            raise BadInput("--lag must be whole minutes, such as 5m.")

    def period(self, window: int) -> int:
        """A correlation has nothing new to say until its next window closes."""
        return max([self.every, *(minutes * 60 for minutes in _MINUTES if minutes * 60 <= window)])
