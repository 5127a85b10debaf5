"""A backtest as a short table for the terminal."""

from rulegen.report.figures import count, percent, score, table
from rulegen.rules.backtest_result import BacktestResult, RuleResult

_LISTED_IN_FULL = 30  # with more rules than this, those without a hit are only counted


def backtest_text(result: BacktestResult) -> str:
    sections = [_rules(result), _classes(result), _totals(result), _gates(result)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _rules(result: BacktestResult) -> list[str]:
    header = ["Rule", "Hits", "Alone", *(["True", "False", "Precision"] if result.counts.names else [])]
    shown = [rule for rule in result.rules if rule.hits or len(result.rules) <= _LISTED_IN_FULL]
    shown.sort(key=lambda rule: -rule.hits)
    lines = table([header, *(_rule_row(rule, len(header)) for rule in shown)]) if shown else []
    untested = sum(not rule.can_hit for rule in result.rules)
    if silent := len(result.rules) - len(shown):
        lines.append(f"{silent - untested:,} rules had no hits, and {untested:,} lack their fields. --json lists them.")
    return lines


def _rule_row(rule: RuleResult, columns: int) -> list[str]:
    if not rule.can_hit:
        return [rule.rule.title, "untested", *["-"] * (columns - 2)]
    row = [rule.rule.title, count(rule.hits), count(rule.hits_alone)]
    if confusion := rule.confusion:
        row += [count(confusion.tp), count(confusion.fp), percent(confusion.precision)]
    return row


def _classes(result: BacktestResult) -> list[str]:
    rows = [[one.name, count(one.cases), count(one.caught), percent(one.caught / one.cases)] for one in result.classes]
    return table([["Class", "Cases", "Hit", "Share"], *rows]) if rows else []


def _totals(result: BacktestResult) -> list[str]:
    counts, overall = result.counts, result.counts.overall
    if not any(rule.can_hit for rule in result.rules):
        return [f"No rule could be tested on these {counts.rows:,} events."]
    lines = [f"{counts.hits:,} of {counts.rows:,} events hit ({percent(result.overall['hit_rate'])})."]
    if overall:
        per_million = overall.false_hits_per_million
        lines += [
            f"Caught {count(overall.tp)}, missed {count(overall.fn)}, false hits {count(overall.fp)}"
            + ("." if per_million is None else f" ({per_million:,.0f} per million benign)."),
            f"Precision {percent(overall.precision)}, recall {percent(overall.recall)}, MCC {score(overall.mcc)}.",
        ]
    return lines


def _gates(result: BacktestResult) -> list[str]:
    return [f"{'Passed' if one.passed else 'FAILED'} {one.gate}: it is {one.value:.6g}." for one in result.gates]
