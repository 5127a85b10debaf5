"""Edits to files that are in a pack already. Each changes only what it must, and keeps what people wrote."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Any

from rulegen.core.conditions import And, Condition, any_of, fields_of
from rulegen.rules.example_checks import without_filters
from rulegen.rules.filters import named_rules
from rulegen.rules.learned import LearnedCorrelation, LearnedRule, signed_tests
from rulegen.rules.plain_yaml import OneLine, Quoted
from rulegen.rules.rule import Rule
from rulegen.rules.sigma_yaml import read_documents
from rulegen.rules.techniques import Techniques
from rulegen.rules.write import FALSE_POSITIVE_STARTS, logic_checksum
from rulegen.rules.yaml_edit import edited

HAND_WRITTEN = "hand-written"
_PROVENANCE = ("class", "also_catches", "method", "proposed", "changes", "training_cases")

Document = dict[str, Any]


def provenance(document: Mapping[str, Any]) -> Mapping[str, Any]:
    section = document.get("rulegen")
    return section if isinstance(section, Mapping) else {}


def as_learned(rule: Rule) -> LearnedRule | None:
    """A rule as the writer would take it, without its filters. None for logic that no learned rule has."""
    rule, facts = without_filters(rule), provenance(rule.document)
    bases = tuple(_conjunction(part.condition) for part in rule.parts)
    try:
        for base in bases:
            signed_tests(base)
    except (TypeError, ValueError):
        return None
    bases = tuple(map(_in_written_order, bases, rule.parts))
    counting, correlation = rule.correlation, None
    if counting:
        (operator, bound), *others = counting.condition
        is_temporal = counting.kind == "temporal"
        if others or (bound != len(bases) if is_temporal else operator != "gt"):
            return None
        more_than = None if is_temporal else int(bound)
        correlation = LearnedCorrelation(
            counting.kind, bases, counting.group_by, counting.seconds, more_than, counting.field
        )
    cases = facts.get("training_cases")
    return LearnedRule(
        condition=any_of(bases),
        correlation=correlation,
        attack=str(facts.get("class", "")),
        method=str(facts.get("method", HAND_WRITTEN)),
        proposed=facts.get("proposed") and str(facts["proposed"]),
        changes=[str(change) for change in _as_list(facts.get("changes"))],
        precision=1.0,
        training_cases=cases if isinstance(cases, int) else 0,
        also_catches=[],
        logsource=rule.logsource,
    )


def revised(text: str, was: str, new: str, rule: LearnedRule, titles: Collection[str], today: date) -> str:
    """The file `text` with the logic of the file `new`, which holds `rule`.

    `was` is what would be written for its old logic, and `titles` what that could be called. What differs from
    those is a person's, and stays.
    """
    documents, generated, wanted = map(read_documents, (text, was, new))
    old_title = str(documents[-1].get("title"))
    title = wanted[-1]["title"] if re.sub(r" \(\d+\)$", "", old_title) in titles else old_title
    result = []
    for document, before, after in zip(documents, generated, wanted, strict=True):
        changes = {"derived": after.get("derived"), "detection": _quoted(after.get("detection"))}
        changes["title"] = str(document.get("title")).replace(old_title, title)
        changes["description"] = _reworded(document.get("description"), before["description"], after["description"])
        if "fields" in document:
            changes["fields"] = _merged(document["fields"], before.get("fields", []), after.get("fields", []))
        if "correlation" in after:
            changes["correlation"] = {
                **document["correlation"],
                **after["correlation"],
                "rules": document["correlation"]["rules"],
            }
        if "falsepositives" in after and (notes := _as_list(document.get("falsepositives"))):
            ours = [note for note in notes if str(note).startswith(FALSE_POSITIVE_STARTS)]
            changes["falsepositives"] = _merged(notes, ours, after["falsepositives"] if ours else [])
        if "rulegen" in after:
            checksum = logic_checksum(rule, str(document["id"]))
            changes["rulegen"] = _provenance(document["rulegen"], before["rulegen"], after["rulegen"], checksum)
        result.append(_modified(_with(document, changes), today))
    return edited(text, result)


def retired(text: str, reason: str, today: date) -> str:
    *bases, rule = (_modified({**document, "status": "deprecated"}, today) for document in read_documents(text))
    return edited(text, [*bases, {**rule, "rulegen": _with(dict(provenance(rule)), {"retired": reason}, "class")}])


def succeeding(text: str, ids: Sequence[str]) -> str:
    """A new rule's file, with the rules that it replaces."""
    *bases, rule = read_documents(text)
    return edited(text, [*bases, _with(rule, {"related": [{"id": id, "type": "obsolete"} for id in ids]}, "id")])


