"""Gathers what the pack's rules do into the report."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from rulegen import __version__
from rulegen.learning.class_findings import class_findings
from rulegen.learning.dataset import Dataset
from rulegen.learning.lineup import Lineup
from rulegen.learning.margins import pack_margins
from rulegen.learning.measure import Measured, budget_findings, hits_in, method_findings, size_curve
from rulegen.learning.mine import Mined
from rulegen.learning.parts import WindowPart
from rulegen.learning.plots import field_impacts
from rulegen.learning.relearning.changes import changes_in
from rulegen.learning.relearning.seen import SEEN_FILE
from rulegen.learning.rule_findings import NOISY_BACKGROUND, rule_findings
from rulegen.learning.run import Run
from rulegen.mining.candidates import passes_any
from rulegen.report.document import DataFindings, LearnReport
from rulegen.rules.confusion import Confusion

MISSED_FIELDS = 6
_NO_RECORD = (
    f"The pack has no {SEEN_FILE} to say which rows its rules were learned from. If some of those are test rows now, "
    "the figures are too good: measure on newer events with --test."
)


def report_on(dataset: Dataset, mined: Mined, lineup: Lineup, run: Run) -> LearnReport:
    run.progress("Measuring", None)
    selection, settings, standing, members = mined.selection, run.settings, run.standing, lineup.members
    measured = Measured(dataset, lineup.bound)
    alerts = measured.alerts(settings.suppress_seconds)
    background: Sequence[float | None] = [None] * len(members)
    if dataset.background is not None:
        background = [float(hit.mean()) for hit in hits_in(dataset.background, lineup.bound)]
    with ThreadPoolExecutor(1) as beside:
        forest_scores = beside.submit(mined.inputs.forest.score, dataset.probe.values)
        margins = pack_margins(measured)
        findings = [rule_findings(at, one, measured, background[at], margins[at]) for at, one in enumerate(members)]
    methods, changes = method_findings(measured, mined, forest_scores.result(), settings.refine), None
    is_fresh = {one.selected for one in members} == set(selection.rules)
    if standing:
        probe = dataset.probe
        afresh = Confusion.of(passes_any((rule.tests for rule in selection.rules), probe.values), probe.cases)
        changes = changes_in(standing, lineup, measured, afresh, settings)
        if not is_fresh:
            size = sum(one.conditions for one in members)
            pack = replace(methods[0], rules=len(members), conditions=size, negative_share=None)
            methods[:1] = [pack, replace(methods[0], name="afresh", test=afresh)]
    existing = dataset.existing.findings(dataset.test, measured.test_hits) if dataset.existing else None
    impacts = field_impacts(mined.inputs)
    shown = [impact.field for impact in impacts[:MISSED_FIELDS]]
    return LearnReport(
        version=__version__,
        settings=settings.as_dict(),
        data=_data_findings(dataset, run.synthetic),
        overall=measured.overall,
        budget=budget_findings(measured, settings, selection.cross_validated_fpr if is_fresh else None, alerts),
        alerts=alerts,
        classes=class_findings(measured, selection, members, existing, shown),
        rules=findings,
        methods=methods,
        curve=size_curve(dataset, mined),
        impacts=impacts,
        warnings=[
            f"'{rule.title}' hits {rule.background_rate:.1%} of the background traffic."
            for rule in findings
            if (rule.background_rate or 0) >= NOISY_BACKGROUND
        ]
        + lineup.decision.warnings
        + [_NO_RECORD] * bool(standing and standing.learned_rules and not standing.seen),
        existing=existing,
        changes=changes,
    )


def _data_findings(dataset: Dataset, synthetic: bool) -> DataFindings:
    return DataFindings(
        sources=["the built-in simulator"] if synthetic else dataset.events.sources,
        synthetic=synthetic,
        schema=dataset.schema.title if dataset.schema else None,
        fingerprint=dataset.events.fingerprint,
        unit="window" if isinstance(dataset.train, WindowPart) else "row",
        rows=dataset.events.table.rows,
        unlabelled_rows=dataset.unlabelled_rows,
        training_rows=dataset.training_rows,
        sampled_rows=dataset.train.rows,
        test_rows=dataset.test.rows,
        split=dataset.split,
        fields=list(dict.fromkeys(feature.field for feature in dataset.features)),
        left_out=dataset.fields.left_out,
        notes=dataset.notes,
    )
