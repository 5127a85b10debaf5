"""Sigma rules and filters, from files or from text, as a `RuleSet`."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from rulegen.core.conditions import And, Condition, all_of, fields_of
from rulegen.core.errors import BadInput, Unsupported
from rulegen.core.features import Derived
from rulegen.core.notes import Note
from rulegen.core.printable import printable
from rulegen.core.text_tests import as_number
from rulegen.core.windows import parse_duration
from rulegen.rules.pack.pack import POINTS_FILE, SIGNALS, RuleContext, derived_fields, pack_around
from rulegen.rules.rule import (
    COMPARISONS,
    Correlation,
    CorrelationKind,
    Refusal,
    Requirement,
    RequirementKind,
    Rule,
    RuleSet,
    either,
    refusal_message,
)
from rulegen.rules.sigma.cache import Parser, parser_for
from rulegen.rules.sigma.files import RuleText, read_rule_files
from rulegen.rules.sigma.filters import Filter, named_rules, parse_filter, utc_today
from rulegen.rules.sigma.points import WINDOW_KEYS, is_silencer, parse_points, signal_names, with_filters, within_event

__all__ = ["Rule", "RulePaths", "RuleSet", "as_rule_set", "load_rules", "parse_rules"]

RulePaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_FEW_RULES = 30
_SIGMA_KEYS = {"title", "logsource", "detection", "correlation", "filter"}


def load_rules(
    paths: RulePaths, *, skip_unsupported: bool = False, survey: bool = False, today: date | None = None
) -> RuleSet:
    """Files, folders and packs. Rules that cannot be evaluated are refused together, or listed in `skipped`.

    A `survey` skips them unless they are named, or in a pack, or broken and among few. `today` decides which filters
    have expired.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return rules_in(read_rule_files(paths), ", ".join(map(str, paths)), skip_unsupported, today, survey)


def rules_in(
    files: Iterable[RuleText], source: str, skip_unsupported: bool, today: date | None = None, survey: bool = False
) -> RuleSet:
    """As `load_rules`, of files that have been read from `source`."""
    with parser_for(files := list(files)) as parser:
        loader = _Loader(files, parser, today)
    rules = loader.rule_set(skip_unsupported or (survey and loader.refuses_only_strays))
    if not rules.rules:
        raise BadInput(f"Found no rule in {source}. Rules are .yml files, and not deprecated.")
    return rules


def parse_rules(texts: Iterable[str], *, pack: RuleContext | None = None, skip_unsupported: bool = False) -> RuleSet:
    """Rules and filters from YAML texts."""
    files = (RuleText(f"text {number}", text, pack or RuleContext()) for number, text in enumerate(texts, 1))
    return _Loader(files, Parser({})).rule_set(skip_unsupported)


def as_rule_set(rules: RuleSet | RulePaths, skip_unsupported: bool, survey: bool = False) -> RuleSet:
    return rules if isinstance(rules, RuleSet) else load_rules(rules, skip_unsupported=skip_unsupported, survey=survey)


def _was_retired(body: Any) -> bool:
    """By `learn`, which said so then. A pack gathers such rules, and a warning for each would bury the others."""
    return isinstance(body, Mapping) and isinstance(body.get("rulegen"), Mapping) and "retired" in body["rulegen"]


def _has_fixed_windows(body: Mapping[str, Any]) -> bool:
    """A learned rule that does not say was measured on fixed windows, and others would break its budget."""
    facts = body["rulegen"] if isinstance(body.get("rulegen"), Mapping) else {}
    windows = facts.get("windows", "fixed" if "method" in facts else "overlapping")
    if windows not in ("fixed", "overlapping"):
        raise BadInput("`windows` under `rulegen` must be `overlapping` or `fixed`.")
    return bool(windows == "fixed")


def _is_sum(file: RuleText, body: Any) -> bool:
    keys = set(body) if isinstance(body, Mapping) else set()
    return not keys & {"detection", "correlation", "filter"} and (
        {"points", "threshold"} <= keys or _holds_points(file)
    )


def _holds_points(file: RuleText) -> bool:
    return Path(file.origin).name == POINTS_FILE


