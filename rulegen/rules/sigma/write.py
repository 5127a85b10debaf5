"""Learned conditions as standard Sigma rules."""

import hashlib
import json
import re
import unicodedata
import uuid
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import count
from typing import Any

from rulegen.core.conditions import PLACEHOLDERS, Compare, Condition, Exists, OneOf, Value, fields_of
from rulegen.core.features import Derived
from rulegen.core.printable import printable
from rulegen.core.schemas import Schema
from rulegen.core.windows import duration_text
from rulegen.core.wording import counted, listed, shortened
from rulegen.rules.sigma.documents import OneLine, Quoted, yaml_text
from rulegen.rules.sigma.examples import examples_for
from rulegen.rules.sigma.learned import (
    Authored,
    LearnedCorrelation,
    LearnedRule,
    LearnedTest,
    Pattern,
    Patterns,
    Unset,
    signed_tests,
)
from rulegen.rules.sigma.nature import nature_of
from rulegen.rules.sigma.techniques import Techniques
from rulegen.rules.sigma.words import (
    correlation_in_symbols,
    correlation_in_words,
    correlation_traits,
    in_symbols,
    in_words,
    traits,
)

__all__ = ["LearnedCorrelation", "LearnedRule", "Taken", "WrittenRule", "write_rules"]

_ID_NAMESPACE = uuid.UUID("6f1c5d0e-8a43-4b7e-9d52-3e0b7c41a9f6")  # a new one would change every rule's id
_UNKNOWN_LOGSOURCE = {"category": "application"}
_LABEL_LENGTH = 60
_SUFFIX_LENGTH = 80
_TITLE_LENGTH = 230  # Sigma allows 256, and a count of tests or a base rule's number may follow
_SHORTEST_STEM = 4  # sigma-cli wants file names of 10 characters or more
_FEW_CASES = 20
FALSE_POSITIVE_STARTS = _SAME_SHAPE, _OTHER_HOSTS, _REAL_TRAFFIC, _CHANCE = (
    "Benign events of the same shape",
    "Other hosts and networks, which may differ in",
    "Real traffic, on which this rule has not been tested",
    "Chance resemblance, as the rule rests on few attack cases",
)
_SPELLINGS = "ARP C2 DDoS DNS DoS FTP HTTP ICMP IMAP MITM NTP RDP SMB SQL SSH SYN TCP UDP XSS"
_ACRONYMS = {word.lower(): word for word in _SPELLINGS.split()}


@dataclass(frozen=True)
class WrittenRule:
    id: str
    title: str
    file: str  # within the pack
    sentence: str
    text: str
    symbols: str


@dataclass(frozen=True)
class Taken:
    """What a pack's other files use, in lower case. sigma-cli ignores folders, and some disks ignore case."""

    ids: frozenset[str] = frozenset()
    titles: frozenset[str] = frozenset()
    file_names: frozenset[str] = frozenset()


NOTHING_TAKEN = Taken()


