"""The leak guard: which fields rules may be learned on, and why the others are left out."""

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from types import MappingProxyType

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.core.features import Feature, spelling_key
from rulegen.core.names import plain_names
from rulegen.core.notes import Note
from rulegen.core.schemas import FieldMapping, Schema, map_field, name_key
from rulegen.core.table import Lists, Numbers, Table, Texts
from rulegen.core.wording import first_few
from rulegen.data.fields.leaks import LabelCopies, label_suspicion, separation_notes
from rulegen.data.fields.levels import code_levels, flag_levels
from rulegen.data.fields.roles import RoleGuess, field_role
from rulegen.data.labels.cases import Cases
from rulegen.data.reading import ZEEK_LOG
from rulegen.data.text.local_names import LocalNames

# A field is left out with a `Note`, whose code may be one of these roles, "ignored", "unmapped", "suspected", "empty".
GUARDED_ROLES = {
    "identifier": "an identifier",
    "time": "a time",
    "label": "another label",
    "collector": "describes the collector",
    "cased_text": "text whose letter case matters",
    "text": "text that is not a code",
}


@dataclass(frozen=True)
class FieldChoice:
    features: tuple[Feature, ...]
    source_names: dict[str, str]  # a feature's name -> its name in the data
    left_out: dict[str, Note]  # name in the data -> why
    notes: list[str]
    texts: tuple[str, ...] = ()  # of those left out, the ones whose tokens may be learned on
    names: LocalNames = LocalNames()  # noqa: RUF009


def guarded(role: str, evidence: str) -> Note:
    """Why a field in this role is left out."""
    return Note(GUARDED_ROLES[role] + (f" ({evidence})" if evidence else ""), role)


def choose_fields(
    table: Table,
    cases: Cases,
    schema: Schema | None,
    *,
    label: str,
    use: Sequence[str] = (),
    ignore: Sequence[str] = (),
    target: Schema | None = None,
    barred: Mapping[str, str] = MappingProxyType({}),
) -> FieldChoice:
    """`barred` gives further fields to leave out, each with its reason. `use` overrides it."""
    plain = {name: rule_name for name, rule_name in plain_names(table.columns).items() if name != ZEEK_LOG}
    forced, ruled_out = _overrides(plain, label, use, ignore, barred)
    named = {pattern.strip().lower() for pattern in use}  # a glob does not bring in a credential
    forced = {
        name
        for name in forced
        if {name.lower(), plain[name].lower()} & named or not field_role(table, name, schema).private
    }
    features: dict[str, Feature] = {}
    left_out: dict[str, Note] = {}
    notes: list[str] = []
    mapped_from: dict[str, str] = {}
    suspected: dict[str, list[str]] = {}
    copies = LabelCopies(table, cases, schema, label)
    for name in in_fixed_order(plain):
        outcome = ruled_out.get(name) or _feature(table, name, plain[name], cases, schema, target, name in forced)
        is_text = isinstance(outcome, Note) and outcome.code == "text"
        if (is_text or isinstance(outcome, Feature)) and name not in forced and (why := copies.reason(name, is_text)):
            outcome = guarded("label", why)
        mapping = map_field(name, schema, target) if target and isinstance(outcome, Feature) else None
        if mapping and mapped_from.setdefault(mapping.field, name) != name:
            outcome = Note(f"the same field as {mapped_from[mapping.field]}")
        if isinstance(outcome, Feature):
            features[name] = outcome
            continue
        left_out[name] = outcome
        if name in forced:
            notes.append(f"{name} is left out in spite of --use: {outcome}.")
        elif outcome.code == "suspected":
            suspected.setdefault(outcome, []).append(name)
    for reason, (first, *more) in suspected.items():
        if more:
            notes.append(f"{first_few([first, *more], 4)} are left out, each {reason}. --use brings a field back.")
        else:
            notes.append(f"{first} is left out, {reason}. If it is a real measure, add --use {plain[first]}.")
    copied = [name for name, reason in left_out.items() if reason.code == "label"]
    if copied and label:
        notes.append(
            f"Left out, as a rule would only restate {label}: {first_few(copied, 6)}. --use brings a field back."
        )
    texts = tuple(
        name
        for name, reason in left_out.items()
        if reason.code == "text"
        and isinstance(table.columns[name], Texts)
        and (target is None or map_field(name, schema, target))
    )
    if not features and not texts:
        raise BadInput(_nothing_left(left_out, target))
    chosen = tuple(features.values())
    notes += separation_notes(chosen, table, cases)
    return FieldChoice(chosen, {plain[name]: name for name in features}, left_out, notes, texts)


def in_fixed_order(names: Iterable[str]) -> list[str]:
    """By name alone. A seeded search depends on the order, which must not change with an export or a schema's file."""
    return sorted(names, key=lambda name: (name_key(name), name))