@dataclass(frozen=True, eq=False)
class _Document:
    file: RuleText
    body: Mapping[str, Any]

    @property
    def title(self) -> str:
        return str(self.body.get("title") or self.file.origin)

    @property
    def logsource(self) -> dict[str, str]:
        source = self.body.get("logsource")
        keys = ("category", "product", "service") if isinstance(source, Mapping) else ()
        return {key: str(self.body["logsource"][key]) for key in keys if self.body["logsource"].get(key)}

    @property
    def id(self) -> str:
        return str(self.body.get("id") or self.body.get("name") or self.title)

    @property
    def names(self) -> set[str]:
        """What filters and correlations may call it: its title only if it has nothing else."""
        return {str(self.body[key]).lower() for key in ("id", "name") if key in self.body} or {self.title.lower()}

    @property
    def generates(self) -> bool:
        """Whether it is a correlation whose base rules alert alone too."""
        places = (self.body, self.body.get("correlation"))
        return any(isinstance(place, Mapping) and place.get("generate") is True for place in places)

    def __str__(self) -> str:
        return printable(f"'{self.title}' in {self.file.origin}")


class _Filter:
    """pySigma's filters, applied to the tree, so that one that does nothing can be reported."""

    def __init__(self, document: _Document, today: date) -> None:
        self.filter = parse_filter(document.body, document.file.origin, today)
        self.references = named_rules(document.body)
        self.document = document
        self.used = False

    def warning(self) -> str | None:
        if self.filter.expired:
            return (
                f"The filter {self.document} expired after {self.filter.expires}, and no longer applies. "
                "Give it a later `expires`, or delete it."
            )
        if not self.used:
            return f"The filter {self.document} applies to none of these rules."
        if not self.filter.excludes:
            return (
                f"The filter {self.document} keeps only the events that it matches. "
                "To leave them out, write `condition: not selection`."
            )
        return None


