"""Learned conditions as standard Sigma rules."""

import json
import re
import unicodedata
import uuid
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from itertools import count
from typing import Any

from rulegen.core.conditions import Compare, Condition, Exists, OneOf, Value, fields_of
from rulegen.core.derived import Derived
from rulegen.core.printable import printable
from rulegen.core.schemas import Schema
from rulegen.rules.plain_yaml import Quoted, yaml_text
from rulegen.rules.techniques import Techniques
from rulegen.rules.words import LearnedTest, in_symbols, in_words, listed, shortened, signed_tests, traits

_ID_NAMESPACE = uuid.UUID("6f1c5d0e-8a43-4b7e-9d52-3e0b7c41a9f6")  # a new one would change every rule's id
_UNKNOWN_LOGSOURCE = {"category": "application"}
_LABEL_LENGTH = 60
_SUFFIX_LENGTH = 56
_SHORTEST_STEM = 4  # sigma-cli wants file names of 10 characters or more
_FEW_CASES = 20
_SPELLINGS = "ARP C2 DDoS DNS DoS FTP HTTP ICMP IMAP MITM NTP RDP SMB SQL SSH SYN TCP UDP XSS"
_ACRONYMS = {word.lower(): word for word in _SPELLINGS.split()}


@dataclass(frozen=True)
class LearnedRule:
    condition: Condition
    attack: str
    method: str
    proposed: str | None
    changes: list[str]
    precision: float  # on training rows
    training_cases: int  # attack cases that it hits in training
    also_catches: list[str]  # other classes


@dataclass(frozen=True)
class WrittenRule:
    id: str
    title: str
    file: str  # within the pack
    sentence: str
    text: str


def write_rules(
    rules: Sequence[LearnedRule],
    *,
    schema: Schema | None,
    derived: Sequence[Derived],
    techniques: Techniques,
    synthetic: bool,
    today: date,
) -> list[WrittenRule]:
    """One for each rule, in the same order."""
    logsource = dict(schema.logsource) if schema else _UNKNOWN_LOGSOURCE
    written: list[WrittenRule] = []
    stems: Counter[str] = Counter()
    for rule, title in zip(rules, _titles(rules, schema, derived), strict=True):
        tested = fields_of(rule.condition)
        computed = [field for field in derived if field.name in tested]
        inputs = [name for field in computed for name in (field.left, field.right)]
        technique = techniques.of(rule.attack)
        origin = "synthetic " if synthetic else ""
        sentence = (
            f"Detects {in_words(rule.condition, schema, derived)}, as learned from {origin}{_label(rule)} events."
        )
        document = {
            "title": title,
            "id": _identifier(rule.condition, logsource, {other.id for other in written}),
            "status": "experimental",
            "description": sentence,
            "date": today,
            "tags": list(technique.tags),
            "logsource": logsource,
            "derived": [{"name": field.name, **asdict(field)} for field in computed],
            "detection": _detection(rule.condition),
            "fields": list(dict.fromkeys(tested + inputs)),
            "falsepositives": _false_positives(rule, schema, synthetic),
            "level": technique.level or "medium",
            "rulegen": _provenance(rule),
        }
        stem = _stem(rule.attack)
        stems[stem] += 1
        file = f"{'derived' if computed else 'rules'}/{stem}_{stems[stem]}.yml"
        text = yaml_text({key: value for key, value in document.items() if value})
        written.append(WrittenRule(str(document["id"]), title, file, sentence, text))
    return written


def _label(rule: LearnedRule) -> str:
    return shortened(printable(rule.attack.strip()), _LABEL_LENGTH) or "attack"


def _titles(rules: Sequence[LearnedRule], schema: Schema | None, derived: Sequence[Derived]) -> list[str]:
    """The class, and as many traits as fit. Where two would agree, they say more."""
    choices = [_title_choices(rule, traits(rule.condition, schema, derived)) for rule in rules]
    uses = Counter(title.lower() for titles in choices for title in set(titles))
    chosen: list[str] = []
    for titles in choices:
        title = next((title for title in titles if uses[title.lower()] == 1), None)
        chosen.append(title or f"{titles[0]} ({len(chosen) + 1})")
    return chosen


def _title_choices(rule: LearnedRule, parts: Sequence[str]) -> list[str]:
    suffixes = [", ".join(parts[:end]) for end in range(1, len(parts) + 1)]
    fitting = max(1, sum(len(suffix) <= _SUFFIX_LENGTH for suffix in suffixes))
    suffixes = [*suffixes[fitting - 1 :], in_symbols(rule.condition)]
    return [f"{_heading(_label(rule))} - {shortened(suffix, 2 * _SUFFIX_LENGTH)}" for suffix in suffixes]


