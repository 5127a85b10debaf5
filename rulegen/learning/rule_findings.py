"""The evidence for each rule, and what a reviewer should be wary of."""

import numpy as np

from rulegen.core.conditions import fields_of
from rulegen.data.cases import BENIGN
from rulegen.learning.dataset import Dataset
from rulegen.learning.lineup import Member
from rulegen.learning.measure import Measured
from rulegen.learning.parts import EventPart
from rulegen.learning.plots import threshold_plots
from rulegen.learning.thresholds import thresholds_of
from rulegen.report.document import Margin, RuleFindings, ThresholdPlot
from rulegen.report.figures import counted
from rulegen.rules.revise import HAND_WRITTEN
from rulegen.rules.rule import Rule
from rulegen.rules.write import LearnedRule

NOISY_BACKGROUND = 0.01
FEW_CASES = 20


def rule_findings(
    index: int, member: Member, measured: Measured, background_rate: float | None, margins: list[Margin]
) -> RuleFindings:
    dataset, hit = measured.dataset, measured.test_hits[index]
    learned, written, selected = member.learned, member.written, member.selected
    classes, fields = dataset.test.cases.classes, fields_of(learned.condition)
    if isinstance(dataset.test, EventPart):
        shown = [field for field in fields if selected or field in dataset.fields.source_names]
    else:
        shown = [dataset.features[test.feature].name for test in selected.tests] if selected else []
    test, added = measured.test.of_rule(index), measured.test.added_by(index)
    assert test is not None and added is not None
    caught = measured.test.tally.by_rule[index]
    return RuleFindings(
        id=written.id,
        title=written.title,
        file=written.file,
        attack=learned.attack,
        sentence=written.sentence,
        symbols=written.symbols,
        yaml=written.text,
        conditions=member.conditions,
        method=learned.method,
        proposed=learned.proposed,
        changes=learned.changes,
        test=test,
        added=added,
        caught={name: float(caught[at]) for at, name in enumerate(measured.test.names) if at and caught[at]},
        background_rate=background_rate,
        cautions=[*_thin_evidence(index, learned, measured), *_local(dataset, fields), *_noisy(background_rate)],
        hits=measured.sample_events(hit & (classes > BENIGN), shown) if shown else [],
        false_hits=measured.sample_events(hit & (classes == BENIGN), shown) if shown else [],
        plots=_plots(member, measured.rules.rules[index], dataset),
        margins=margins,
    )


def _plots(member: Member, rule: Rule, dataset: Dataset) -> list[ThresholdPlot]:
    if member.selected:
        return threshold_plots(member.selected.tests, dataset.training)
    thresholds = thresholds_of(member.learned, rule, dataset.train, np.zeros(dataset.train.rows, dtype=bool))
    return [plot for one in thresholds for plot in threshold_plots(one.tests, one.rows)]


def _thin_evidence(index: int, learned: LearnedRule, measured: Measured) -> list[str]:
    train = measured.dataset.train
    caught = measured.training_hits[index] & (train.cases.classes > BENIGN)
    if learned.method == HAND_WRITTEN:
        return []
    if learned.training_cases < FEW_CASES:
        return [f"It rests on only {counted(learned.training_cases, 'training case')}."]
    if measured.training_episodes is not None and len(np.unique(measured.training_episodes[caught])) == 1:
        return ["All its training hits are one burst, which is one piece of evidence."]
    if train.entities and len(np.unique(train.entities.codes[caught])) == 1:
        return ["All its training hits come from one host."]
    return []


def _local(dataset: Dataset, fields: list[str]) -> list[str]:
    known = {field: dataset.schema.field(field) for field in fields} if dataset.schema else {}
    return [
        f"{field} describes hosts or the sensor more than behaviour, so check it on another network."
        for field, info in known.items()
        if info and not info.travels
    ]


def _noisy(background_rate: float | None) -> list[str]:
    if background_rate is None or background_rate < NOISY_BACKGROUND:
        return []
    return [f"It hits {background_rate:.1%} of the background traffic."]