class _Loader:
    def __init__(self, files: Iterable[RuleText], parser: Parser, today: date | None = None) -> None:
        self.parser = parser
        self.warnings: list[str] = []
        self.refused: list[tuple[str, BadInput, RuleText]] = []
        self.sums: list[_Document] = []  # the deprecated ones too, as their signals stay silent
        documents = [document for file in files for document in self._documents(file)]
        self.documents = [document for document in documents if "filter" not in document.body]
        filters = (one for one in documents if "filter" in one.body and (not one.file.nearby or self._concerns(one)))
        self.filters = [_Filter(document, today or utc_today()) for document in filters]
        self.loaded: dict[_Document, Rule] = {}
        correlations = [document for document in self.documents if "correlation" in document.body]
        self.errors: dict[_Document, BadInput] = {}
        for document in sorted((one for one in self.documents if one not in self.sums), key=correlations.__contains__):
            try:
                self.loaded[document] = (self._correlation if document in correlations else self._rule)(document)
            except BadInput as error:
                self.errors[document] = error
        self.refused += [(str(one), self.errors[one], one.file) for one in self.documents if one in self.errors]
        # Base rules stay silent even where their correlation is refused: alone they would hit far too much.
        silent = self._bases(correlations) - self._bases([one for one in correlations if one.generates])
        silent |= self._load_sums()
        self.rules = [self.loaded[one] for one in self.documents if one in self.loaded and one not in silent]

    @property
    def refuses_only_strays(self) -> bool:
        """Whether what it refuses was only found in a folder, as a collection holds rules for other tools too."""
        return not any(
            file.named
            or pack_around(Path(os.path.abspath(file.origin)))
            or not (isinstance(error, Unsupported) or len(self.rules) > _FEW_RULES)
            for _, error, file in self.refused
        )

    def rule_set(self, skip_unsupported: bool) -> RuleSet:
        refusals = [Refusal(rule, str(error)) for rule, error, _ in self.refused]
        if refusals and not (skip_unsupported and self.rules):
            valid = all(isinstance(error, Unsupported) for _, error, _ in self.refused)
            raise (Unsupported if valid else BadInput)(refusal_message(refusals, "used", len(self.rules)))
        filters = [each for each in self.filters if each.used or not each.document.file.nearby]
        self.warnings += filter(None, (each.warning() for each in filters))
        for id, uses in Counter(rule.id for rule in self.rules).items():
            if uses > 1:
                self.warnings.append(f"{uses} rules share the id {id}. Give each its own.")
        groupings = {(one.file.context.by, one.file.context.window) for one in self.documents} - {((), None)}
        by, window = groupings.pop() if len(groupings) == 1 else ((), None)
        return RuleSet(self.rules, self.warnings, refusals, by, window, [each.filter for each in filters])

    def _concerns(self, nearby: _Document) -> bool:
        named = named_rules(nearby.body)
        return not named or any(named & one.names for one in self.documents)

    def _documents(self, file: RuleText) -> Iterable[_Document]:
        try:
            bodies = self.parser.documents(file.text)
        except BadInput as error:
            if _holds_points(file) or file.is_signal:
                raise BadInput(printable(f"{file.origin}: {error}")) from error
            self.refused.append((file.origin, error, file))
            return
        if file.nearby:
            bodies = [body for body in bodies if isinstance(body, Mapping) and "filter" in body]
        if file.is_signal:
            bodies = [body for body in bodies if not is_silencer(body)]
        if any(isinstance(body, Mapping) and "action" in body for body in bodies):
            reason = "it is a rule collection (`action:`), which Sigma 2 dropped. Write each rule out in full."
            self.refused.append((file.origin, Unsupported(reason), file))
            return
        for body in bodies or [None] * _holds_points(file):
            if _is_sum(file, body):
                if not isinstance(body, Mapping):
                    raise BadInput(f"{file.origin} must hold a `threshold`, and each signal's points under `points`.")
                self.sums.append(document := _Document(file, body))
                if str(body.get("status")).lower() != "deprecated":
                    yield document
                else:
                    self.warnings.append(Note(f"{document} is deprecated, and is left out.", "deprecated"))
            elif not (isinstance(body, Mapping) and _SIGMA_KEYS & set(body)):
                if file.named:
                    reason = "it is not a Sigma rule: it has no `detection`."
                    self.refused.append((file.origin, BadInput(reason), file))
                else:
                    self.warnings.append(f"{file.origin} is not a Sigma rule, and is left out.")
            elif str(body.get("status")).lower() == "deprecated":
                if not _was_retired(bodies[-1]):
                    self.warnings.append(Note(f"{_Document(file, body)} is deprecated, and is left out.", "deprecated"))
            else:
                yield _Document(file, body)

    def _rule(self, document: _Document) -> Rule:
        body, pack = document.body, document.file.context
        detection = self.parser.detection(body)
        filters = tuple(one for one in self._filters_of(document) if not one.expired)
        condition = all_of([detection, *(one.condition for one in filters)])
        known = self._derived(document)
        return Rule(
            id=document.id,
            title=document.title,
            condition=condition,
            derived=tuple(known[name] for name in fields_of(condition) if name in known),
            logsource=document.logsource,
            is_scoped=document.id not in pack.unscoped,
            schema=pack.schema,
            source_names=pack.source_names,
            document=body,
            filters=filters,
            detection=detection,
            path=document.file.origin,
        )

    def _correlation(self, document: _Document) -> Rule:
        correlation = parse_correlation(document.body["correlation"], lambda name: self._base(name, document))
        bases = (one for name in references(document.body["correlation"]) for one in self._named(name, document))
        known = {name: computed for one in (*bases, document) for name, computed in self._derived(one).items()}
        parts = tuple(
            replace(part, derived=tuple(dict.fromkeys([*part.derived, *filter(None, map(known.get, part.keys))])))
            for part in correlation.rules
        )
        correlation = replace(correlation, rules=parts, fixed=_has_fixed_windows(document.body))
        widened = replace(either(correlation.rules), correlation=correlation, keys=())
        return replace(widened, id=document.id, title=document.title, document=document.body, path=document.file.origin)

    def _load_sums(self) -> set[_Document]:
        """Returns the signals. A broken sum is never skipped, since it stands for a whole pack's alerts."""
        for document in filter(self.documents.__contains__, self.sums):
            try:
                self.loaded[document] = self._sum(document)
            except BadInput as error:
                raise type(error)(printable(f"{document.file.origin}: {error}")) from error
        counted = {one for each in self.sums for name in signal_names(each.body) for one in self._signals(name, each)}
        idle = [one for one in self.documents if one.file.is_signal and one not in counted]
        self.warnings += [f"The signal {one} has no line in {POINTS_FILE}, so it adds nothing." for one in idle]
        return counted.union(idle)

    def _sum(self, document: _Document) -> Rule:
        def find(name: str) -> Rule:
            unknown = f"no signal is called {name}. Use the name of a file in {SIGNALS}/, without .yml."
            return self._part("signal", name, self._signals(name, document), unknown)

        def filters(signal: Rule) -> list[Filter]:
            as_rule = replace(document, body={**body, "logsource": signal.logsource})
            return [one for one in self._filters_of(as_rule, logs) if not one.expired]

        def derived(part: Rule) -> Rule:
            known = {**self._derived(document), **{one.name: one for one in part.derived}}
            used = dict.fromkeys([*fields_of(part.condition), *part.keys])
            return replace(part, derived=tuple(known[name] for name in used if name in known))

        body = document.body
        points = parse_points(body, find)
        logs = [one.rule.logsource for one in points.signals]
        if "timespan" in body:
            section = {key: body[key] for key in WINDOW_KEYS if key in body and key != "windows"}
            section |= {"type": "temporal", "rules": [one.name for one in points.signals]}
            correlation = replace(
                parse_correlation(section, find),
                kind="points",
                condition=(("gte", points.threshold),),
                points=tuple(one.points for one in points.signals),
                fixed=body.get("windows") == "fixed",
            )
            parts = [derived(with_filters(part, [*part.filters, *filters(part)])) for part in correlation.rules]
            rule = replace(parts[0], correlation=correlation).with_parts(parts)
        else:
            rule = derived(within_event(points, filters(points.signals[0].rule)))
        return replace(
            rule, id=document.id, title=document.title, document=body, path=document.file.origin, points=points
        )

    def _signals(self, name: str, total: _Document) -> list[_Document]:
        """In a pack they are its own signals, and elsewhere any rules."""
        own = [one for one in self.documents if one.file.is_signal and one.file.context is total.file.context]
        loose = [] if pack_around(Path(os.path.abspath(total.file.origin))) else self.documents
        rules = own or [one for one in loose if not one.file.is_signal and one not in self.sums]
        by_file = [one for one in rules if Path(one.file.origin).stem.lower() == name.lower()]
        return [one for one in rules if name.lower() in one.names] or by_file

    def _derived(self, document: _Document) -> dict[str, Derived]:
        known = {**document.file.context.derived, **derived_fields(document.body.get("derived"))}
        return {name: replace(one, suffixes=self._suffixes) if one.is_text else one for name, one in known.items()}

    @cached_property
    def _suffixes(self) -> tuple[str, ...]:
        """Those of all the rules, so that a name has one registered domain wherever they run together."""
        known: list[Derived] = []
        for document in self.documents:
            with suppress(BadInput):  # its rule is refused for it
                known += [
                    *document.file.context.derived.values(),
                    *derived_fields(document.body.get("derived")).values(),
                ]
        return tuple(sorted({suffix for computed in known for suffix in computed.suffixes}))

    def _base(self, name: str, correlation: _Document) -> Rule:
        unknown = f"no rule in use has the id or name {name!r}. Pass the folder that holds both."
        return self._part("base rule", name, self._named(name, correlation), unknown)

    def _part(self, role: str, name: str, found: Sequence[_Document], unknown: str) -> Rule:
        """The one rule on single events that a correlation or a sum means by a name."""
        if not found:
            raise BadInput(unknown)
        if len(found) > 1:
            raise BadInput(f"{name!r} could be {' or '.join(map(str, found))}. Give each its own id and name.")
        if "correlation" in found[0].body or found[0] in self.sums:
            raise Unsupported(f"its {role} {found[0]} is a correlation or a sum, and those cannot be nested.")
        if error := self.errors.get(found[0]):
            raise type(error)(f"its {role} {found[0]} cannot be used: {error}")
        return self.loaded[found[0]]

    def _named(self, name: str, correlation: _Document) -> list[_Document]:
        found = [document for document in self.documents if name.lower() in document.names]
        return [document for document in found if document.file is correlation.file] or found

    def _bases(self, correlations: Iterable[_Document]) -> set[_Document]:
        named = ((name, one) for one in correlations for name in references(one.body["correlation"]))
        return {base for name, correlation in named for base in self._named(name, correlation)}

    def _filters_of(self, rule: _Document, logs: Sequence[Mapping[str, str]] = ()) -> Iterable[Filter]:
        """A filter on a sum may be for any one of its signals' `logs`."""
        for each in self.filters:
            if each.references and not each.references & rule.names:
                continue
            if each.document.logsource.items() <= rule.logsource.items():
                each.used = True
                yield each.filter
            elif each.references and not any(each.document.logsource.items() <= log.items() for log in logs):
                self.warnings.append(
                    f"The filter {each.document} names the rule '{rule.title}' but has another logsource, "
                    "so Sigma does not apply it. Give it the rule's logsource."
                )


