"""A plan, or what came of it, for the terminal."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from addon.deploy.plan import WRITES, DeployResult, Step
from rulegen.core.printable import printable


def render(result: DeployResult) -> str:
    heading = f"Pack {result.pack} {'to' if result.applied else 'against'} {result.target}"
    steps = [line for step in result.rules for line in _step_lines(step)]
    lines = [heading, "", *(f"  {'upload':<10}{name}" for name in result.uploads), *steps, "", _summary(result)]
    return "\n".join(map(printable, lines))


def _step_lines(step: Step) -> Iterator[str]:
    state = "" if step.enabled is None or _undone(step) else " (enabled)" if step.enabled else " (disabled)"
    verdict = f": {step.outcome}" if _undone(step) else ""
    yield f"  {step.action:<10}{step.title}{state}{verdict}"
    if step.reason:
        yield f"{'':12}{step.reason}"
    for difference in step.diff:
        yield f"{'':12}{difference.setting}"
        yield f"{'':14}- {_shown(difference.old)}"
        yield f"{'':14}+ {_shown(difference.new)}"


def _summary(result: DeployResult) -> str:
    counts = Counter(step.outcome if _undone(step) else step.action for step in result.rules)
    summary = ", ".join(f"{number} {word}" for word, number in counts.items())
    if result.failed:
        return f"{summary}. Mend the cause and run the same command again: it goes on from here."
    if not result.applied and (result.uploads or any(step.action in WRITES for step in result.rules)):
        return f"{summary}. Nothing was changed: add --apply to do this."
    return f"{summary}."


def _undone(step: Step) -> bool:
    return step.outcome in ("failed", "not tried")


def _shown(value: Any) -> str:
    return "(not set)" if value in (None, "") else value if isinstance(value, str) else json.dumps(value)