def _overrides(
    plain: dict[str, str], label: str, use: Sequence[str], ignore: Sequence[str], barred: Mapping[str, str]
) -> tuple[set[str], dict[str, Note]]:
    """The fields forced in, and those ruled out with the reason. A name beats a glob; otherwise `ignore` wins."""
    used, ignored = _matching(use, plain, "--use"), _matching(ignore, plain, "--ignore")
    labels = [name for name in plain if name_key(name) == name_key(label)]
    for name in (name for name, by_name in used.items() if by_name):
        if name in labels:
            raise BadInput(
                f"--use {name}: that is the label, and a rule on it would detect nothing. Remove the option."
            )
        if ignored.get(name):
            raise BadInput(f"{name!r} is given to both --use and --ignore. Remove one of them.")
    forced = {name for name, by_name in used.items() if (by_name or name not in ignored) and name not in labels}
    reasons = {name_key(name): Note.of(reason) for name, reason in barred.items()}
    ruled_out = {name: reasons[name_key(name)] for name in plain if name_key(name) in reasons}
    ruled_out |= dict.fromkeys(ignored, Note("left out by --ignore", "ignored")) | dict.fromkeys(
        labels, Note("the label")
    )
    return forced, {name: reason for name, reason in ruled_out.items() if name not in forced}


def _matching(patterns: Sequence[str], plain: dict[str, str], option: str) -> dict[str, bool]:
    """Each matching field, and whether it was named outright."""
    found: dict[str, bool] = {}
    for pattern in patterns:
        glob = pattern.strip().lower()
        spellings = {name: (name.lower(), rule_name.lower()) for name, rule_name in plain.items()}
        named = [name for name in plain if glob in spellings[name]]
        matched = named or [name for name in plain if any(fnmatchcase(text, glob) for text in spellings[name])]
        if not matched:
            close = difflib.get_close_matches(pattern, list(plain), 3)
            advice = f"Did you mean {', '.join(map(repr, close))}?" if close else "Check its spelling in the data."
            raise BadInput(f"{option} {pattern!r} matches no field. {advice}")
        found |= {name: bool(named) or found.get(name, False) for name in matched}
    return found


def _feature(
    table: Table, name: str, rule_name: str, cases: Cases, schema: Schema | None, target: Schema | None, forced: bool
) -> Feature | Note:
    """The field as a feature, or why it is none."""
    verdict = field_role(table, name, schema)
    if verdict.role in GUARDED_ROLES and not forced:
        return guarded(verdict.role, verdict.evidence)
    mapping = map_field(name, schema, target) if target else FieldMapping(name)
    if mapping is None:
        return Note(f"has no equivalent in {target and target.title}", "unmapped")
    column = table.columns[name]
    if isinstance(column, Lists):
        return Note("holds several values per event")
    if sameness := _sameness(column):
        return sameness
    feature = _typed(rule_name, column, verdict, cases.classes, mapping)
    if feature.kind == "code" and not feature.levels:
        return Note("has no value that a rule could name" + (f" in {target.title}" if target else ""))
    suspicion = None if forced or verdict.understood else label_suspicion(feature, column, cases.classes)
    return Note(f"suspected of being a label: {suspicion}", "suspected") if suspicion else feature


def _sameness(column: Numbers | Texts) -> Note | None:
    missing = np.isnan(column.values) if isinstance(column, Numbers) else column.codes < 0
    if missing.all():
        return Note("always empty", "empty")
    if isinstance(column, Numbers):
        constant = (column.values == column.values[0]).all()
    else:
        few = len(column.values) <= 3  # one word in several letter cases
        constant = (column.codes == column.codes[0]).all() or (few and len(set(map(spelling_key, column.values))) == 1)
    return Note("constant") if constant and not missing.any() else None


def _typed(
    name: str, column: Numbers | Texts, verdict: RoleGuess, classes: np.ndarray, mapping: FieldMapping
) -> Feature:
    ordered = verdict.role in ("time", "label", "collector") and isinstance(column, Numbers)  # only under --use
    if verdict.role == "measure" or (ordered and not flag_levels(column)):
        return Feature(name, "number")
    levels = flag_levels(column) if verdict.role != "code" else None
    if levels and all(mapping.value(level) is not None for level in levels):
        return Feature(name, "flag", levels)
    return Feature(name, "code", code_levels(column, classes, lambda value: mapping.value(value) is not None))


def _nothing_left(left_out: dict[str, Note], target: Schema | None) -> str:
    reasons = Counter(reason.split(" (")[0] for reason in left_out.values())
    summary = "; ".join(
        f"{', '.join([name for name, full in left_out.items() if full.startswith(reason)][:4])}"
        f"{', ...' if count > 4 else ''}: {reason}"
        for reason, count in reasons.most_common()
    )
    way_out = "Map your fields in a site profile, or drop --for" if target else "Force a field in with --use"
    return f"No field is left to learn on ({summary}). {way_out}."