# A Sigma correlation section. pySigma's own reader cuts 10.7 to 10 and refuses a range, so it is not used.


_KINDS = [kind for kind in get_args(CorrelationKind) if kind not in ("value_share", "points")]
_MOST_STEPS = 20
_MOST_REQUIREMENTS = 8
_KEYS = ("type", "rules", "group-by", "timespan", "condition", "aliases", "generate", "also", "field")


def references(section: Any) -> list[str]:
    """The ids and names of all the rules that it uses, even if the rest of the section is broken."""
    also = section.get("also") if isinstance(section, Mapping) else None
    entries = (entry for entry in also if isinstance(entry, Mapping)) if isinstance(also, list) else ()
    return [*_base_names(section), *(str(entry["rule"]) for entry in entries if "rule" in entry)]


def _base_names(section: Any) -> list[str]:
    named = section.get("rules") if isinstance(section, Mapping) else None
    return [str(name) for name in (named if isinstance(named, list) else [named]) if name is not None]


def parse_correlation(section: Any, find: Callable[[str], Rule]) -> Correlation:
    """`find` gives the rule with an id or a name. An error says what is wrong; the caller names the rule."""
    kind = str(section.get("type")).lower() if isinstance(section, Mapping) else None
    if kind is None or kind not in _KINDS:
        if kind == "value_median":
            raise Unsupported("it is a value_median correlation. Write value_percentile, with `percentile: 50`.")
        raise BadInput(f"its correlation needs a `type`: {', '.join(_KINDS)}.")
    if unknown := [key for key in section if key not in _KEYS]:
        raise BadInput(f"its correlation has the unknown key `{unknown[0]}`. The keys are {', '.join(_KEYS[:-1])}.")
    if isinstance(section.get("condition"), str):
        raise Unsupported("its condition is an expression, and only bounds on the count are supported, as in `gte: 2`.")
    bases = list({id(base): base for base in map(find, _base_names(section))}.values())
    if not bases or "timespan" not in section:
        raise BadInput("its correlation needs `rules`, by id or name, and a `timespan` such as 10m.")
    condition = section.get("condition") or ({"gte": len(bases)} if kind.startswith("temporal") else None)
    if not isinstance(condition, Mapping):
        raise BadInput("its correlation needs a `condition`, such as `gte: 10`.")
    group_by = tuple(dict.fromkeys(_names(section.get("group-by"), "group-by")))
    counted = _names(condition.get("field", section.get("field")), "field") if kind.startswith("value") else []
    if kind.startswith("value") and not counted:
        raise BadInput("its condition needs the `field` whose values are counted.")
    if len(counted) > 1:
        raise Unsupported("it counts the values of several fields at once. Write one correlation for each.")
    aliases = section.get("aliases") or {}
    if not isinstance(aliases, Mapping) or not all(isinstance(fields, Mapping) for fields in aliases.values()):
        raise BadInput("each of its `aliases` must give a field for each rule's name.")
    keyed = [
        replace(base, keys=tuple(_own_field(name, aliases, base, find) for name in (*group_by, *counted)))
        for base in bases
    ]
    bounds, percentile = _bounds(condition), _percentile(condition, kind)
    if kind == "temporal_ordered":
        if len(bases) < len(_base_names(section)) or not 1 < len(bases) <= _MOST_STEPS:
            raise Unsupported(f"an order needs 2 to {_MOST_STEPS} rules, and can name each only once.")
        if bounds not in ((("gte", len(bases)),), (("eq", len(bases)),), (("gt", len(bases) - 1),)):
            raise Unsupported("an order needs all of its rules to match. Leave out its `condition`.")
        bounds = (("gte", len(bases)),)
    also = []
    if "also" in section:
        if len(bases) > 1 or aliases or kind not in get_args(RequirementKind):
            raise Unsupported("`also` needs a count, a sum or a mean of one base rule, without aliases.")
        if not isinstance(section["also"], list) or len(section["also"]) > _MOST_REQUIREMENTS:
            raise BadInput(f"`also` must be a list of at most {_MOST_REQUIREMENTS} measures.")
        for entry in section["also"]:
            also.append(requirement := _requirement(entry))
            part = _narrowed(bases[0], find(str(entry["rule"]))) if "rule" in entry else bases[0]
            keyed.append(replace(part, keys=(*group_by, *filter(None, [requirement.field]))))
    return Correlation(
        "value_share" if kind == "value_percentile" and percentile is None else kind,  # type: ignore[arg-type]
        tuple(keyed),
        group_by,
        parse_duration(section["timespan"]),
        bounds,
        counted[0] if counted else None,
        percentile,
        also=tuple(also),
    )


