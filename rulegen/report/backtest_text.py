"""A backtest as a short table for the terminal."""

from collections.abc import Sequence

from rulegen.core.printable import printable
from rulegen.rules.backtest_result import BacktestResult, RuleResult

_TITLE_WIDTH = 60
_LISTED_IN_FULL = 30  # with more rules than this, those without a hit are only counted


def backtest_text(result: BacktestResult) -> str:
    sections = [_rules(result), _classes(result), _totals(result), _gates(result)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _rules(result: BacktestResult) -> list[str]:
    header = ["Rule", "Hits", "Alone", *(["True", "False", "Precision"] if result.counts.names else [])]
    shown = [rule for rule in result.rules if rule.hits or len(result.rules) <= _LISTED_IN_FULL]
    shown.sort(key=lambda rule: -rule.hits)
    lines = _table([header, *(_rule_row(rule, len(header)) for rule in shown)]) if shown else []
    untested = sum(not rule.can_hit for rule in result.rules)
    if silent := len(result.rules) - len(shown):
        lines.append(f"{silent - untested:,} rules had no hits, and {untested:,} lack their fields. --json lists them.")
    return lines


def _rule_row(rule: RuleResult, columns: int) -> list[str]:
    if not rule.can_hit:
        return [rule.rule.title, "untested", *["-"] * (columns - 2)]
    row = [rule.rule.title, _count(rule.hits), _count(rule.hits_alone)]
    if confusion := rule.confusion:
        row += [_count(confusion.tp), _count(confusion.fp), _percent(confusion.precision)]
    return row


def _classes(result: BacktestResult) -> list[str]:
    rows = [
        [one.name, _count(one.cases), _count(one.caught), _percent(one.caught / one.cases)] for one in result.classes
    ]
    return _table([["Class", "Cases", "Hit", "Share"], *rows]) if rows else []


def _totals(result: BacktestResult) -> list[str]:
    counts, overall = result.counts, result.counts.overall
    lines = [f"{counts.hits:,} of {counts.rows:,} events hit ({_percent(result.overall['hit_rate'])})."]
    if overall:
        mcc = "unmeasured" if overall.mcc is None else f"{overall.mcc:.3f}"
        per_million = overall.false_hits_per_million
        lines += [
            f"Caught {_count(overall.tp)}, missed {_count(overall.fn)}, false hits {_count(overall.fp)}"
            + ("." if per_million is None else f" ({per_million:,.0f} per million benign)."),
            f"Precision {_percent(overall.precision)}, recall {_percent(overall.recall)}, MCC {mcc}.",
        ]
    return lines


def _gates(result: BacktestResult) -> list[str]:
    return [f"{'Passed' if one.passed else 'FAILED'} {one.gate}: it is {one.value:.6g}." for one in result.gates]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[_shortened(printable(name)), *figures] for name, *figures in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, figures, widths)]) for name, *figures in rows]


def _shortened(text: str) -> str:
    return text if len(text) <= _TITLE_WIDTH else text[: _TITLE_WIDTH - 3] + "..."


def _count(count: float) -> str:
    return f"{count:,.0f}" if count == int(count) else f"{count:,.1f}"


def _percent(share: float | None) -> str:
    """Never rounded to none or to all."""
    if share is None:
        return "unmeasured"
    return "<0.01%" if 0 < share < 0.0001 else ">99.99%" if 0.9999 < share < 1 else f"{share:.2%}"
