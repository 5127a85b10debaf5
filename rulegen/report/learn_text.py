"""What `learn` found, in about one screen, or as Markdown where it changed a pack."""

import os
import re
import shlex
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from rulegen.core.printable import printable
from rulegen.core.wording import count, counted, first_few, listed, percent, rate, score, shortened, with_rest
from rulegen.learning.findings.results import (
    BudgetFindings,
    Changes,
    ClassFindings,
    ExistingFindings,
    LearnReport,
    PointsTrial,
    RuleChange,
    RuleFindings,
    RuleState,
    Shortlist,
    SiteFindings,
)
from rulegen.report import leads_text
from rulegen.report.text import alert_lines, table
from rulegen.rules.figures.confusion import Confusion
from rulegen.rules.match.scope import kind_name
from rulegen.rules.pack.revise import HAND_WRITTEN

_WIDTH = 110
_NAME_WIDTH = 28
_NAMES_SHOWN = 10
_LEADS_SHOWN = 8


def summary(report: LearnReport, pack: str | None, target: str | None = None) -> str:
    """`target` is --for as typed, since the report keeps only a profile's file name."""
    if report.shortlist:
        rules = (_steps if report.shortlist.has_steps else _shortlist)(report.shortlist, report.rules)
    else:
        rules = _signals(report) if report.points else _rules(report)
    sections = [_heading(report), rules, _verdict(report), _existing(report), _weak_classes(report), _remarks(report)]
    if report.site:
        sections = [*_site(report, report.site), _remarks(report)]
    if pack is not None:
        sections.append(_next_steps(report, pack, target or report.settings.get("for")))
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def _site(report: LearnReport, site: SiteFindings) -> list[list[str]]:
    verdicts = [*leads_text.verdicts(report, site), *site.unwatched]
    if daily := alert_budget(report.budget):
        verdicts.append(f"{daily}.")
    if report.changes:
        actions = Counter(rule.action for rule in report.changes.rules)
        verdicts.append(f"Rules in the pack: {', '.join(f'{number} {action}' for action, number in actions.items())}.")
    return [
        _wrapped(f"{leads_text.heading(report, site)} {report.data.split}", ""),
        [part for line in leads_text.lead_lines(site) for part in _wrapped(line, "   ")],
        leads_text.rule_lines(report, site),
        [part for line in verdicts for part in _wrapped(line)],
    ]


def _heading(report: LearnReport) -> list[str]:
    data = report.data
    kind = f"{'synthetic ' if data.synthetic else ''}{data.schema + ' ' if data.schema else ''}{data.unit}"
    tested = f", and tested on {count(data.test_rows)} others" if data.test_rows else ""
    return _wrapped(f"Learned {pack_size(report)} from {counted(data.training_rows, kind)}{tested}. {data.split}", "")


def _rules(report: LearnReport) -> list[str]:
    rows = [[shortened(rule.attack, _NAME_WIDTH), count(rule.test.tp), count(rule.test.fp)] for rule in report.rules]
    rows.insert(0, ["Class", "Caught", "False"])
    if report.existing:
        for row, added in zip(rows, ["Adds", *map(count, report.existing.added_by_rule)], strict=True):
            row.insert(2, added)
    texts = [rule.symbols for rule in report.rules]
    if any(rule.share_of_events < 1 for rule in report.rules):
        texts = [f"{kind_name(rule.logsource)}: {rule.symbols}" for rule in report.rules]
    head, *starts = table(rows)
    lines = [f"{head}  Rule"]
    for start, text, rule in zip(starts, texts, report.rules, strict=True):
        others = [shortened(name, _NAME_WIDTH) for name in rule.also_catches]
        marks = ([f"Also catches {listed(others, 'and')}."] if others else []) + _marks([rule])
        lines += [f"{start}  {text}", *(f"{'':{len(start)}}    {mark}" for mark in marks)]
    return lines


def _signals(report: LearnReport) -> list[str]:
    rows = [[f"{one.points:+}", one.score_now or "", count(one.test.tp), count(one.test.fp)] for one in report.rules]
    rows.insert(0, ["Points", "Now", "Attacks", "Benign"])
    if not any(rule.score_now for rule in report.rules):
        rows = [[row[0], *row[2:]] for row in rows]
    is_mixed = len({kind_name(rule.logsource) for rule in report.rules}) > 1
    head, *starts = table(rows)
    groups: dict[str, list[tuple[str, str]]] = {}
    for start, rule in zip(starts, report.rules, strict=True):
        text = f"{kind_name(rule.logsource)}: " * is_mixed + rule.symbols
        groups.setdefault(_sign_of(rule), []).append((start, text))
    lines, has_headings = [f"{head}  Signal"], len(groups) > 1
    for name, own in groups.items():
        lines += [f"{'':{len(head)}}  {name}:"] * has_headings
        lines += [f"{start}  {'  ' * has_headings}{text}" for start, text in own]
    return [*lines, "", *(line for sentence in points_sentences(report) for line in _wrapped(sentence))]


