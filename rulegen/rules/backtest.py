"""Rules over a stream of events, in flat memory."""

import os
from collections import ChainMap
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rulegen.core.conditions import Test, TimePart, field_tests, replace_tests
from rulegen.core.errors import BadInput
from rulegen.core.progress import Progress, silent
from rulegen.core.schemas import name_key
from rulegen.core.table import Column, Numbers, Table
from rulegen.data.arrow import to_table
from rulegen.data.buffers import from_numpy, from_strings, lists_of
from rulegen.data.labels import Labeller
from rulegen.data.options import DEFAULTS, ReadOptions
from rulegen.data.read import Data, read_batches
from rulegen.data.times import epoch_seconds
from rulegen.data.write import EventWriter
from rulegen.rules.backtest_result import BacktestResult, RuleResult
from rulegen.rules.binding import Binder
from rulegen.rules.confusion import plain_count
from rulegen.rules.counts import Counts, count_hits, rule_hits
from rulegen.rules.gates import Gate
from rulegen.rules.load import RulePaths, as_rule_set
from rulegen.rules.rule import Refusal, Rule, RuleSet, refusal_message

__all__ = ["BacktestResult", "backtest"]

HITS_FIELD = "rulegen_rule_ids"


def backtest(
    rules: RuleSet | RulePaths,
    data: Data,
    *,
    label: str | None = None,
    benign: Sequence[str] = (),
    weight: str | None = None,
    hits: str | os.PathLike[str] | None = None,
    gates: Sequence[Gate] = (),
    skip_unsupported: bool = False,
    options: ReadOptions = DEFAULTS,
    progress: Progress = silent,
) -> BacktestResult:
    """Count what the rules hit and, given labels, what they catch and miss. `hits` is a file for those events."""
    if label is None:
        _refuse_without_labels(benign, weight, gates)
    if hits is not None:
        _refuse_to_overwrite(hits, data)
    rules = as_rule_set(rules, skip_unsupported)
    labeller = None if label is None else Labeller(label, [benign] if isinstance(benign, str) else benign, weight)
    run = _Run(rules, labeller, options, all_fields=hits is not None)
    with nullcontext() if hits is None else EventWriter(hits) as writer:
        for batch in read_batches(data, keep=run.keep, options=run.options, notes=run.notes, progress=progress):
            run.add(batch, writer)
        result = run.result()
        if gates:
            _refuse_untested(result, skip_unsupported)
        return replace(result, gates=[gate.check(result.overall) for gate in gates])