def _heading(label: str) -> str:
    """`ssh-brute-force` becomes `SSH brute force`. A label with capitals was spelled with care, and stays."""
    if not re.fullmatch(r"[a-z][a-z0-9_ -]*", label):
        return label
    words = " ".join(_ACRONYMS.get(word, word) for word in re.split(r"[_ -]+", label)).strip()
    return words[0].upper() + words[1:]


def _stem(label: str) -> str:
    stem = _ascii_words(label.replace("&", " and "))[:_LABEL_LENGTH].strip("_")
    return stem if len(stem) >= _SHORTEST_STEM else f"{stem}_attack".lstrip("_")


def _ascii_words(text: str) -> str:
    unaccented = "".join(one for one in unicodedata.normalize("NFKD", text) if not unicodedata.combining(one))
    return "_".join(re.findall(r"[a-z0-9]+", unaccented.lower()))


def _identifier(condition: Condition, logsource: dict[str, str], taken: Container[str]) -> str:
    """The same for the same logic, in whatever order its tests and values come."""
    tests = []
    for test, negated in signed_tests(condition):
        key, values = _entry(test)
        spelled = sorted(repr(value.lower() if isinstance(value, str) else value) for value in values)
        tests.append([key, spelled, negated])
    logic = json.dumps([sorted(tests), logsource], sort_keys=True)
    ids = (str(uuid.uuid5(_ID_NAMESPACE, logic + "+" * repeat)) for repeat in count())
    return next(id for id in ids if id not in taken)


def _detection(condition: Condition) -> dict[str, Any]:
    selections: list[dict[str, Any]] = []
    filters: dict[str, dict[str, Any]] = {}
    for test, negated in signed_tests(condition):
        key, values = _entry(test)
        entry = {key: values[0] if len(values) == 1 else values}
        if negated:
            name = f"filter_{_ascii_words(test.field) or 'field'}"
            names = (name if number == 1 else f"{name}_{number}" for number in count(1))
            filters[next(name for name in names if name not in filters)] = entry
        elif (free := next((one for one in selections if key not in one), None)) is not None:
            free.update(entry)
        else:  # a repeated key would replace the first
            selections.append(entry)
    named = {"selection" if number == 1 else f"selection_{number}": one for number, one in enumerate(selections, 1)}
    return {**named, **filters, "condition": " and ".join([*named, *(f"not {name}" for name in filters)])}


def _entry(test: LearnedTest) -> tuple[str, list[Value]]:
    match test:
        case Compare():
            return f"{test.field}|{test.operator}", [float(test.bound)]
        case Exists():
            return f"{test.field}|exists", [True]
        case OneOf():
            return test.field, [_sigma_value(value) for value in test.values]


def _sigma_value(value: Value) -> Value:
    if isinstance(value, str):
        # A backslash is itself unless a wildcard or another backslash follows it.
        return Quoted(re.sub(r"[*?]|\\(?=[*?\\])", r"\\\g<0>", value))
    return value if isinstance(value, bool) else float(value)


def _false_positives(rule: LearnedRule, schema: Schema | None, synthetic: bool) -> list[str]:
    if rule.precision < 1:
        share = 1 - rule.precision
        seen = f"{'under 0.1%' if share < 0.001 else f'{share:.1%}'} of its hits in training were labelled benign"
    else:
        seen = "it hit none in training"
    notes = [f"Benign events of the same shape ({seen})"]
    infos = [schema.field(name) for name in fields_of(rule.condition)] if schema else []
    if local := [info.words for info in infos if info and not info.travels]:
        notes.append(f"Other hosts and networks, which may differ in {listed(local, 'and')}")
    if synthetic:
        notes.append("Real traffic, on which this rule has not been tested")
    elif rule.training_cases < _FEW_CASES:
        notes.append(f"Chance resemblance, as the rule rests on few attack cases ({rule.training_cases})")
    return notes


def _provenance(rule: LearnedRule) -> dict[str, Any]:
    facts = {
        "class": _label(rule),
        "also_catches": [shortened(printable(name), _LABEL_LENGTH) for name in rule.also_catches],
        "method": rule.method,
        "proposed": rule.proposed and printable(rule.proposed),
        "changes": [printable(change) for change in rule.changes],
        "training_cases": int(rule.training_cases),
    }
    return {key: value for key, value in facts.items() if value}