def _sign_of(rule: RuleFindings) -> str:
    if rule.method == HAND_WRITTEN:
        return "Your own"
    names = [shortened(name, _NAME_WIDTH) for name in (rule.attack, *rule.also_catches)]
    return "Sign of innocence" if (rule.points or 0) < 0 else first_few(names, 3)


def _marks(rules: Iterable[RuleFindings]) -> list[str]:
    return [f"{rule.nature.capitalize()}. Slips past with {rule.evasion}." for rule in rules if rule.nature]


def _shortlist(shortlist: Shortlist, rules: Sequence[RuleFindings]) -> list[str]:
    leads = shortlist.leads[: max(_LEADS_SHOWN, sum(lead.in_pack for lead in shortlist.leads))]
    rows = [
        [
            "rule" if lead.in_pack else "lead",
            f"{len(lead.captures)} of {len(shortlist.captures)}",
            count(lead.hits),
            count(lead.baseline_hits),
        ]
        for lead in leads
    ]
    head, *starts = table([["", "Captures", "Hits", "In baseline"], *rows])
    lines = [f"{head}  Shortlist, counted on all files"]
    for start, lead in zip(starts, leads, strict=True):
        sample = ", ".join(
            f"{name}={_end_of(str(value))}" for name, value in lead.samples[0].items() if value is not None
        )
        lines.append(f"{start}  {lead.symbols}")
        more = [f"e.g. {sample}", *_marks(rule for rule in rules if rule.symbols == lead.symbols), *lead.cautions]
        lines += [f"{'':{len(start)}}    {shortened(text, _WIDTH)}" for text in more]
    return lines


def _steps(shortlist: Shortlist, rules: Sequence[RuleFindings]) -> list[str]:
    shown = [(at, lead) for at, lead in enumerate(shortlist.leads, 1) if lead.in_pack or at <= _LEADS_SHOWN]
    rows = [
        [
            str(number),
            "written" if lead.in_pack else "existing" if lead.caught_by else "",
            f"{len(lead.captures)} of {len(shortlist.captures)}",
            count(lead.baseline_hits),
        ]
        for number, lead in shown
    ]
    head, *starts = table([["Step", "Rule", "Captures", "In baseline"], *rows])
    lines = [f"{head}  What was done, the likeliest first"]
    for start, (_, lead) in zip(starts, shown, strict=True):
        seen = ", ".join(f"{name}={_end_of(str(value))}" for name, value in list(lead.samples[0].items())[:2])
        more = [lead.samples[0].get("CommandLine") or seen, *lead.cautions * lead.in_pack]
        more += _marks(rule for rule in rules if rule.symbols == lead.symbols)[:1]
        more += [f"Caught by {first_few(lead.caught_by, 2)}"] if lead.caught_by else []
        lines.append(f"{start}  {lead.title}")
        lines += [f"{'':{len(start)}}    {shortened(str(text), _WIDTH - 30)}" for text in more if text]
    return lines + ["For another step's rule, run this again with --step N."] * any(not one.in_pack for _, one in shown)


def _end_of(value: str) -> str:
    """Of a path, its last two parts."""
    is_path = value.count("\\") > 2 and not any(mark in value for mark in '|"/') and " -" not in value
    return "...\\" + "\\".join(value.split("\\")[-2:]) if is_path else shortened(value, 60)


def _verdict(report: LearnReport) -> list[str]:
    overall, per_million = report.overall, report.overall.false_hits_per_million
    counts = [
        f"Caught {count(overall.tp)}, missed {count(overall.fn)}, false hits {count(overall.fp)}"
        + ("." if per_million is None else f" ({per_million:,.0f} per million benign)."),
        f"Precision {percent(overall.precision)}, recall {percent(overall.recall)}, MCC {score(overall.mcc)}.",
    ]
    return [
        *(counts if overall.tp + overall.fn or not report.shortlist else []),
        *_wrapped(f"{budget_heading(report.budget)}. {budget_reason(report)}"),
        *(_wrapped(" ".join(alert_lines(report.alerts))) if report.alerts else []),
        *([f"{daily}."] if (daily := alert_budget(report.budget)) else []),
        *(_wrapped(points_advice(report.points_trial)) if report.points_trial else []),
    ]