class _Run:
    def __init__(self, rules: RuleSet, labeller: Labeller | None, options: ReadOptions, all_fields: bool) -> None:
        self.rules, self.labeller, self.all_fields = rules, labeller, all_fields
        self.options = replace(options, verbatim=(*options.verbatim, labeller.field)) if labeller else options
        self.notes: list[str] = []
        self.binder = Binder(rules.rules)
        self.counts = count_hits([np.zeros(0, bool)] * len(rules.rules), 0)
        self.truth_keys = {name_key(name) for name in (labeller.field, labeller.weight) if name} if labeller else set()
        self.unread: dict[str, Any] = {}
        self.has_times = any(isinstance(test, TimePart) for rule in rules.rules for test in field_tests(rule.condition))

    def keep(self, name: str) -> bool:
        kept = self.binder.keep(name) or self.all_fields or name_key(name) in self.truth_keys
        if not kept:
            self.unread[name] = None
        return kept

    def add(self, batch: pa.Table, writer: EventWriter | None) -> None:
        rules, table = self.binder.bind(batch), to_table(batch)
        # The unread names are there only so that a misspelt label field gets a suggestion.
        named = Table(table.rows, ChainMap(self.unread, table.columns))  # type: ignore[arg-type]
        cases = self.labeller.raw(named) if self.labeller else None
        if self.binder.has_keywords:
            table = to_table(self._without_labels(batch, rules))
        if self.has_times:
            rules, table = self._with_times(rules, table)
        hits = rule_hits(rules, table)
        self.counts += count_hits(hits, table.rows, cases)
        if writer:
            writer.write(_hit_events(batch, rules, hits))

    def _without_labels(self, batch: pa.Table, rules: Sequence[Rule]) -> pa.Table:
        """Else the keyword "scan" would catch every event that is labelled a scan."""
        tested = {field for rule in rules for field in rule.fields}
        labels = [
            name
            for name in batch.column_names
            if name_key(name) in self.truth_keys or "label" in name_key(name).split("_")
        ]
        return batch.drop_columns([name for name in labels if name not in tested])

    def _with_times(self, rules: Sequence[Rule], table: Table) -> tuple[list[Rule], Table]:
        """Tests on the hour or the day get their field in seconds, however the file spells its times."""
        times: dict[str, Column] = {}

        def on_seconds(test: Test) -> Test:
            if not isinstance(test, TimePart) or (column := table.get(test.field)) is None:
                return test
            if (name := f"{test.field} in seconds") not in times:
                times[name] = Numbers(np.floor(epoch_seconds(column, test.field, self.options)))
            return replace(test, field=name)

        rules = [replace(rule, condition=replace_tests(rule.condition, on_seconds)) for rule in rules]
        return rules, Table(table.rows, ChainMap(times, table.columns))  # type: ignore[arg-type]

    def result(self) -> BacktestResult:
        counts, warnings, notes = self.counts, list(self.rules.warnings), [*self.notes, *self.binder.notes]
        if self.labeller:
            counts = counts.regrouped(*self.labeller.resolve(counts.names))
            notes += self.labeller.notes
            if not counts.tally.cases[0]:
                warnings.append(
                    f"No label in {self.labeller.field!r} is benign. If one should be, pass --benign VALUE."
                )
        results = [self._rule_result(counts, index) for index in range(len(self.rules.rules))]
        for one in results:
            if one.missing_fields:
                outcome = "ran with those values missing" if one.can_hit else "cannot hit and is untested"
                warnings.append(f"The data has no values for {', '.join(one.missing_fields)}, so {one.rule} {outcome}.")
        return BacktestResult(counts, results, list(self.binder.schemas), warnings, notes, self.rules.skipped)

    def _rule_result(self, counts: Counts, index: int) -> RuleResult:
        caught = zip(counts.names, counts.tally.by_rule[index], strict=True)
        return RuleResult(
            rule=self.rules.rules[index],
            hits=int(counts.hits_by_rule[index]),
            hits_alone=int(counts.hits_alone[index]),
            confusion=counts.of_rule(index),
            added=counts.added_by(index),
            classes={name: plain_count(cases) for name, cases in caught if cases},
            missing_fields=self.binder.missing_fields(index),
            can_hit=self.binder.can_hit(index),
        )


def _hit_events(batch: pa.Table, rules: Sequence[Rule], hits: Sequence[np.ndarray]) -> pa.Table:
    rows = np.flatnonzero(np.any(hits, axis=0))
    hit_by = np.array([hit[rows] for hit in hits]).T
    ids = from_strings([rule.id for rule in rules]).take(from_numpy(np.nonzero(hit_by)[1]))
    events = batch.drop_columns({HITS_FIELD} & set(batch.column_names)).take(from_numpy(rows))
    return events.append_column(HITS_FIELD, lists_of(hit_by.sum(axis=1), ids))


def _refuse_without_labels(benign: Sequence[str], weight: str | None, gates: Sequence[Gate]) -> None:
    needing = [
        *(["--benign"] if benign else []),
        *(["--weight"] if weight else []),
        *(str(gate) for gate in gates if gate.needs_labels),
    ]
    if needing:
        raise BadInput(f"{needing[0]} needs labels. Name the label field with --label FIELD.")


def _refuse_to_overwrite(hits: str | os.PathLike[str], data: Data) -> None:
    target = Path(hits).resolve()
    for one in data if isinstance(data, list | tuple) else [data]:
        if isinstance(one, str | os.PathLike) and target.is_relative_to(Path(one).resolve()):
            raise BadInput(f"--hits {hits} would write over or among the data. Name a file outside {one}.")


def _refuse_untested(result: BacktestResult, skip_unsupported: bool) -> None:
    """A rule that cannot hit would pass any limit on false hits."""
    untested = [
        Refusal(str(one.rule), f"the data has no values for {', '.join(one.missing_fields)}.")
        for one in result.rules
        if not one.can_hit
    ]
    others = len(result.rules) - len(untested)
    if untested and not (skip_unsupported and others):
        raise BadInput(refusal_message(untested, "measured for a gate", others))
