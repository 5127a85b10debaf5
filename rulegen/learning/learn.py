"""`learn`: labelled events in, a measured pack of Sigma rules out."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rulegen.core.errors import BadInput
from rulegen.core.progress import Progress, silent
from rulegen.data.options import DEFAULTS
from rulegen.data.read import Data, ReadOptions
from rulegen.jit import saying_when_compiling
from rulegen.learning.dataset.labelling import DetectorLabels, with_fidelity
from rulegen.learning.dataset.prepare import prepare
from rulegen.learning.dataset.views import RuleView
from rulegen.learning.draft import PackDraft, draft_pack
from rulegen.learning.existing import Existing
from rulegen.learning.findings.points import report_on_points
from rulegen.learning.findings.reporting import report_on
from rulegen.learning.findings.results import LearnReport
from rulegen.learning.host.learn import learn_host_rules
from rulegen.learning.labelled import learn_from_labels
from rulegen.learning.learner import Learned, LearnJob
from rulegen.learning.mine import forest_only
from rulegen.learning.points import LearnedPoints, learn_points
from rulegen.learning.points_pack import check_pack, draft_points
from rulegen.learning.recordings import read_recordings
from rulegen.learning.redaction import Redaction
from rulegen.learning.relearning.current import CurrentRules
from rulegen.learning.result import LearnResult, store, stored_model
from rulegen.learning.settings import Settings, SplitKind, several
from rulegen.learning.traffic import learn_traffic_rules
from rulegen.learning.unlabelled.learn import learn_without_labels
from rulegen.rules.pack.pack import check_destination
from rulegen.rules.sigma.load import RulePaths, RuleSet
from rulegen.rules.sigma.techniques import load_techniques

PathLike = str | os.PathLike[str]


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
    steps: Sequence[int | str] = (),
    out: PathLike | None = None,
    existing: RuleSet | RulePaths | None = None,
    test: Data | None = None,
    background: Data | None = None,
    benign: Sequence[str] = (),
    weight: str | None = None,
    use: Sequence[str] = (),
    ignore: Sequence[str] = (),
    target: str | None = None,
    derive: bool = False,
    per_event: bool = False,
    points: bool = False,
    methods: Sequence[str] = Settings.methods,
    refine: bool = Settings.refine,
    compare: bool = False,
    max_fpr: float = Settings.max_fpr,
    max_conditions: int = Settings.max_conditions,
    max_alerts_per_day: float | None = None,
    suppress: str = Settings.suppress,
    by: Sequence[str] = (),
    window: str | None = None,
    item: str | None = None,
    split: SplitKind = Settings.split,
    seed: int = Settings.seed,
    techniques: PathLike | None = None,
    synthetic: bool = False,
    options: ReadOptions = DEFAULTS,
    progress: Progress = silent,
) -> LearnResult:
    """Learn Sigma rules, and measure them on events that the learner has not seen.

    Nothing is written unless all steps succeed. If `out` is a pack already, its rules stay unless a change gains more
    than noise, and `report.changes` says what changed.

    Args:
        data: Files, folders, a `siem://` address, a DataFrame or an Arrow table.
        label: The field that says benign, or names the attack.
        incidents: In place of `label`, a table of attacks with entity, start, end and name.
        detector: In place of `label`, a model to imitate (`--distil`): an ONNX file, a scikit-learn estimator or a
            function.
        inputs: The fields that `detector` reads, in its order.
        threshold: The score above which `detector` alerts.
        attack: In place of `data`, captures of an attack, one in each file.
        baseline: With `attack`, logs of the same kind without the attack. Alone, unlabelled flows or DNS queries, for
            which simulated attacks give behaviour rules, and `report.site` gives leads.
        focus: Tests such as `FIELD=VALUE`. Only those events are learned on, and the tests stay in the rules.
        steps: With `attack` on host or cloud logs, the numbers of the steps to write rules for (`--step`).
        out: The folder to write the pack to, or a pack to bring up to date.
        existing: Your own Sigma rules. Only what they miss is learned.
        test: Events to measure on. All of `data` is then learned from.
        background: Unlabelled local traffic, to find noisy rules with.
        benign: Labels that mean benign, besides the usual words.
        weight: The field that says how many events each row stands for.
        use: Fields to learn on although they look like leaks of the label. Globs are allowed.
        ignore: Fields to leave out. Globs are allowed.
        target: Use only the fields that this schema has (`--for`): `cim`, `ecs` or a profile.
        derive: Add ratios and differences of fields. Lucene cannot run such rules.
        per_event: Keep to rules on single events, which Lucene can run. Otherwise events with times and parties also
            give rules on what an entity does over time, and on the shape of DNS names.
        points: Learn signals with whole points, which alert only when their sum reaches a threshold. They add up
            within an event, or over a `window`. With `existing` or `item`, they are your own rules or alert types.
        methods: The methods that propose rules.
        refine: If false, the methods' rules stay as they were proposed.
        compare: Also refine each method alone, for the report.
        max_fpr: The share of benign events that the rules may hit. 1 lifts the limit.
        max_conditions: The most conditions in the whole pack.
        max_alerts_per_day: The false alerts a day that the whole pack may raise.
        suppress: How long an alert silences its entity.
        by: The fields that name the entity, such as the host.
        window: Learn counts of each entity's events in spans of this length, such as `5m`.
        item: With `window`, learn which values of this field occur together.
        split: Without `test`, hold out the latest rows of each class (`auto`), the latest of all (`time`), or `random`
            ones.
        seed: The same input and seed give the same result.
        techniques: A file with your own table from labels to ATT&CK tags.
        synthetic: Say in the pack that the data is simulated.
        options: How to read files: encoding, delimiter, decimal mark, time format and time zone.
        progress: Called with the name of the current step and the share of it that is done, or None.

    Returns:
        The `rules`, which `backtest` and `compile_rules` take, the `report` with their figures, and the `model`.
        Rules from recordings of hosts or cloud accounts have no model.

    Example:
        >>> learned = learn("flows.csv", label="label", methods=["paths"])
        >>> backtest(learned.rules, "flows.csv", label="label").overall["recall"] > 0.9
        True
    """
    settings = Settings.of(locals())
    labels = None
    if detector is None:
        _check_sources(settings, data, incidents, attack, baseline, {"--test": test, "--background": background})
    elif (
        data is None or settings.benign or any(one is not None for one in (label, incidents, attack, baseline, weight))
    ):
        raise BadInput("--distil labels DATA itself. Name DATA, and no --label, --benign, --weight or other labels.")
    else:
        labels = DetectorLabels(detector, several(inputs), threshold)
    if points:
        _check_points(settings, data, existing)
    pack = None if out is None else Path(out)
    if pack:
        check_destination(pack)
    current = CurrentRules.at(pack)  # first, so that any later change to the pack is noticed when it is written
    check_pack(current, points)
    table = load_techniques(None if techniques is None else Path(techniques), pack)
    theirs = None if existing is None else Existing.read(existing, pack)
    job = LearnJob(settings, table, synthetic, current, theirs, progress)
    with saying_when_compiling(progress):
        if data is None and attack is None:
            assert baseline is not None
            return finish(learn_without_labels(baseline, options, job), job, pack)
        if data is None:
            assert attack is not None and baseline is not None
            recordings = read_recordings(attack, baseline, options, settings.seed, progress).for_pack(current)
            if recordings.has_actions:
                return finish(learn_host_rules(recordings, job), job, pack)
            return finish(learn_traffic_rules(recordings, options, job), job, pack)
        dataset = prepare(
            data,
            settings,
            test=test,
            background=background,
            incidents=incidents,
            labels=labels,
            existing=job.existing,
            current=job.current,
            options=options,
            progress=progress,
        )
        if points:
            return _finish_points(learn_points(dataset, job, () if labels is None else ("*",)), job, pack, bool(labels))
        if labels is None:
            return finish(learn_from_labels(dataset, job), job, pack)
        found = learn_from_labels(dataset, job, vouched=("*",))  # to explain a detector takes all the numbers it reads
        return finish(replace(found, annotate=lambda report, *_: with_fidelity(report)), job, pack)


def finish(found: Learned, job: LearnJob, pack: Path | None) -> LearnResult:
    """Any learner's rules, set against the pack's own, measured, reported and stored."""
    job = replace(job, settings=replace(job.settings, by=found.by))
    draft = draft_pack(found, job)
    report = report_on(found, draft, job)
    if found.annotate:
        report = found.annotate(report, draft.bound, {one.place for one in draft.members if one.place is not None})
    return _stored(found, draft, report, job, pack, has_model=not found.is_authored)


def _finish_points(scored: LearnedPoints, job: LearnJob, pack: Path | None, imitates: bool) -> LearnResult:
    job = replace(job, settings=replace(job.settings, by=scored.found.by))
    draft = draft_points(scored, job)
    report = report_on_points(scored, draft, job)
    has_model = not isinstance(scored.found.dataset.view, RuleView)
    return _stored(scored.found, draft.pack, with_fidelity(report) if imitates else report, job, pack, has_model)


def _stored(
    found: Learned, draft: PackDraft, report: LearnReport, job: LearnJob, pack: Path | None, has_model: bool
) -> LearnResult:
    rules, vouched = draft.rules, (*job.settings.use, *found.vouched)
    redaction = Redaction.of(found.dataset, found.mining, vouched, (rule.condition for rule in rules.rules))
    mined = (found.mining or forest_only(found.dataset, job.settings)) if has_model else None
    model = stored_model(redaction, mined, rules, job.settings.seed) if mined else None
    result = LearnResult(redaction.report(report), rules, model)
    if pack:
        job.progress("Writing the pack", None)
        result.report.warnings.extend(store(pack, result, redaction, draft, job))
    return result


def _check_points(settings: Settings, data: Data | None, existing: object) -> None:
    if data is None:
        raise BadInput("--points needs labels: name DATA with --label FIELD or --incidents FILE.")
    if settings.item is not None and existing is not None:
        raise BadInput("--points scores either alert types (--item) or your rules (--existing). Leave one out.")
    if existing is not None and settings.focus:
        raise BadInput(
            "--points keeps your --existing rules as they are, so --focus cannot stay in them. Leave it out."
        )


def _check_unlabelled(settings: Settings, data: Data | None, more: dict[str, Data | None]) -> None:
    if data is not None:
        raise BadInput("Each file needs its own --baseline in front. Repeat the option, or name a folder.")
    if settings.per_event:
        raise BadInput("--baseline alone learns rules on behaviour over time. Leave out --per-event.")
    others = ("label", "benign", "weight", "by", "derive", "compare", "split", "focus", "steps", "use")
    given = [
        f"--{name.replace('steps', 'step')}" for name in others if getattr(settings, name) != getattr(Settings, name)
    ]
    given += [option for option, value in more.items() if value is not None]
    if given:
        raise BadInput(f"{given[0]} needs labels or --attack, and does not go with --baseline alone. Leave it out.")


def _check_sources(
    settings: Settings,
    data: Data | None,
    incidents: Data | None,
    attack: Data | None,
    baseline: Data | None,
    more: dict[str, Data | None],
) -> None:
    if attack is None and baseline is None:
        if settings.steps:
            raise BadInput("--step picks among the steps of --attack captures. Leave it out.")
        if data is None:
            raise BadInput("No data was given. Name DATA, or give --attack DATA and --baseline DATA.")
        if (settings.label is None) == (incidents is None):
            raise BadInput(
                "Say where the labels come from: either --label FIELD or --incidents FILE. "
                "With neither, give --baseline DATA, alone or with --attack DATA."
            )
        return
    if attack is None:
        return _check_unlabelled(settings, data, {"--incidents": incidents, **more})
    if baseline is None:
        raise BadInput("--attack and --baseline go together: captures of the attack, and logs without it.")
    if data is not None:
        raise BadInput("Each file needs its own --attack or --baseline in front. Repeat the option, or name a folder.")
    others = ("label", "benign", "weight", "by", "derive", "compare", "max_alerts_per_day", "split")
    given = [f"--{name.replace('_', '-')}" for name in others if getattr(settings, name) != getattr(Settings, name)]
    given += [option for option, value in {"--incidents": incidents, **more}.items() if value is not None]
    if given:
        raise BadInput(f"{given[0]} is for labelled events, and does not go with --attack. Leave it out.")