def write_rules(
    rules: Sequence[LearnedRule],
    *,
    schema: Schema | None,
    derived: Sequence[Derived],
    techniques: Techniques,
    synthetic: bool,
    today: date,
    taken: Taken = NOTHING_TAKEN,
) -> list[WrittenRule]:
    """One for each rule, in the same order."""
    written: list[WrittenRule] = []
    file_names = set(taken.file_names)
    titles = _titles(rules, schema, derived, taken.titles)
    for rule, title, own in zip(rules, titles, [rule.schema or schema for rule in rules], strict=True):
        logsource = dict((own.logsource if own and rule.logsource is None else rule.logsource) or _UNKNOWN_LOGSOURCE)
        id = _identifier([_logic(rule), logsource], taken.ids | {other.id for other in written})
        if rule.authored and not rule.correlation:
            names = (f"{rule.authored.stem}{f'_{number}' * (number > 1)}.yml" for number in count(1))
            file_names.add(name := next(name for name in names if name not in file_names))
            text = yaml_text(_authored(rule, rule.authored, {"title": title, "id": id}, today))
            written.append(WrittenRule(id, title, f"rules/{name}", rule.authored.sentence, text, rule.authored.symbols))
            continue
        technique = techniques.of_all([rule.attack, *rule.also_catches])
        sentence = rule.authored.sentence if rule.authored else _sentence(rule, own, derived, synthetic)
        head = {"title": title, "id": id, "status": "experimental", "description": sentence, "date": today}
        bases = _base_rules(rule.correlation, head, logsource, derived) if rule.correlation else []
        logic: dict[str, Any]
        if rule.correlation:
            logic = {"correlation": _correlation(rule.correlation, [base["name"] for base in bases])}
        else:
            logic = {**_detection(rule.condition, logsource, derived), "fields": _fields(rule.condition, derived)}
        document = {
            **head,
            "tags": list(technique.tags),
            **logic,
            "falsepositives": _false_positives(rule, own, synthetic),
            "level": technique.level,
            "rulegen": _provenance(rule, id, own, derived),
        }
        if worded := rule.authored:
            document |= {"tags": worded.tags, "falsepositives": worded.false_positives, "level": worded.level}
        names = (f"{_stem(rule.attack)}_{number}.yml" for number in count(1))
        file_names.add(name := next(name for name in names if name not in file_names))
        is_stock = not any(each.get("derived") for each in (*bases, document))
        if rule.correlation:  # sums are Sigma, but the stock backends refuse them, and with them the whole folder
            is_stock &= not rule.correlation.also and rule.correlation.kind != "value_sum"
        file = f"{'rules' if is_stock else 'derived'}/{name}"
        text = "---\n".join(yaml_text(_filled(each)) for each in (*bases, document))
        written.append(WrittenRule(id, title, file, sentence, text, logic_in_symbols(rule)))
    return written


def _authored(rule: LearnedRule, own: Authored, head: dict[str, str], today: date) -> dict[str, Any]:
    document = {
        **head,
        "status": "experimental",
        "description": own.sentence,
        "author": "rulegen",
        "date": today,
        "tags": own.tags,
        "logsource": dict(rule.logsource or {}),
        "detection": dict(own.detection),
        "falsepositives": own.false_positives,
        "level": own.level,
        "rulegen": _filled({"method": rule.method, "training_cases": rule.training_cases, **own.facts}),
    }
    return _filled(document)


def _sentence(rule: LearnedRule, schema: Schema | None, derived: Sequence[Derived], synthetic: bool) -> str:
    if rule.correlation:
        what = correlation_in_words(rule.correlation, schema, derived)
    else:
        what = in_words(rule.condition, schema, derived)
    classes = listed([_label(rule), *_other_labels(rule)], "and")
    return f"Detects {what}, as learned from {'synthetic ' * synthetic}{classes} events. {rule.caveat}".strip()


def logic_in_symbols(rule: LearnedRule) -> str:
    if rule.authored:
        return rule.authored.symbols
    return correlation_in_symbols(rule.correlation) if rule.correlation else in_symbols(rule.condition)


def _filled(document: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in document.items() if value}


def _computed(condition: Condition, derived: Sequence[Derived], keys: Sequence[str] = ()) -> list[Derived]:
    return [field for field in dict.fromkeys(derived) if field.name in (*fields_of(condition), *keys)]


def _fields(condition: Condition, derived: Sequence[Derived]) -> list[str]:
    inputs = [name for field in _computed(condition, derived) for name in (field.left, field.right)]
    return list(dict.fromkeys(fields_of(condition) + inputs))


def _detection(
    condition: Condition, logsource: dict[str, str], derived: Sequence[Derived], keys: Sequence[str] = ()
) -> dict[str, Any]:
    return {
        "logsource": logsource,
        "derived": [field.entry for field in _computed(condition, derived, keys)],
        "detection": detection_section(condition),
    }


