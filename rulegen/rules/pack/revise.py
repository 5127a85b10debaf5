"""Edits to files that are in a pack already. Each changes only what it must, and keeps what people wrote."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from textwrap import indent
from typing import Any

import yaml

from rulegen.core.conditions import And, Condition, any_of, fields_of
from rulegen.core.errors import BadInput
from rulegen.rules.match.examples import without_filters
from rulegen.rules.rule import Rule
from rulegen.rules.sigma.documents import OneLine, Quoted, read_documents, yaml_text
from rulegen.rules.sigma.filters import named_rules
from rulegen.rules.sigma.learned import RECORDING, LearnedCorrelation, LearnedMeasure, LearnedRule, signed_tests
from rulegen.rules.sigma.techniques import Techniques
from rulegen.rules.sigma.write import FALSE_POSITIVE_STARTS, logic_checksum

HAND_WRITTEN = "hand-written"
_PROVENANCE = ("nature", "windows", "class", "also_catches", "method", "proposed", "changes", "training_cases")

Document = dict[str, Any]


def provenance(document: Mapping[str, Any]) -> Mapping[str, Any]:
    section = document.get("rulegen")
    return section if isinstance(section, Mapping) else {}


def as_learned(rule: Rule) -> LearnedRule | None:
    """A rule as the writer would take it, without its filters. None for logic that no learned rule has."""
    rule, facts = without_filters(rule), provenance(rule.document)
    if facts.get("method") == RECORDING:  # its wording and layout are its own
        return None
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
        if counting.kind not in ("event_count", "value_count", "value_sum", "temporal") or bound % 1:
            return None
        if others or (bound != len(bases) if is_temporal else operator != "gt"):
            return None
        more_than = None if is_temporal else int(bound)
        also = []
        for one, part, events in zip(counting.also, rule.parts[1:], bases[1:], strict=False):
            (side, limit), *others = one.condition
            if others or side in ("eq", "neq"):
                return None
            where = None if part.id == rule.parts[0].id else events
            also.append(LearnedMeasure(one.kind, side, limit, one.field, where))  # type: ignore[arg-type]
        bases = bases[: len(counting.bases)]
        correlation = LearnedCorrelation(
            counting.kind, bases, counting.group_by, counting.seconds, more_than, counting.field, counting.fixed
        )
        correlation = replace(correlation, also=tuple(also))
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
        also_catches=[str(name) for name in _as_list(facts.get("also_catches"))],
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
            for entry, old in zip(
                changes["correlation"].get("also", ()), document["correlation"].get("also", ()), strict=True
            ):
                entry |= {"rule": old["rule"]} if "rule" in old else {}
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


def with_technique(text: str, techniques: Techniques, is_signal: bool = False) -> str:
    """For a file that no person has edited. A signal comes first in its file, and keeps its level."""
    documents, at = read_documents(text), 0 if is_signal else -1
    rule = documents[at]
    facts = provenance(rule)
    technique = techniques.of_all(map(str, [facts.get("class"), *_as_list(facts.get("also_catches"))]))
    changes = {"tags": list(technique.tags) or None, "level": rule.get("level") if is_signal else technique.level}
    documents[at] = _with(rule, changes, "modified" if "modified" in rule else "date")
    return text if documents[at] == rule else edited(text, documents)


def extended_filters(text: str, names: Collection[str], ids: Sequence[str]) -> str:
    """Each filter in the text that is for one of these names is then for the ids too."""
    documents = read_documents(text)
    for document in documents:
        if isinstance(document, dict) and "filter" in document and (named_rules(document) or set()) & set(names):
            document["filter"]["rules"] = list(dict.fromkeys([*_as_list(document["filter"]["rules"]), *ids]))
    return text if documents == read_documents(text) else edited(text, documents)


def with_logsources(text: str, logsources: Mapping[int, Mapping[str, str]], today: date) -> str:
    """`logsources` are by the place of a document in the file. A `definition` among the old keys stays."""
    documents = read_documents(text)
    for place, logsource in logsources.items():
        changes = {**dict.fromkeys(("category", "product", "service")), **logsource}
        changed = {**documents[place], "logsource": _with(documents[place]["logsource"], changes)}
        documents[place] = _modified(changed, today) if "date" in changed else changed
    return edited(text, documents)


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


# Changes values in YAML text, and leaves the comments and the layout of all the rest.


_Splice = tuple[int, int, str]


def edited(text: str, documents: Sequence[Any]) -> str:
    """The text, made to hold these documents in place of those that `read_documents` finds in it."""
    text = text if text.endswith("\n") else text + "\n"
    dumped = "---\n".join(map(yaml_text, documents))
    wanted = read_documents(dumped)
    nodes = [node for node in yaml.compose_all(text, yaml.SafeLoader) if not node.tag.endswith(":null")]
    splices = [
        splice
        for node, *values in zip(nodes, read_documents(text), wanted, documents, strict=True)
        if _is_block(node)
        for splice in _splices(text, node, *values)
    ]
    result = text
    splices.sort(key=lambda splice: splice[:2])
    for start, end, new in reversed(splices):
        result = result[:start] + new + result[end:]
    try:
        if read_documents(result) == wanted:
            return result
    except BadInput:
        pass
    # Anchors, or a whole document in braces, leave no line that can be changed alone.
    return "".join(f"{comment}\n" for comment in _comments(text, 0, len(text), nodes)) + dumped


def _splices(text: str, node: yaml.Node, old: Mapping[Any, Any], new: Any, styled: Any) -> Iterator[_Splice]:
    """`styled` is `new` with the types that say how to write it. A new key follows the one before it in `new`."""
    entries = dict(zip(old, node.value, strict=False))
    margin = " " * node.value[0][0].start_mark.column
    spans = {key: _lines(text, *entry) for key, entry in entries.items()}
    place = min(start for start, _ in spans.values())
    for key in new:
        if key in spans:
            place = spans[key][1]
        else:
            yield place, place, indent(yaml_text({key: styled[key]}), margin)
    for key, (name, value) in entries.items():
        if key in new and new[key] == old[key]:
            continue
        if _is_block(value) and isinstance(new.get(key), Mapping) and new[key]:
            yield from _splices(text, value, old[key], new[key], styled[key])
            continue
        start, end = spans[key]
        lines = yaml_text({key: styled[key]}).splitlines() if key in new else []
        comments = _comments(text, start, end, [name, value])
        if len(lines) == len(comments) == text.count("\n", start, end) == 1:
            lines, comments = [f"{lines[0]}  {comments[0]}"], []
        yield start, end, "".join(f"{margin}{line}\n" for line in comments + lines)


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.MappingNode) and not node.flow_style


def _lines(text: str, key: yaml.Node, value: yaml.Node) -> tuple[int, int]:
    """A block's own end lies beyond the comments that follow it, so its last value is looked for."""
    while isinstance(value, yaml.CollectionNode) and not value.flow_style:
        value = value.value[-1][1] if isinstance(value, yaml.MappingNode) else value.value[-1]
    end = max(value.end_mark.index, key.end_mark.index)
    return text.rfind("\n", 0, key.start_mark.index) + 1, text.index("\n", end - 1) + 1


def _comments(text: str, start: int, end: int, nodes: Sequence[yaml.Node]) -> list[str]:
    outside, seen, waiting = list(text), set(), list(nodes)
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            first, last = node.start_mark.index, node.end_mark.index
            outside[first:last] = " " * (last - first)
        elif id(node) not in seen:
            seen.add(id(node))
            waiting += [part for item in node.value for part in (item if isinstance(item, tuple) else [item])]
    return re.findall(r"#.*", "".join(outside[start:end]))