def _existing(report: LearnReport) -> list[str]:
    if report.existing is None:
        return []
    rows = [
        [one.name, percent(one.before / one.cases), percent(one.after / one.cases), count(one.after - one.before)]
        for one in report.existing.classes
    ]
    header = ["Class", "Existing rules", "With the pack", "Added"]
    return [*_wrapped(existing_gain(report.existing)), *(table([header, *rows]) if rows else [])]


def _weak_classes(report: LearnReport) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for found in report.classes:
        if found.why_low:
            by_reason.setdefault(found.why_low, []).append(_with_recall(found))
    lines = [f"  {first_few(names, 6)}: {reason.removesuffix('.')}." for reason, names in by_reason.items()]
    return ["Under 50% recall:", *(part for line in lines for part in _wrapped(line, "    "))] if lines else []


def _with_recall(found: ClassFindings) -> str:
    tested = (
        "no test case" if found.recall is None else f"{found.recall * found.test_cases:,.0f} of {found.test_cases:,}"
    )
    return f"{shortened(found.name, 2 * _NAME_WIDTH)} ({tested})"


def _remarks(report: LearnReport) -> list[str]:
    lines = []
    if names := [shortened(name, _NAME_WIDTH) for name in report.data.left_out]:
        lines.append(f"Not learned on: {first_few(names, _NAMES_SHOWN)}.")
    remarks = [
        *(f"Note: {note}" for note in without_repeats(report.data.notes)),
        *(f"Warning: {text}" for text in report.warnings),
    ]
    return lines + [line for remark in remarks for line in _wrapped(remark)]


def _next_steps(report: LearnReport, pack: str, target: str | None) -> list[str]:
    folder = shlex.quote(os.path.join(os.curdir, pack) if pack.startswith("-") else pack)
    compiling = ("esql" if target == "ecs" else "spl") + (f" --schema {shlex.quote(target)}" if target else "")
    cautioned = 0 if report.shortlist or report.site else sum(bool(rule.cautions) for rule in report.rules)
    cautions = f" (it has cautions on {counted(cautioned, 'rule')})" if cautioned else ""
    return [
        f"Review    {os.path.join(pack, 'report.html')}{cautions}",
        f"Try       rulegen backtest {folder} YOUR_LOGS",
        f"Compile   rulegen compile {folder} --target {compiling}",
    ]


