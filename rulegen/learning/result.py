"""What `learn` returns, and the pack that stores it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

from rulegen.core.kinds import row_kinds
from rulegen.core.model import Model
from rulegen.data.fields.profile import field_profile
from rulegen.data.labels.cases import BENIGN
from rulegen.explaining.stored_model import blurred, metadata_for
from rulegen.learning.draft import BASIS, PackDraft
from rulegen.learning.findings.results import LearnReport
from rulegen.learning.learner import LearnJob
from rulegen.learning.mine import MiningResult
from rulegen.learning.redaction import Redaction
from rulegen.learning.relearning.current import CLASSES
from rulegen.learning.relearning.purge import Purge
from rulegen.learning.relearning.seen import SEEN_FIELDS
from rulegen.mining.forest import train_forest
from rulegen.mining.selection.per_class import FEWEST_CASES
from rulegen.report import learn_html
from rulegen.rules.match.scope import rows_seen
from rulegen.rules.pack.measured_logic import MEASURED, measured_logic
from rulegen.rules.pack.pack import MODEL_FILE, REPORT_HTML, REPORT_JSON, SEEN_FILE, UNSCOPED, Pack
from rulegen.rules.pack.secrets import MINIMAL
from rulegen.rules.pack.update import write_pack
from rulegen.rules.sigma.load import RuleSet

REFERENCE_ROWS = 1000


@dataclass(frozen=True)
class LearnResult:
    report: LearnReport
    rules: RuleSet  # read back from their YAML; `backtest` and `compile_rules` take them
    model: Model | None  # None for rules from recordings of hosts or cloud accounts


def stored_model(redaction: Redaction, mined: MiningResult, rules: RuleSet, seed: int) -> Model:
    """The forest that proposed the rules, or one that is trained anew without the values that the pack may not hold."""
    dataset, training = redaction.dataset, redaction.training
    forest, threshold = mined.inputs.forest, mined.threshold
    if training is not dataset.training:
        forest = train_forest(training, seed)
        threshold = forest.threshold(mined.max_fpr)
    benign = np.flatnonzero(training.classes == BENIGN)
    chances = training.weights[benign] / training.weights[benign].sum()
    rows = np.random.default_rng(seed).choice(benign, min(REFERENCE_ROWS, len(benign)), replace=False, p=chances)
    features, names = training.features, {feature.name for feature in training.features}
    return Model(
        features,
        tuple(one for one in dataset.derived if one.name in names),
        forest.stored,
        blurred(features, training.values[rows], redaction.quotable),
        threshold,
        metadata_for(features, training.values, dataset.schema, rules),
        is_minimal=True,
    )


def store(pack: Path, result: LearnResult, redaction: Redaction, draft: PackDraft, job: LearnJob) -> list[str]:
    report, current, decision, dataset = result.report, job.current, draft.decision, redaction.dataset
    if current and report.changes and report.changes.is_repeat and current.pack.is_whole and current.pack.is_current:
        return []
    # Rules that stay as they were have learned nothing from this data.
    seen = current.seen if current and not (decision.added or decision.revised) else dataset.seen
    if current and current.learned_rules and not current.seen:
        seen = None  # it would be incomplete
    classes = {found.name for found in report.classes if found.training_cases >= FEWEST_CASES}
    used = dict.fromkeys(field for rule in result.rules.rules for field in rule.derived)
    events = dataset.train.events
    events = events.take(np.flatnonzero(rows_seen(result.rules.rules, row_kinds(events.as_stored))))
    tested = [rule.source_names.get(field, field) for rule in result.rules.rules for field in rule.fields]
    kept = {feature.field for feature in redaction.training.features} | redaction.tested
    fields = [
        source
        for name, source in dataset.fields.source_names.items()
        if name in kept or redaction.quotable.is_plain(name)
    ]
    manifest = {
        "schema": draft.schema,
        "derived": [field.entry for field in used],
        "settings": report.settings,
        "budget": report.budget.status,
        MEASURED: measured_logic(result.rules.rules),
        MINIMAL: True,
        "data": {key: getattr(report.data, key) for key in ("sources", "synthetic", "rows", "fingerprint")},
        "fields": field_profile(
            events.table, dict.fromkeys([*fields, *tested]), events.cases.classes == BENIGN, redaction.quotable
        ),
        CLASSES: sorted(classes | (current.classes if current else set())),
        BASIS: draft.basis,
    }
    if unscoped := sorted(part.id for rule in result.rules.rules for part in rule.parts if not part.is_scoped):
        manifest[UNSCOPED] = unscoped
    files: dict[str, str | bytes] = dict(draft.files)
    if seen:
        manifest[SEEN_FIELDS], files[SEEN_FILE] = list(seen.fields), seen.marks.tobytes()
    if result.model or report.points:
        files["techniques.yml"] = job.techniques.text_for([found.name for found in report.classes])
    if result.model:
        files[MODEL_FILE] = result.model.to_bytes()
    files[REPORT_JSON] = orjson.dumps(report.as_dict(), option=orjson.OPT_SERIALIZE_NUMPY) + b"\n"
    files[REPORT_HTML] = learn_html.render(report)
    new_names = Purge(current, dataset).new_names if current else {}
    for old, new in new_names.items():  # written in place and then moved, so that they stay the user's files
        files[old] = files.pop(new)
    base = current.pack if current else Pack(pack)
    return write_pack(base, manifest=manifest, source_names=dataset.fields.source_names, files=files, renamed=new_names)
