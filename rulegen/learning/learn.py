"""`learn`: labelled events in, a measured pack of Sigma rules out."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from rulegen import __version__
from rulegen.core.errors import BadInput
from rulegen.core.model import Model
from rulegen.core.progress import Progress, silent
from rulegen.data.cases import BENIGN
from rulegen.data.field_profile import field_profile
from rulegen.data.options import DEFAULTS
from rulegen.data.read import Data, ReadOptions
from rulegen.explaining.briefing import briefing_for
from rulegen.learning.captures.findings import capture_warnings, shortlist_findings
from rulegen.learning.captures.mine import as_learned, mine_captures
from rulegen.learning.captures.reading import read_captures
from rulegen.learning.captures.scene import Scene
from rulegen.learning.class_findings import class_findings
from rulegen.learning.dataset import Dataset
from rulegen.learning.distilling import DetectorLabels, with_fidelity
from rulegen.learning.learned_rules import learned_rule
from rulegen.learning.measure import Measured, budget_findings, hits_in, method_findings, size_curve
from rulegen.learning.mine import Mined, mine
from rulegen.learning.parts import WindowPart
from rulegen.learning.plots import field_impacts
from rulegen.learning.prepare import prepare
from rulegen.learning.rule_findings import NOISY_BACKGROUND, rule_findings
from rulegen.learning.settings import METHOD_NAMES, Settings, SplitKind
from rulegen.report import learn_html, learn_json
from rulegen.report.document import DataFindings, LearnReport
from rulegen.rules.load import RuleSet, parse_rules
from rulegen.rules.pack import check_destination, settle_rules, write_pack
from rulegen.rules.techniques import Techniques, load_techniques
from rulegen.rules.write import LearnedRule, WrittenRule, write_rules

REFERENCE_ROWS = 1000
MISSED_FIELDS = 6

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class LearnResult:
    report: LearnReport
    rules: RuleSet  # read back from their YAML; `backtest` and `compile_rules` take them
    model: Model


def learn(
    data: Data | None = None,
    *,
    label: str | None = None,
    incidents: Data | None = None,
    detector: Any = None,
    inputs: Sequence[str] = (),
    threshold: float = 0.5,
    attack: Data | None = None,
    baseline: Data | None = None,
    focus: Sequence[str] = (),
    out: PathLike | None = None,
    test: Data | None = None,
    background: Data | None = None,
    benign: Sequence[str] = (),
    weight: str | None = None,
    use: Sequence[str] = (),
    ignore: Sequence[str] = (),
    target: str | None = None,
    derive: bool = False,
    methods: Sequence[str] = METHOD_NAMES,
    refine: bool = True,
    compare: bool = False,
    max_fpr: float = 0.001,
    max_conditions: int = 50,
    max_alerts_per_day: float | None = None,
    suppress: str = "1h",
    by: Sequence[str] = (),
    window: str | None = None,
    item: str | None = None,
    split: SplitKind = "auto",
    seed: int = 0,
    techniques: PathLike | None = None,
    synthetic: bool = False,
    options: ReadOptions = DEFAULTS,
    progress: Progress = silent,
) -> LearnResult:
    """Learn Sigma rules from files or a DataFrame, and write them as a pack if `out` is given.

    The arguments are the command's options: `target` is `--for`, and `detector` is `--distil`, which here also
    takes a scikit-learn estimator or a function. Nothing is written unless all steps succeed.
    """
    settings = Settings(
        label=label,
        benign=_several(benign),
        weight=weight,
        use=_several(use),
        ignore=_several(ignore),
        target=target,
        derive=derive,
        methods=_several(methods),
        refine=refine,
        compare=compare,
        max_fpr=float(max_fpr),
        max_conditions=max_conditions,
        split=split,
        seed=seed,
        by=_several(by),
        window=window,
        item=item,
        max_alerts_per_day=max_alerts_per_day,
        suppress=suppress,
        focus=_several(focus),
    )
    labels = None
    if detector is None:
        _check_sources(settings, data, incidents, attack, baseline, {"--test": test, "--background": background})
    elif (
        data is None or settings.benign or any(one is not None for one in (label, incidents, attack, baseline, weight))
    ):
        raise BadInput("--distil labels DATA itself. Name DATA, and no --label, --benign, --weight or other labels.")
    else:
        labels = DetectorLabels(detector, _several(inputs), threshold)
    pack = None if out is None else Path(out)
    if pack:
        check_destination(pack)
    table = load_techniques(None if techniques is None else Path(techniques), pack)
    run = _Run(settings, table, synthetic, pack, progress)
    if data is None:
        assert attack is not None and baseline is not None
        dataset, mined, report, rules = _from_captures(attack, baseline, options, run)
    else:
        dataset = prepare(
            data,
            settings,
            test=test,
            background=background,
            incidents=incidents,
            labels=labels,
            options=options,
            progress=progress,
        )
        mined = mine(dataset, settings, progress)
        report, rules = _measure(dataset, mined, [learned_rule(rule, dataset) for rule in mined.selection.rules], run)
    result = LearnResult(with_fidelity(report) if labels else report, rules, _model(dataset, mined, rules, seed))
    if pack:
        progress("Writing the pack", None)
        report.warnings.extend(_write(pack, result, dataset, table))
    return result


def _several(values: Sequence[object] | str | float) -> tuple[str, ...]:
    return (str(values),) if isinstance(values, str | int | float) else tuple(map(str, values))


def _check_sources(
    settings: Settings,
    data: Data | None,
    incidents: Data | None,
    attack: Data | None,
    baseline: Data | None,
    more: dict[str, Data | None],
) -> None:
    if attack is None and baseline is None:
        if data is None:
            raise BadInput("No data was given. Name DATA, or give --attack DATA and --baseline DATA.")
        if (settings.label is None) == (incidents is None):
            raise BadInput(
                "Say where the labels come from: either --label FIELD or --incidents FILE. "
                "With neither, give --attack DATA and --baseline DATA."
            )
        return
    if attack is None or baseline is None:
        raise BadInput("--attack and --baseline go together: captures of the attack, and logs without it.")
    if data is not None:
        raise BadInput("Each file needs its own --attack or --baseline in front. Repeat the option, or name a folder.")
    others = ("label", "benign", "weight", "by", "derive", "compare", "max_alerts_per_day", "split")
    given = [f"--{name.replace('_', '-')}" for name in others if getattr(settings, name) != getattr(Settings, name)]
    given += [option for option, value in {"--incidents": incidents, **more}.items() if value is not None]
    if given:
        raise BadInput(f"{given[0]} is for labelled events, and does not go with --attack. Leave it out.")


@dataclass(frozen=True)
class _Run:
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


def _from_captures(
    attack: Data, baseline: Data, options: ReadOptions, run: _Run
) -> tuple[Dataset, Mined, LearnReport, RuleSet]:
    captures = read_captures(attack, baseline, options, run.settings.seed, run.progress)
    run.progress("Choosing fields", None)
    scene = Scene.of(captures, run.settings)
    found = mine_captures(scene, run.progress)
    learned, count = list(map(as_learned, found.leads)), len(found.mined.selection.rules)
    report, rules = _measure(found.dataset, found.mined, learned[:count], run)
    report = replace(
        report,
        data=replace(report.data, fields=[*(feature.name for feature in scene.fields.features), *scene.texts]),
        shortlist=shortlist_findings(scene, found.leads, run.written(learned, found.dataset), count),
        warnings=[*capture_warnings(captures), *report.warnings],
    )
    return found.dataset, found.mined, report, rules


def _measure(dataset: Dataset, mined: Mined, learned: list[LearnedRule], run: _Run) -> tuple[LearnReport, RuleSet]:
    run.progress("Measuring", None)
    selection, settings = mined.selection, run.settings
    written = run.written(learned, dataset)
    written = settle_rules(run.pack, written) if run.pack else written
    rules = replace(parse_rules(rule.text for rule in written), by=tuple(settings.by), window=settings.seconds or None)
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


def _model(dataset: Dataset, mined: Mined, rules: RuleSet, seed: int) -> Model:
    training = dataset.training
    benign = np.flatnonzero(training.classes == BENIGN)
    chances = training.weights[benign] / training.weights[benign].sum()
    rows = np.random.default_rng(seed).choice(benign, min(REFERENCE_ROWS, len(benign)), replace=False, p=chances)
    briefing = briefing_for(dataset.features, training.values, dataset.schema, rules)
    forest = mined.inputs.forest.stored
    return Model(dataset.features, dataset.derived, forest, training.values[rows], mined.threshold, briefing)


def _write(pack: Path, result: LearnResult, dataset: Dataset, techniques: Techniques) -> list[str]:
    report = result.report
    used = dict.fromkeys(field for rule in result.rules.rules for field in rule.derived)
    manifest = {
        "schema": dataset.schema.name if dataset.schema else None,
        "derived": [{"name": field.name, **asdict(field)} for field in used],
        "settings": report.settings,
        "budget": report.budget.status,
        "data": {key: getattr(report.data, key) for key in ("sources", "synthetic", "rows", "fingerprint")},
        "fields": field_profile(dataset.train.events.table, dataset.fields.source_names.values()),
    }
    files: dict[str, str | bytes] = {rule.file: rule.yaml for rule in report.rules}
    files["techniques.yml"] = techniques.text_for([found.name for found in report.classes])
    files["model.npz"] = result.model.to_bytes()
    files["report.json"] = orjson.dumps(learn_json.as_dict(report), option=orjson.OPT_SERIALIZE_NUMPY) + b"\n"
    files["report.html"] = learn_html.render(report)
    return write_pack(pack, manifest=manifest, source_names=dataset.fields.source_names, files=files)