def _wrapped(text: str, indent: str = "  ") -> list[str]:
    width = min(_WIDTH, shutil.get_terminal_size((_WIDTH, 0)).columns)
    return textwrap.wrap(
        printable(text), width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


# What learning into a pack changed, as Markdown for the pull request.


_CLASS_SHIFT = 0.005  # of its cases, for a class to be listed


def changes_markdown(report: LearnReport, changes: Changes) -> str:
    changed = [one for action in ("added", "revised", "retired") for one in changes.rules if one.action == action]
    columns = ("Signal", "Attacks", "Benign") if report.points else ("Rule", "Caught", "False hits")
    sections = [
        [f"## {headline(changes)}"],
        [_text(_source(report, changes))],
        _totals(report, changes),
        [_text(f"{budget_heading(report.budget)}. {budget_reason(report)}")],
        [f"{daily}."] if (daily := alert_budget(report.budget)) else [],
        [_text(existing_gain(report.existing))] if report.existing else [],
        _classes(changes),
        *(_rule(one, changes, columns) for one in changed),
        _kept([one for one in changes.rules if one.action == "kept"], columns),
        _listed_remarks(report, changes),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def headline(changes: Changes) -> str:
    counts = Counter(one.action for one in changes.rules)
    if set(counts) == {"kept"}:
        return f"No rule changed: {counts['kept']:,} kept"
    parts = [f"{counts[action]:,} {action}" for action in ("added", "revised", "retired", "kept") if counts[action]]
    return f"Rules: {', '.join(parts)}"


def _source(report: LearnReport, changes: Changes) -> str:
    data = report.data
    if changes.is_repeat:
        return "The pack was learned from this very data with these settings, so no file was changed."
    sources = listed(with_rest(data.sources, 3), "and")
    return f"Learned again from {sources}, and measured on {counted(data.test_rows, f'test {data.unit}')}. {data.split}"


def _totals(report: LearnReport, changes: Changes) -> list[str]:
    def column(test: Confusion) -> list[str]:
        return [count(test.tp), count(test.fn), count(test.fp), percent(test.recall), rate(test.fpr)]

    before = [count(sum(one.before is not None for one in changes.rules)), count(changes.conditions_before)]
    after = [count(len(report.rules)), count(sum(rule.conditions for rule in report.rules))]
    parts = "Signals" if report.points else "Rules"
    names = [parts, "Conditions", "Caught", "Missed", "False hits", "Recall", "False-positive rate"]
    columns = [before + column(changes.before), after + column(report.overall), ["", "", *column(changes.afresh)]]
    return _table(["", "Before", "After", "If learned from scratch"], list(zip(names, *columns, strict=True)))


def _classes(changes: Changes) -> list[str]:
    rows = [
        [_text(one.name), count(one.cases), percent(one.before / one.cases), percent(one.after / one.cases)]
        for one in changes.classes
        if abs(one.after - one.before) > _CLASS_SHIFT * one.cases
    ]
    return _table(["Class", "Test cases", "Recall before", "Recall after"], rows) if rows else []


def _rule(change: RuleChange, changes: Changes, columns: Sequence[str]) -> list[str]:
    def line(when: str, state: RuleState) -> str:
        hits = f"{columns[1]} {count(state.test.tp)}, {columns[2]} {count(state.test.fp)}"
        return f"- {when}: {_code(state.symbols)} ({hits.lower()})"

    state = change.after or change.before
    assert state is not None
    replaced = [_code(one.file) for one in changes.rules if one.id in change.replaces]
    successors = [_code(one.file) for one in changes.rules if change.id in one.replaces]
    return [
        f"### {change.action.capitalize()}: {_text(state.title)}",
        "",
        f"- {_code(change.file)}, id {_code(change.id)}",
        *([line("Before", change.before)] if change.before else []),
        *([line("After" if change.before else "Logic", change.after)] if change.after else []),
        *([f"- {_text(change.reason)}"] if change.reason else []),
        *([f"- Replaces {listed(replaced, 'and')}"] if replaced else []),
        *([f"- Replaced by {listed(successors, 'and')}"] if successors else []),
    ]


def _kept(kept: Sequence[RuleChange], columns: Sequence[str]) -> list[str]:
    rows = [
        [
            _text(one.after.title + ("" if one.author == "learned" else f" ({one.author})")),
            count(one.after.test.tp),
            count(one.after.test.fp),
        ]
        for one in kept
        if one.after
    ]
    return ["### Kept", "", *_table(columns, rows)] if rows else []


def _listed_remarks(report: LearnReport, changes: Changes) -> list[str]:
    weak = [
        f"Under 50% recall: {one.name}, because {one.why_low.rstrip('.')}." for one in report.classes if one.why_low
    ]
    settings = [f"{name} was {old}, and is now {new}" for name, (old, new) in changes.settings.items()]
    remarks = [
        *changes.notes,
        *report.warnings,
        *_noisiest(report, changes),
        *([f"Settings: {'; '.join(settings)}."] if settings else []),
        *weak,
        *without_repeats(report.data.notes),
    ]
    return ["### To review", "", *(f"- {_text(remark)}" for remark in remarks)] if remarks else []


def _noisiest(report: LearnReport, changes: Changes) -> list[str]:
    """Test rows decide nothing, so a rule that only they show to be noisy is for people to judge."""
    kept = {one.file: one.after.test.fp for one in changes.rules if one.action == "kept" and one.after}
    if report.points:  # a signal's hits are no alerts
        kept = {one.file: one.added.fp for one in report.rules if one.file in kept and (one.points or 0) > 0}
    false, file = max(((false, file) for file, false in kept.items()), default=(0, ""))
    if report.budget.status != "exceeded" or 4 * false < report.overall.fp:
        return []
    verb, other = ("decides", "lower its points") if report.points else ("has", "delete it and learn again")
    return [
        f"{file} {verb} {count(false)} of the {count(report.overall.fp)} false hits that break the budget. "
        f"Tune it, or {other}."
    ]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    head, *lines = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return [head, "|---|" + "--:|" * (len(header) - 1), *lines]


def _text(text: str) -> str:
    """No markup, link or mention. An underscore within a word is none."""
    marks = r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]"
    return re.sub(marks, r"\\\g<0>", printable(text)).replace("@", "@&#8203;")


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}" if len(fence) > 1 else f"`{printable(text)}`"


# Sentences that the summaries and the HTML report share.


EVENTS_A_DAY = 10_000_000


def pack_size(report: LearnReport) -> str:
    if report.points and all(rule.method == HAND_WRITTEN for rule in report.rules):
        return f"points for {len(report.rules):,} of your rules"
    conditions = sum(rule.conditions for rule in report.rules)
    return (
        f"{counted(len(report.rules), 'signal' if report.points else 'rule')} with {counted(conditions, 'condition')}"
    )


