"""`rulegen tune` as a function."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.core.progress import Progress, silent
from rulegen.core.windows import parse_duration
from rulegen.core.wording import listed, shortened
from rulegen.data.labels import find_field
from rulegen.data.options import DEFAULTS, ReadOptions
from rulegen.data.read import Data
from rulegen.data.subtable import subtable
from rulegen.rules.file_swap import swap_files, undo_unfinished_swap
from rulegen.rules.filters import utc_today
from rulegen.upkeep.tuning.alerts import Alerts
from rulegen.upkeep.tuning.choose import FEW_TRUE, LEAST_ALERTS
from rulegen.upkeep.tuning.fields import Field, filter_fields
from rulegen.upkeep.tuning.filter_file import FilterFile
from rulegen.upkeep.tuning.grid import spread
from rulegen.upkeep.tuning.naming import in_rule_fields
from rulegen.upkeep.tuning.propose import Draft, Proposer
from rulegen.upkeep.tuning.reading import read_alerts
from rulegen.upkeep.tuning.result import Effect, Proposal, TuneResult, Withdrawal
from rulegen.upkeep.tuning.target import Target

__all__ = ["TuneResult", "tune"]

SLIGHT_LOSS = 0.01  # of the true alerts, and of those removed. A filter that loses more is seldom worth mending
LONGEST_LIFE = 3650  # days


def tune(
    rule: str | os.PathLike[str],
    alerts: Data,
    *,
    name: str | None = None,
    label: str | None = None,
    benign: Sequence[str] = (),
    test: Data | None = None,
    trust: Sequence[str] = (),
    ignore: Sequence[str] = (),
    max_filters: int = 8,
    reason: str | None = None,
    expires: str = "90d",
    out: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    today: date | None = None,
    options: ReadOptions = DEFAULTS,
    progress: Progress = silent,
) -> TuneResult:
    """Write filters that remove the rule's false alerts and lose no true one. `name` picks one rule of several."""
    if max_filters < 1:
        raise BadInput(f"--max-filters {max_filters} leaves nothing to propose. Give 1 or more.")
    benign, trust, ignore = ([one] if isinstance(one, str) else one for one in (benign, trust, ignore))
    today = today or utc_today()
    last_day = _last_day(expires, today)
    target = Target(rule, name, out, today)
    options = replace(options, verbatim=(*options.verbatim, label)) if label else options
    events, test_rows = read_alerts(alerts, test, target.rule, options, progress)
    found = Alerts(target.rule, events, test_rows, label, benign, options)
    progress("Looking for filters", None)
    tuning = _Tuning(target, found, _fields(found, trust, ignore), today, last_day)
    result = tuning.result(max_filters, reason)
    if result.filters and not dry_run:
        undo_unfinished_swap(target.folder)
        swap_files(target.folder, {Path(one.path).name: one.text.encode() for one in result.filters})
    return replace(result, written=bool(result.filters) and not dry_run, notes=[*events.notes, *result.notes])


def _last_day(expires: str, today: date) -> date:
    try:
        days = (date.fromisoformat(expires) - today).days
    except ValueError:
        days = parse_duration(expires) // 86400 if expires[-1:].isalpha() else 0
    if not 1 <= days <= LONGEST_LIFE:
        raise BadInput(f"--expires {expires} is not a day in the next ten years. Write it as 90d or as YYYY-MM-DD.")
    return today + timedelta(days)


def _fields(alerts: Alerts, trust: Sequence[str], ignore: Sequence[str]) -> list[Field]:
    trusted = {find_field(alerts.table, name, "--trust") for name in trust}
    ignored = {find_field(alerts.table, name, "--ignore") for name in ignore}
    usable = alerts.group_fields if alerts.are_counts else alerts.table.columns
    names = [name for name in alerts.table.columns if name in usable and name not in ignored]
    rows = spread(np.flatnonzero(alerts.rows_of(~alerts.checking)))
    sample, classes = subtable(alerts.table, names, rows), alerts.verdicts[alerts.of_row[rows]]
    return filter_fields(sample, classes, alerts.schema, alerts.bound.fields, trusted)


@dataclass(frozen=True, eq=False)
class _Measured:
    draft: Draft
    file: FilterFile
    path: Path
    removes: np.ndarray  # alerts, by its text as read back


