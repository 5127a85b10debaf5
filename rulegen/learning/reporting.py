"""Writes the selected rules as Sigma, reads them back, and gathers what they do into the report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from rulegen import __version__
from rulegen.core.progress import Progress
from rulegen.learning.class_findings import class_findings
from rulegen.learning.dataset import Dataset
from rulegen.learning.measure import Measured, budget_findings, hits_in, method_findings, size_curve
from rulegen.learning.mine import Mined
from rulegen.learning.parts import WindowPart
from rulegen.learning.plots import field_impacts
from rulegen.learning.rule_findings import NOISY_BACKGROUND, rule_findings
from rulegen.learning.settings import Settings
from rulegen.report.document import DataFindings, LearnReport
from rulegen.rules.load import RuleSet, parse_rules
from rulegen.rules.pack import settle_rules
from rulegen.rules.rule_files import PackFacts
from rulegen.rules.techniques import Techniques
from rulegen.rules.write import LearnedRule, WrittenRule, write_rules

MISSED_FIELDS = 6


@dataclass(frozen=True)
class Run:
    settings: Settings
    techniques: Techniques
    synthetic: bool
    pack: Path | None
    progress: Progress

    def written(self, learned: Sequence[LearnedRule], dataset: Dataset) -> list[WrittenRule]:
        return write_rules(
            learned,
            schema=dataset.schema,
            derived=dataset.derived,
            techniques=self.techniques,
            synthetic=self.synthetic,
            today=date.today(),
        )


def report_on(dataset: Dataset, mined: Mined, learned: list[LearnedRule], run: Run) -> tuple[LearnReport, RuleSet]:
    run.progress("Measuring", None)
    selection, settings = mined.selection, run.settings
    written = run.written(learned, dataset)
    written = settle_rules(run.pack, written) if run.pack else written
    renamed = {plain: source for plain, source in dataset.fields.source_names.items() if plain != source}
    pack = PackFacts(dataset.schema.name if dataset.schema else None, renamed)
    rules = parse_rules((rule.text for rule in written), pack=pack)
    rules = replace(rules, by=tuple(settings.by), window=settings.seconds or None)
    measured = Measured(dataset, rules)
    alerts = measured.alerts(settings.suppress_seconds)
    background: Sequence[float | None] = [None] * len(written)
    if dataset.background is not None:
        background = [float(hit.mean()) for hit in hits_in(dataset.background, rules)]
    findings = [
        rule_findings(index, selection.rules[index], learned[index], written[index], measured, background[index])
        for index in range(len(written))
    ]
    impacts = field_impacts(mined.inputs)
    report = LearnReport(
        version=__version__,
        settings=settings.as_dict(),
        data=_data_findings(dataset, run.synthetic),
        overall=measured.overall,
        budget=budget_findings(measured, settings, selection.cross_validated_fpr, alerts),
        alerts=alerts,
        classes=class_findings(measured, selection, [impact.field for impact in impacts[:MISSED_FIELDS]]),
        rules=findings,
        methods=method_findings(measured, mined, settings.refine),
        curve=size_curve(dataset, mined),
        impacts=impacts,
        warnings=[
            f"'{rule.title}' hits {rule.background_rate:.1%} of the background traffic."
            for rule in findings
            if (rule.background_rate or 0) >= NOISY_BACKGROUND
        ],
    )
    return report, rules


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