def with_technique(text: str, techniques: Techniques) -> str:
    """For a file that no person has edited."""
    *bases, rule = read_documents(text)
    technique = techniques.of(str(provenance(rule).get("class")))
    changes = {"tags": list(technique.tags) or None, "level": technique.level or "medium"}
    changed = _with(rule, changes, "modified" if "modified" in rule else "date")
    return text if changed == rule else edited(text, [*bases, changed])


def extended_filters(text: str, names: Collection[str], ids: Sequence[str]) -> str:
    """Each filter in the text that is for one of these names is then for the ids too."""
    documents = read_documents(text)
    for document in documents:
        if isinstance(document, dict) and "filter" in document and (named_rules(document) or set()) & set(names):
            document["filter"]["rules"] = list(dict.fromkeys([*_as_list(document["filter"]["rules"]), *ids]))
    return text if documents == read_documents(text) else edited(text, documents)


def _conjunction(condition: Condition) -> And:
    return condition if isinstance(condition, And) else And((condition,))


def _in_written_order(tests: And, rule: Rule) -> And:
    """A detection holds its negated tests last, but `fields` has the order that the title and description follow."""
    places = {str(name): at for at, name in enumerate(_as_list(rule.document.get("fields")))}
    return And(tuple(sorted(tests.parts, key=lambda test: places.get(next(iter(fields_of(test)), ""), len(places)))))


def _reworded(description: Any, before: str, after: str) -> Any:
    """The generated account of the logic is replaced, wherever it stands among a person's words."""
    old, new = (sentence.partition(", as learned from ")[0] + "," for sentence in (before, after))
    if not isinstance(description, str):
        return description
    found = description.partition(", as learned from ")[0] + ","
    # The order of one field's tests is lost in reading a rule back.
    is_reordered = sorted(re.findall(r"[^\s,]+", found)) == sorted(re.findall(r"[^\s,]+", old))
    return description.replace(found if is_reordered else old, new)


def _provenance(own: Document, before: Document, after: Document, checksum: str) -> Document:
    had: Document = own["examples"] if isinstance(own.get("examples"), dict) else {}
    old, new = before.get("examples", {}), after.get("examples", {})
    examples = {
        key: [
            OneLine(_quoted(example)) if isinstance(example, dict) else example
            for example in _merged(had.get(key), old.get(key, []), new.get(key, []))
        ]
        for key in dict.fromkeys([*new, *had])
    }
    changes = {key: after.get(key) for key in _PROVENANCE}
    return _with(own, {**changes, "checksum": checksum, "examples": examples or None})


def _quoted(section: Any) -> Any:
    """As the writer has a detection's values, which reading them back forgets."""
    if isinstance(section, dict):
        return {key: value if key == "condition" else _quoted(value) for key, value in section.items()}
    if isinstance(section, list):
        return [_quoted(item) for item in section]
    return Quoted(section) if isinstance(section, str) else section


def _merged(own: Any, before: Sequence[Any], after: Sequence[Any]) -> list[Any]:
    """The new generated items, then those that a person added."""
    return [*after, *(item for item in _as_list(own) if item not in before and item not in after)]


def _modified(document: Document, today: date) -> Document:
    if str(document.get("date")) == today.isoformat():
        return document
    return _with(document, {"modified": today}, "date")


def _with(document: Document, changes: Mapping[str, Any], after: str | None = None) -> Document:
    """None removes a key. New keys follow `after`, or come last."""
    keys = list(document)
    place = keys.index(after) + 1 if after in keys else len(keys)
    keys[place:place] = [key for key in changes if key not in document]
    values = {**document, **changes}
    return {key: values[key] for key in keys if key not in changes or values[key] is not None}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
