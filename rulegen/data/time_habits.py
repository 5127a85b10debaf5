"""How each field spells its times, as far as earlier batches have shown it."""

from dataclasses import dataclass, field
from typing import Literal

from rulegen.core.errors import BadInput

Habit = Literal["day first", "month first", "hours as written", "epoch"]


@dataclass
class TimeHabits:
    _examples: dict[tuple[str, Habit], str] = field(default_factory=dict)

    def has(self, name: str, habit: Habit) -> bool:
        return (name, habit) in self._examples

    def add(self, name: str, habit: Habit, example: str = "") -> None:
        self._examples.setdefault((name, habit), example)
        if self.has(name, "day first") and self.has(name, "month first"):
            raise BadInput(
                f"{self._examples[name, 'day first']!r} in {name!r} has the day first, and "
                f"{self._examples[name, 'month first']!r} the month. Mend the times, or read such files apart."
            )

    def merge(self, other: "TimeHabits") -> None:
        for (name, habit), example in other._examples.items():
            self.add(name, habit, example)