def _requirement(entry: Any) -> Requirement:
    kinds = get_args(RequirementKind)
    if not (isinstance(entry, Mapping) and entry.get("type") in kinds and isinstance(entry.get("condition"), Mapping)):
        raise BadInput(f"each entry under `also` needs a `condition` and a `type`: {', '.join(kinds)}.")
    kind, condition = entry["type"], entry["condition"]
    if unknown := [key for key in entry if key not in ("type", "condition", "rule")]:
        raise BadInput(f"an entry under `also` has the unknown key `{unknown[0]}`. The keys are type, condition, rule.")
    if len(fields := _names(condition.get("field"), "field")) != kind.startswith("value"):
        raise BadInput(f"under `also`, the condition of {kind} takes {'one' if 'value' in kind else 'no'} `field`.")
    if kind == "event_share" and "rule" not in entry:
        raise BadInput("under `also`, event_share needs the `rule` whose share of the events is measured.")
    _percentile(condition, kind)
    return Requirement(kind, _bounds(condition), fields[0] if fields else None)


def _narrowed(base: Rule, other: Rule) -> Rule:
    """The other rule, on the base rule's events alone."""
    if other.logsource != base.logsource:
        raise BadInput(f"the rule {other} under `also` must have the logsource of the base rule.")

    def both(*conditions: Condition) -> Condition:
        tests = (test for one in conditions for test in (one.parts if isinstance(one, And) else [one]))
        return all_of({repr(test): test for test in tests}.values())

    return replace(
        other,
        condition=both(base.condition, other.condition),
        detection=both(base.detection or base.condition, other.detection or other.condition),
        derived=either([base, other]).derived,
        filters=(*base.filters, *(one for one in other.filters if one not in base.filters)),
    )