def points_sentences(report: LearnReport) -> Iterator[str]:
    assert report.points is not None
    total, unit = report.points, "A window" if report.data.unit == "window" else "An event"
    best = accumulate(sorted((rule.points or 0 for rule in report.rules), reverse=True))
    fewest = next((number for number, points in enumerate(best, 1) if points >= total.threshold), 1)
    takes = f", which takes at least {fewest} signals" * (fewest > 1)
    yield f"{unit} alerts at {counted(total.threshold, 'point')}{takes}. You can edit the points in points.yml."
    if total.hidden_by_faking is not None:
        hidden = percent(total.hidden_by_faking)
        yield f"Faking the negative signals that occur together would hide {hidden} of the attacks now caught."
    for reason, is_noisy in (("hit benign cases", True), ("hit only attacks, so keep their own alerts", False)):
        own = (one for one in total.unscored if bool(one.benign) == is_noisy)
        names = [shortened(one.name, 2 * _NAME_WIDTH) + f" (now {one.score_now})" * bool(one.score_now) for one in own]
        if names:
            yield f"No points for these, which {reason}: {first_few(names, 4)}."
    others = {
        "plain": "Plain rules" + " on single events" * (report.data.unit == "row"),
        "any": "An alert for each hit",
    }
    for method in report.methods:
        if start := others.get(method.name):
            yield f"{start} would miss {count(method.test.fn)}, with {counted(method.test.fp, 'false hit')}."


def points_advice(trial: PointsTrial) -> str:
    return (
        f"In a quick trial, points missed {counted(round(trial.points.fn), 'attack')} where these rules miss "
        f"{count(trial.plain.fn)}, with no more false hits, so try --points with a new --out folder."
    )


def existing_gain(existing: ExistingFindings) -> str:
    alone, together = existing.alone, existing.together
    rules = f"Your {counted(existing.rules, 'existing rule')}"
    if alone.recall is None:
        return f"{rules} had no test attack to catch, so what the pack adds is unmeasured."
    return (
        f"{rules} caught {percent(alone.recall)} of the attacks, with {counted(alone.fp, 'false hit')}. The pack adds "
        f"{count(together.tp - alone.tp)} of the {count(alone.fn)} that they miss and "
        f"{counted(together.fp - alone.fp, 'false hit')}, for {percent(together.recall)} together."
    )


def without_repeats(notes: Iterable[str]) -> Iterator[str]:
    """Advice that follows several notes is given once."""
    given = set()
    for note in notes:
        finding, _, advice = note.rpartition(". ")
        yield f"{finding}." if finding and advice in given else note
        given.add(advice)


def budget_reason(report: LearnReport) -> str:
    budget, unit, state = report.budget, report.data.unit, report.budget.fpr_status
    kind = f" with {budget.kind}" if budget.kind else ""
    if budget.fpr is None:
        seen = f"No benign {unit}{kind} was left to test on, so the false-positive rate is unmeasured."
    else:
        rows = counted(budget.benign_rows, f"benign test {unit}")
        seen = f"The rules hit {rate(budget.fpr) if budget.fpr else 'none'} of {rows}{kind}"
        seen += f", so the true rate is at most {rate(budget.upper_bound)} (95% confidence)."
    if budget.kind:
        seen = f"A rule is judged on the kind of event that it can hit. {seen}"
    if state == "exceeded":
        return f"{seen} That is over the budget by more than chance: add benign examples, or raise --max-fpr."
    if state != "unverified":
        return seen
    if budget.rows_needed is not None:
        more = "more --baseline files" if report.shortlist else "more with --test"
        needed = f"{count(budget.rows_needed)} {'such' if budget.kind else 'benign test'} {unit}s"
        return f"{seen} Verifying it takes about {needed}; give {more}."
    if budget.max_fpr == 0:
        return f"{seen} No number of {unit}s can verify a budget of zero."
    return f"{seen} The rate seen is not under the budget, so more {unit}s like these would not verify it."


def budget_heading(budget: BudgetFindings) -> str:
    limit = "" if budget.max_fpr >= 1 else f" of {rate(budget.max_fpr)}"
    return f"False-positive budget{limit}: {budget.fpr_status}"


def daily_false_hits(share: float | None) -> str:
    """At `EVENTS_A_DAY`, to two significant digits."""
    return count(None if share is None else float(f"{share * EVENTS_A_DAY:.2g}"))


def alert_budget(budget: BudgetFindings) -> str | None:
    if budget.max_alerts_per_day is None:
        return None
    return f"Budget of {budget.max_alerts_per_day:g} false alerts a day: {budget.alerts_status}"