class _Tuning:
    def __init__(self, target: Target, alerts: Alerts, fields: list[Field], today: date, last_day: date) -> None:
        self.target, self.alerts, self.fields, self.today, self.last_day = target, alerts, fields, today, last_day
        self.proposer = Proposer(alerts.table, fields, alerts.bound.fields)
        filtered = any(part.filters for part in target.rule.parts)
        self.gone = alerts.removed_by([target.rule])[0] if filtered else np.zeros(alerts.count, bool)
        self.learning, self.checking = ~alerts.checking & ~self.gone, alerts.checking & ~self.gone
        self.withdrawn: list[Withdrawal] = []

    def result(self, most: int, reason: str | None) -> TuneResult:
        alerts = self.alerts
        false, true = (alerts.rows_of(side & ~alerts.checking) for side in (alerts.false, alerts.true))
        drafts = list(self.proposer.drafts(false, true, alerts.rows_of(self.gone), most)) if false.any() else []
        first, first_removes = self._measured(drafts)
        revised = {draft: one for one in first if (draft := self._after_check(one))}
        kept = self.proposer.needed(list(revised), alerts.rows_of(alerts.false & ~self.gone))
        final, removes = (first, first_removes) if kept == drafts else self._measured(kept)
        if (removes & alerts.true & ~self.gone).any():
            raise BadInput(
                "Written in the rule's own fields, these filters would lose true alerts, so none is proposed. "
                "Export the alerts with the field names that the rule uses."
            )
        first_check = self._effect(first_removes, self.checking)
        return TuneResult(
            rule_id=self.target.rule.id,
            rule_title=self.target.rule.title,
            label=alerts.label,
            rows=alerts.table.rows,
            rows_not_hit=alerts.table.rows - len(alerts.rows),
            undecided=int(np.count_nonzero(~alerts.false & ~alerts.true)),
            already=self._effect(self.gone, np.ones(alerts.count, bool)),
            split=alerts.split,
            learned=self._effect(removes, self.learning),
            checked=self._effect(removes, self.checking),
            first_check=None if first_check == self._effect(removes, self.checking) else first_check,
            filters=[self._proposal(one, revised[one.draft], reason) for one in final],
            withdrawn=self.withdrawn,
            why_none=None if final else self._why_none(),
            written=False,
            notes=alerts.notes,
            warnings=[*self.target.warnings, *self._warnings()],
        )

    def _measured(self, drafts: Sequence[Draft]) -> tuple[list[_Measured], np.ndarray]:
        """Each filter, and what they remove together."""
        if not drafts:
            return [], self.gone
        rule, alerts = self.target.rule, self.alerts
        files: dict[Path, FilterFile] = {}
        for draft in drafts:
            condition = in_rule_fields(draft.condition, rule, alerts.bound, alerts.schema)
            file = FilterFile(rule, condition, self.today, self.last_day)
            files[file.free_path(self.target.folder, files)] = file
        together, alone = self.target.read_back({path: file.text("", "") for path, file in files.items()})
        removes, *each = alerts.removed_by([together, *alone])
        return list(map(_Measured, drafts, files.values(), files, each)), removes

    def _after_check(self, one: _Measured) -> Draft | None:
        alerts, checked, learned = (
            self.alerts,
            *(self._effect(one.removes, on) for on in (self.checking, self.learning)),
        )
        if not learned.removed:
            why = "it ends no alert, as the rest of each window still fires"
        elif not checked.removed and checked.false * learned.removed >= LEAST_ALERTS * learned.false:
            why = "such alerts did not come again in the check"
        else:
            kept = 0.5 if checked.lost <= SLIGHT_LOSS * min(checked.true, checked.removed) else 0.95
            false, true = (alerts.rows_of(side & ~self.gone) for side in (alerts.false, alerts.true))
            if narrowed := self.proposer.without_true(one.draft, false, true, kept):
                return narrowed
            why = f"it lost {checked.lost:,} of {checked.true:,} true alerts in the check"
            why = why if checked.lost else "it takes events out of a true alert's window"
        self.withdrawn.append(Withdrawal(one.file.logic, why))
        return None

    def _effect(self, removes: np.ndarray, among: np.ndarray) -> Effect:
        false, true = self.alerts.false & among, self.alerts.true & among
        return Effect(*(int(np.count_nonzero(mask)) for mask in (false, false & removes, true, true & removes)))

    def _proposal(self, one: _Measured, first: _Measured, reason: str | None) -> Proposal:
        alerts, file = self.alerts, one.file
        learned, checked = (self._effect(one.removes, among) for among in (self.learning, self.checking))
        first_lost, removes = self._effect(first.removes, self.checking).lost, one.removes & ~self.gone
        evidence = (
            f"Removed {learned.removed:,} of {learned.false:,} false alerts and lost {learned.lost} of "
            f"{learned.true:,} true ones in learning; {checked.removed:,} of {checked.false:,} and {checked.lost} of "
            f"{checked.true:,} in the check."
        )
        evidence += f" It first lost {first_lost:,} in the check, and was narrowed for that." * bool(first_lost)
        evidence += " The check held no true alert, so its loss is unmeasured." * (not checked.true)
        when = _days(alerts.times[removes & alerts.false])
        reason = (
            reason or f"{learned.removed + checked.removed:,} alerts like this were judged false{when}, and none true."
        )
        undecided = int(np.count_nonzero(removes & ~alerts.false & ~alerts.true))
        text, expires = file.text(reason, evidence), str(file.expires)
        return Proposal(
            file.id, file.title, file.logic, str(one.path), text, expires, learned, checked, undecided, first_lost
        )

    def _warnings(self) -> list[str]:
        hidden = np.count_nonzero(self.gone & self.alerts.true)
        paths = dict.fromkeys(one.path for part in self.target.rule.parts for one in part.filters)
        return [f"The rule's filters hide {hidden:,} of its true alerts. Review {', '.join(paths)}."] if hidden else []

    def _why_none(self) -> str:
        left = self._effect(self.gone, self.learning)
        if left.false < LEAST_ALERTS:
            return f"A filter takes at least {LEAST_ALERTS} false alerts to learn on, and there are {left.false}."
        if self.withdrawn:
            return "None passed the check."
        texts = [field.name for field in self.fields if field.kind == "text"]
        return (
            "No known host or account keeps raising false alerts alone, and "
            + ("too few alerts are true to" if left.true < FEW_TRUE else "no codes or numbers")
            + " tell the false ones apart."
            + f" Text that an attacker can write is not enough ({shortened(listed(texts, 'and'), 200)})." * bool(texts)
            + " If a field names a party that you vouch for, pass it with --trust."
        )


def _days(times: np.ndarray) -> str:
    times = times[(times > 0) & (times < 2**35)]
    days = [datetime.fromtimestamp(time, UTC).date() for time in (times.min(), times.max())] if len(times) else []
    return "" if not days else f" on {days[0]}" if days[0] == days[1] else f" between {days[0]} and {days[1]}"