def _base_rules(
    correlation: LearnedCorrelation, head: dict[str, Any], logsource: dict[str, str], derived: Sequence[Derived]
) -> list[dict[str, Any]]:
    """Their ids and names follow the correlation's id, so that no two files share one.

    They list no `fields`: converters would cut the events down to those before they are grouped.
    """
    bases: list[dict[str, Any]] = []
    keys = [*correlation.keys, *(one.field for one in correlation.also if one.field)]
    narrowed = (part for part, one in zip(correlation.parts[1:], correlation.also, strict=False) if one.where)
    for number, condition in enumerate([*correlation.bases, *narrowed], 1):
        id = _identifier([head["id"], logic_key(condition)], {base["id"] for base in bases})
        own = {
            "title": f"{head['title']} (base {number})",
            "id": id,
            "description": "Selects events for the correlation in this file, and raises no alert of its own.",
            "name": f"base_{id.replace('-', '')[:12]}",
        }
        bases.append({**head, **own, **_detection(condition, logsource, derived, keys), "level": "informational"})
    return bases


def _correlation(correlation: LearnedCorrelation, names: list[str]) -> dict[str, Any]:
    bound = {} if correlation.more_than is None else {"gt": int(correlation.more_than)}
    others, also = iter(names[len(correlation.bases) :]), []
    for one in correlation.also:
        condition = OneLine({**_filled({"field": one.field}), one.operator: float(one.bound)})
        also.append(_filled({"type": one.kind, "rule": one.where and next(others), "condition": condition}))
    section = {
        "type": correlation.kind,
        "rules": names[: len(correlation.bases)],
        "group-by": list(correlation.group_by),
        "timespan": duration_text(correlation.seconds),
        "condition": {**bound, **_filled({"field": correlation.field})},
        "also": also,
    }
    return _filled(section)


def _label(rule: LearnedRule) -> str:
    return shortened(printable(rule.attack.strip()), _LABEL_LENGTH) or "attack"


def _other_labels(rule: LearnedRule) -> list[str]:
    return [shortened(printable(name), _LABEL_LENGTH) for name in rule.also_catches]


def _titles(
    rules: Sequence[LearnedRule], schema: Schema | None, derived: Sequence[Derived], taken: frozenset[str]
) -> list[str]:
    """The class, the traits that fit, and how many do not. Where two would agree, they say more."""
    choices = [title_choices(rule, schema, derived) for rule in rules]
    uses = Counter(title.lower() for titles in choices for title in set(titles)) + Counter(taken)
    chosen: list[str] = []
    for titles in choices:
        title = next((title for title in titles if uses[title.lower()] == 1), None)
        numbered = (f"{titles[0]} ({number})" for number in count(len(chosen) + 1))
        chosen.append(title or next(title for title in numbered if title.lower() not in taken and title not in chosen))
    return chosen


def _traits(rule: LearnedRule, schema: Schema | None, derived: Sequence[Derived]) -> list[str]:
    if rule.correlation:
        return correlation_traits(rule.correlation, schema, derived)
    return traits(rule.condition, schema, derived)


def title_choices(rule: LearnedRule, schema: Schema | None, derived: Sequence[Derived]) -> list[str]:
    if rule.authored:
        return [rule.authored.title]
    parts = _traits(rule, rule.schema or schema, derived)
    suffixes = [", ".join(parts[:end]) for end in range(1, len(parts) + 1)]
    fitting = max(1, sum(len(suffix) <= _SUFFIX_LENGTH for suffix in suffixes))
    room = min(2 * _SUFFIX_LENGTH, _TITLE_LENGTH - len(_classes(rule)))
    suffixes = [shortened(suffix, room) for suffix in [*suffixes, logic_in_symbols(rule)]]
    rests = [f", +{counted(left, 'test')}" if left > 0 else "" for left in range(len(parts) - 1, -2, -1)]
    titles = [f"{_classes(rule)} - {suffix}{rest}" for suffix, rest in zip(suffixes, rests, strict=True)]
    return titles[min(fitting, len(parts)) - 1 :]