def _percentile(condition: Mapping[str, Any], kind: str) -> float | None:
    if "percentile" not in condition:
        return None
    percentile = as_number(str(condition["percentile"]).strip())
    if kind != "value_percentile" or not 0 < percentile <= 100:
        raise BadInput("`percentile` belongs to a value_percentile correlation, and is above 0 and at most 100.")
    return percentile


def _names(value: Any, key: str) -> list[str]:
    names = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and name for name in names):
        raise BadInput(f"`{key}` in its correlation must hold field names.")
    return names


def _own_field(name: str, aliases: Mapping[str, Any], base: Rule, find: Callable[[str], Rule]) -> str:
    own = [field for reference, field in aliases.get(name, {}).items() if find(str(reference)) is base]
    return _names(own, "aliases")[0] if own else name


def _bounds(condition: Mapping[str, Any]) -> tuple[tuple[str, float], ...]:
    written = [(key, value) for key, value in condition.items() if key not in ("field", "range", "percentile")]
    if "range" in condition:
        low, _, high = str(condition["range"]).partition("..")
        written += [("gte", low), ("lte", high)]
    bounds = tuple((key, as_number(str(value).strip())) for key, value in written)
    if not bounds or any(key not in COMPARISONS or math.isnan(number) for key, number in bounds):
        raise BadInput(f"its condition must compare the count with a number, by {', '.join(COMPARISONS)}.")
    return bounds
