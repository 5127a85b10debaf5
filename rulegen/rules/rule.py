"""Rules as the backtest and the compiler take them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rulegen.core.conditions import Condition, fields_of
from rulegen.core.derived import Derived
from rulegen.core.printable import printable


@dataclass(frozen=True)
class Rule:
    id: str
    title: str
    condition: Condition  # with its filters applied
    derived: tuple[Derived, ...] = ()  # the computed fields that the condition tests
    logsource: Mapping[str, str] = field(default_factory=dict)
    schema: str | None = None  # whose fields it names, where its pack says so
    source_names: Mapping[str, str] = field(default_factory=dict)  # its pack's pipeline: plain name -> source's name

    @property
    def fields(self) -> list[str]:
        """What an event must supply: a computed field stands for its two inputs."""
        inputs = {computed.name: (computed.left, computed.right) for computed in self.derived}
        return list(
            dict.fromkeys(name for tested in fields_of(self.condition) for name in inputs.get(tested, [tested]))
        )

    def __str__(self) -> str:
        return f"'{self.title}'" if self.id == self.title else f"'{self.title}' ({self.id})"


@dataclass(frozen=True)
class Refusal:
    rule: str
    reason: str

    def __str__(self) -> str:
        return f"{self.rule}: {self.reason}"


@dataclass(frozen=True)
class RuleSet:
    rules: list[Rule]
    warnings: list[str] = field(default_factory=list)
    skipped: list[Refusal] = field(default_factory=list)


def refusal_message(refusals: Sequence[Refusal], verb: str, others: int) -> str:
    """One message that names every refused rule."""
    count = "1 rule" if len(refusals) == 1 else f"{len(refusals)} rules"
    lines = [f"{count} cannot be {verb}:", *(printable(f"  {refusal}") for refusal in refusals)]
    if others:
        lines.append(f"Pass --skip-unsupported to go on with the other {others}.")
    return "\n".join(lines)