def _classes(rule: LearnedRule) -> str:
    """A rule that catches several is not named for one alone."""
    others = [_heading(shortened(printable(name.strip()), _LABEL_LENGTH // 2)) for name in rule.also_catches]
    if len(others) > 2:
        others[1:] = [f"{len(others) - 1} other attacks"]
    return listed([_heading(_label(rule)), *others], "or")


def _heading(label: str) -> str:
    """`ssh-brute-force` becomes `SSH brute force`. A label with capitals was spelled with care, and stays."""
    if not re.fullmatch(r"[a-z][a-z0-9_ -]*", label):
        return label
    words = " ".join(_ACRONYMS.get(word, word) for word in re.split(r"[_ -]+", label)).strip()
    return words[0].upper() + words[1:]


def _stem(label: str) -> str:
    stem = ascii_words(label.replace("&", " and "))[:_LABEL_LENGTH].strip("_")
    return stem if len(stem) >= _SHORTEST_STEM else f"{stem}_attack".lstrip("_")


def _logic(rule: LearnedRule) -> list[Any]:
    if rule.authored and not rule.correlation:
        return [rule.authored.detection]
    if (each := rule.correlation) is None:
        return logic_key(rule.condition)
    bound = None if each.more_than is None else int(each.more_than)
    main = [each.kind, sorted(map(logic_key, each.bases)), sorted(each.group_by), int(each.seconds), bound, each.field]
    return main + [
        [one.kind, one.operator, float(one.bound), one.field, logic_key(each.narrowing(one))] for one in each.also
    ]


def logic_checksum(rule: LearnedRule, id: str) -> str:
    """Tells later whether a person changed the logic, or copied the rule."""
    return hashlib.sha256(json.dumps([id, _logic(rule)]).encode()).hexdigest()[:8]


def _identifier(logic: list[Any], taken: Container[str]) -> str:
    text = json.dumps(logic, sort_keys=True)
    ids = (str(uuid.uuid5(_ID_NAMESPACE, text + "+" * repeat)) for repeat in count())
    return next(id for id in ids if id not in taken)


def _false_positives(rule: LearnedRule, schema: Schema | None, synthetic: bool) -> list[str]:
    if rule.precision < 1:
        share = 1 - rule.precision
        seen = f"{'under 0.1%' if share < 0.001 else f'{share:.1%}'} of its hits in training were labelled benign"
    else:
        seen = "it hit none in training"
    notes = [f"{_SAME_SHAPE} ({seen})"]
    infos = [schema.field(name) for name in fields_of(rule.condition)] if schema else []
    if local := [info.words for info in infos if info and not info.travels]:
        notes.append(f"{_OTHER_HOSTS} {listed(local, 'and')}")
    if synthetic:
        notes.append(_REAL_TRAFFIC)
    elif rule.training_cases < _FEW_CASES:
        notes.append(f"{_CHANCE} ({rule.training_cases})")
    return notes


def _provenance(rule: LearnedRule, id: str, schema: Schema | None, derived: Sequence[Derived]) -> dict[str, Any]:
    facts = {
        "class": _label(rule),
        "also_catches": _other_labels(rule),
        "nature": nature_of(rule, schema, derived),
        "method": rule.method,
        "windows": rule.correlation and ("fixed" if rule.correlation.fixed else "overlapping"),
        "proposed": rule.proposed and printable(rule.proposed),
        "changes": [printable(change) for change in rule.changes],
        "training_cases": int(rule.training_cases),
        "checksum": Quoted(logic_checksum(rule, id)),
        "examples": examples_for(rule, derived),
    }
    return _filled(facts)


# A learned condition as a Sigma detection section.


def detection_section(condition: Condition) -> dict[str, Any]:
    selections: list[dict[str, Any]] = []
    tests = signed_tests(condition)
    for key, values in _required([test for test, negated in tests if not negated and not isinstance(test, Unset)]):
        if (free := next((one for one in selections if key not in one), None)) is not None:
            free.update(_item(key, values))
        else:  # a repeated key would replace the first
            selections.append(_item(key, values))
    named: dict[str, Any] = {"selection" if at == 1 else f"selection_{at}": one for at, one in enumerate(selections, 1)}
    filters: dict[str, Any] = {}
    for test, negated in tests:
        if (is_unset := isinstance(test, Unset)) or negated:
            name = f"{'filter' if negated else 'selection'}_{'no_' * is_unset}{ascii_words(test.field) or 'field'}"
            names = (name if number == 1 else f"{name}_{number}" for number in count(1))
            section = filters if negated else named
            section[next(name for name in names if name not in section)] = _search(test)
    return {**named, **filters, "condition": " and ".join([*named, *(f"not {name}" for name in filters)])}


def logic_key(condition: Condition) -> list[Any]:
    """The same for the same logic, in whatever order its tests and values come."""
    tests = []
    for test, negated in signed_tests(condition):
        key, values = _entry(test)
        spelled = sorted(repr(value.lower() if isinstance(value, str) else value) for value in values)
        tests.append([key, spelled, negated])
    return sorted(tests)


def ascii_words(text: str) -> str:
    unaccented = "".join(one for one in unicodedata.normalize("NFKD", text) if not unicodedata.combining(one))
    return "_".join(re.findall(r"[a-z0-9]+", unaccented.lower()))


def _search(test: LearnedTest) -> Any:
    if isinstance(test, Unset):  # Sigma allows no null in a list of values
        return [{test.field: None}, {test.field: list(map(Quoted, PLACEHOLDERS))}]
    return _item(*_entry(test))


def _item(key: str, values: list[Value]) -> dict[str, Any]:
    return {key: values[0] if len(values) == 1 else values}


def _required(tests: list[LearnedTest]) -> list[tuple[str, list[Value]]]:
    """Words that one field must all contain make one list."""
    entries: list[tuple[str, list[Value]]] = []
    places: dict[str, int] = {}
    for key, values in map(_entry, tests):
        place = places.setdefault(key, len(entries)) if key.endswith("|contains") and len(values) == 1 else len(entries)
        if place < len(entries):
            entries[place] = f"{key}|all", entries[place][1] + values
        else:
            entries.append((key, values))
    return entries


def _entry(test: LearnedTest) -> tuple[str, list[Value]]:
    match test:
        case Compare():
            return f"{test.field}|{test.operator}", [float(test.bound)]
        case Exists():
            return f"{test.field}|exists", [True]
        case Unset():  # only for `logic_key`, as it takes two entries to write
            return f"{test.field}|unset", []
        case OneOf():
            return test.field, [sigma_value(value) for value in test.values]
        case Patterns(modifier=""):
            return test.field, [_sigma_text(pattern) for pattern in test.patterns]
        case Patterns():
            return f"{test.field}|{test.modifier}", [sigma_value(text) for text in test.texts]


def sigma_value(value: Value) -> Value:
    if isinstance(value, str):
        return _sigma_text((value,))
    return value if isinstance(value, bool) else float(value)


def _sigma_text(pattern: Pattern) -> Quoted:
    """A backslash is itself unless a wildcard or another backslash follows it."""
    parts = []
    for place, part in enumerate(pattern, 1):
        special = r"[*?]|\\(?=[*?\\])" + (r"|\\\Z" if place < len(pattern) else "")
        parts.append(re.sub(special, r"\\\g<0>", part) if isinstance(part, str) else part.value)
    return Quoted("".join(parts))
