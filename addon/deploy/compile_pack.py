"""A pack's rules for one SIEM: each compiled and checked, or refused with the reason."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from urllib.parse import quote

from addon.deploy.alert_search import AlertSearch
from addon.deploy.compiled import RISK_SCORES, CompiledPack, CompiledRule, Refused, Verdict, is_signal
from addon.deploy.expiry import ExpiringEsql, ExpiringLucene, with_expiries, with_markers
from addon.deploy.field_checks import FieldChecks, ProfiledField
from addon.deploy.inbound import split_by_direction
from addon.deploy.kibana_settings import DAY, MOST_GROUP_FIELDS, TIMESTAMP, rounding
from addon.deploy.signals import signal_tests, threat_objects, window_signals
from addon.deploy.splunk_settings import EXPLAIN
from addon.splunk.models import SITE_SCHEMA
from connectors.scope import FieldFacts
from rulegen.core.conditions import fields_of, sum_in
from rulegen.core.errors import BadInput, Unsupported
from rulegen.core.model import Model
from rulegen.core.names import POINTS_FIELD, SIGNALS_FIELD, plain_name
from rulegen.core.schemas import FieldMapping, Schema
from rulegen.core.table import Table
from rulegen.core.wording import shortened
from rulegen.data.fields.site_schema import load_target
from rulegen.explain.narrator import Narrator
from rulegen.rules.compile.base import index_names
from rulegen.rules.compile.cim import data_model
from rulegen.rules.compile.correlations import COUNT_NAMES, key_names
from rulegen.rules.compile.pipelines import PipelineNames, load_pipelines
from rulegen.rules.compile.scope import folded
from rulegen.rules.compile.site import Placed, Site
from rulegen.rules.match.retarget import source_schema
from rulegen.rules.pack.measured_logic import (
    MEASURED,
    MeasuredLogic,
    last_measured_day,
    measured_logic,
    on_every_event,
    was_measured,
)
from rulegen.rules.pack.pack import MODEL_FILE, PIPELINE, REPORT_JSON, Pack, RuleContext
from rulegen.rules.rule import Rule
from rulegen.rules.sigma.load import load_rules, parse_rules

# The command that ends an explained search, and the fields that an alert must bring to it.


@dataclass(frozen=True)
class ExplainStep:
    options: str
    fields: list[str]  # as the model names them
    needed: list[str]  # those without which there is no score

    @classmethod
    def of(cls, model: Model, pack: str, site: Schema | None) -> "ExplainStep":
        schema = model.metadata.schema if site is None else SITE_SCHEMA if site.base else site.name
        computed = {one.name for one in model.derived}
        narrator = Narrator(model, b"")
        fields = [name for name in narrator.fields if name not in computed]
        needed = list(narrator.missing_fields(narrator.score(Table(1, {}), None).lacking[0]))
        return cls(f"model={pack}" + (f" schema={schema}" if schema else ""), fields, needed)

    def command(self, rule_id: str) -> str:
        return f'{EXPLAIN} {self.options} rule="{quote(rule_id, safe="")}"'


# The verdict on a pack's budget, for its rules as they are now.


_EVENT_TYPE = re.compile(r"event_?(id|code|type)$", re.IGNORECASE)


def pack_verdict(pack: Pack, rules: Sequence[Rule]) -> Verdict:
    manifest = pack.manifest
    status, measured = manifest.get("budget"), manifest.get(MEASURED, {})
    try:
        if status == "verified" and MEASURED not in manifest:
            status, measured = _from_report(pack, rules)
        if status != "verified":
            return {"status": status, "unmeasured": [], "last_day": None}
        unmeasured = [rule.title for rule in rules if not was_measured(rule, measured)]
        last_day = last_measured_day(rules, measured)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(
            f"{pack}: pack.yml or report.json is not as rulegen wrote it ({error}). Restore it, or learn again."
        ) from error
    return {
        "status": "unverified" if unmeasured else "verified",
        "unmeasured": unmeasured,
        "last_day": last_day.isoformat() if last_day else None,
    }


def _from_report(pack: Pack, rules: Sequence[Rule]) -> tuple[str, MeasuredLogic]:
    """A pack without digests has the text of each measured rule in its report, and a hash of its pipeline."""
    if REPORT_JSON not in pack.files or not rules:
        return "unverified", {}
    report, first = pack.report, rules[0]
    budget = report["budget"]
    if budget["max_fpr"] >= 1 and budget["alerts_status"] is None:
        return "lifted", {}
    # Such packs' rules for one type of event were measured over the events of all types.
    if report.get("shortlist") and any(_EVENT_TYPE.search(field) for rule in rules for field in rule.fields):
        return "unverified", {}
    if PIPELINE not in pack.files or pack.is_own(PIPELINE):
        return budget["status"], {}
    facts = RuleContext(first.schema, first.source_names)
    texts = dict.fromkeys(rule["yaml"] for rule in report["rules"])
    measured = parse_rules(texts, pack=facts, skip_unsupported=True).rules
    return budget["status"], measured_logic(map(on_every_event, measured))


Inspect = Callable[[Sequence[str]], Mapping[str, FieldFacts]]
Trial = Callable[[Sequence[Rule]], Mapping[str, str]]  # by id, why a rule's query misbehaves on the server
_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")
_HOSTS = {"cim": "dest", "ecs": "host.name"}  # where a host's own logs name it
_SYSTEMS = ("client_address", "server_address", "host")
_SYSTEM_NAME = re.compile(r"(.+[._])?((host|computer|machine)[._]?(name)?|ip)|src|dest|dvc", re.IGNORECASE)


def compile_pack(
    path: str | os.PathLike[str],
    siem: str,
    index: str | None,
    *,
    schema: str | None = None,
    time_field: str | None = None,
    name: str | None = None,
    by: Sequence[str] = (),
    inspect: Inspect | None = None,
    trial: Trial | None = None,
    explain: bool = True,
    risk_only: bool = False,
    pipelines: PipelineNames = (),
    is_accelerated: Callable[[str], bool] = lambda model: False,
) -> CompiledPack:
    """`siem` is splunk or elastic, and `by` has its field names. Without `inspect`, no field is checked."""
    if not index:
        raise BadInput("No index was named, and a scheduled rule must not search them all. Pass --index NAME.")
    if siem == "splunk" and time_field not in (None, "_time"):
        raise BadInput("Splunk searches by `_time` alone. Leave out --time-field.")
    time_field = time_field or ("_time" if siem == "splunk" else TIMESTAMP)
    pack = Pack.open(path)
    rules, manifest = load_rules(pack, skip_unsupported=True), pack.manifest
    own_name = pack_name(pack, name)
    target, step, warnings = load_target(schema) if schema else None, None, list(rules.warnings)
    if explain and siem == "splunk" and MODEL_FILE in pack.files:
        try:
            step = ExplainStep.of(pack.model, own_name, target)
        except BadInput as error:
            warnings.append(f"Alerts will not be explained. {error}")
    fields = Site(siem == "splunk", target, load_pipelines(pipelines))
    site = _Site(
        siem, own_name, index_names(index), time_field, fields, by, rules.by, manifest, step, cache(is_accelerated)
    )
    refused: list[Refused] = [{"id": None, "title": one.rule, "reason": one.reason} for one in rules.skipped]
    uses = Counter(rule.id for rule in rules.rules)

    def compile_each(candidates: Sequence[Rule], facts: Mapping[str, FieldFacts] | None) -> list[_Draft]:
        drafts = []
        for rule in candidates:
            try:
                if uses[rule.id] > 1:
                    raise Unsupported("another rule has its id. Give each its own.")
                drafts.append(site.draft(rule, facts))
            except Unsupported as error:
                refused.append({"id": rule.id, "title": rule.title, "reason": str(error)})
        return drafts

    drafts = compile_each(rules.rules, None)
    if inspect and drafts:
        names = [field for draft in drafts for field in draft.to_inspect]
        may_be_plain = siem == "splunk" and target is None
        names += [time_field] if siem == "elastic" else []
        facts = inspect(list(dict.fromkeys([*names, *(map(plain_name, names) if may_be_plain else ())])))
        if siem == "elastic" and not {"date", "date_nanos"}.intersection(facts[time_field].types):
            raise BadInput(
                f"{time_field} is not a date in {index}, so no rule would see an event. "
                "Name the events' date with --time-field, or with the profile's `time_field`."
            )
        drafts = compile_each(
            [_as_extracted(one.source, facts) if may_be_plain else one.source for one in drafts], facts
        )
    if trial and drafts:
        failed = trial([draft.rule for draft in drafts])
        refused += [
            {"id": one.rule.id, "title": one.rule.title, "reason": failed[one.rule.id]}
            for one in drafts
            if one.rule.id in failed
        ]
        drafts = [draft for draft in drafts if draft.rule.id not in failed]
    return {
        "name": own_name,
        "name_is_guess": not (name or manifest.get("name")),
        "verdict": pack_verdict(pack, rules.rules),
        "indices": site.indices,
        "time_field": time_field,
        "risk_only": risk_only,
        "rules": [one for draft in drafts for one in draft.compiled],
        "refused": refused,
        "warnings": list(dict.fromkeys([*warnings, *(one for draft in drafts for one in draft.warnings)])),
    }


def _as_extracted(rule: Rule, facts: Mapping[str, FieldFacts]) -> Rule:
    """Splunk extracts `Flow Bytes/s` as `Flow_Bytes_s` unless it is told not to, and that is the rule's own name."""
    renamed = [
        (name, part.source_names[name]) for part in rule.parts for name in part.fields if name in part.source_names
    ]
    if renamed and all(name in facts and facts[name].present and not facts[old].present for name, old in renamed):
        return rule.with_parts([replace(part, source_names={}) for part in rule.parts])
    return rule


def pack_name(pack: Pack, given: str | None = None) -> str:
    if name := given or pack.manifest.get("name"):
        if not _NAME.fullmatch(str(name)):
            raise BadInput(f"{name!r} cannot name a pack. Use up to 40 lower-case letters, digits and hyphens.")
        return str(name)
    if not pack.exists:  # it may be a part of a pack, whose other rules would be disabled
        raise BadInput(f"{pack} has no pack.yml. Name a pack's folder, or give these rules a name with --name.")
    return re.sub(r"[^a-z0-9]+", "-", pack.folder.resolve().name.lower())[:40].strip("-") or "pack"


@dataclass(frozen=True)
class _Draft:
    source: Rule
    compiled: list[CompiledRule]
    to_inspect: list[str]
    warnings: list[str]
    rule: Rule  # in the SIEM's fields


@dataclass(frozen=True)
class _Site:
    siem: str
    pack: str
    indices: list[str]
    time_field: str
    site: Site
    by: Sequence[str]
    pack_by: Sequence[str]
    manifest: Mapping[str, Any]
    explain: ExplainStep | None
    is_accelerated: Callable[[str], bool]

    @property
    def schema(self) -> Schema | None:
        return self.site.schema

    def draft(self, source: Rule, facts: Mapping[str, FieldFacts] | None) -> _Draft:
        absent = {name for name, one in (facts or {}).items() if not one.present}
        placed, marked = self.site.place(source, absent), with_markers(source)
        rule, warnings = placed.unscoped, list(placed.warnings)
        spare = placed.spare & absent
        if spare.intersection(rule.fields):
            rule = _without(rule, spare)
        running = placed if marked == source else self.site.place(marked, absent)
        first = source.parts[0]
        schema = self.schema or source_schema(first)
        choices = self._entity_choices(rule, first, schema)
        on_host = first.scope.get("product") in ("windows", "linux")
        if self.site.standard in _HOSTS and on_host and not (self.by or self.pack_by or rule.correlation):
            choices = [[_HOSTS[self.site.standard]], *choices]
        entity = self._entity(rule, choices, facts, warnings)
        targets = [] if on_host else self._targets(rule, entity, schema)
        learned = self._learned(first)
        shown = [*entity, *rule.fields, *(one.name for one in rule.derived)]
        drilldown, macros, threats = "", [], {}
        total = [POINTS_FIELD] if sum_in(rule.condition) else []
        summary = None
        if self.siem == "splunk":
            # A model explains from more fields than a summary has.
            model = running.model.model if running.model and running.summary and not self.explain else None
            summary = running.summary_for([model] if model and self.is_accelerated(model) else [])
            expiring = with_expiries(summary or running.rule, self.siem, self.time_field)
            other_names = [] if self.by or summary else _other_names(entity, schema)
            search = AlertSearch(expiring, self.pack, self.indices, entity, other_names)
            context = [*_named(schema, "server_address")[:1], *learned]
            context += self._explained_from(self.explain, first, warnings) if self.explain else []
            shown = list(dict.fromkeys([*shown, *(name for name in context if re.fullmatch(r"[\w./ -]+", name))]))
            if summary:
                search.model, search.carried = running.model, list(dict.fromkeys([*entity, "dest"]))
                shown = [name for name in shown if name in (*search.carried, *summary.fields)]
            if is_signal(rule.id) or not rule.correlation:
                parties = (_named(schema, meaning) for meaning in ("client_address", "server_address"))
                threats = threat_objects(shown, entity, *parties)
            shown += total
            search.targets = ["dest"] if summary and targets else targets
            language, query, drilldown, macros = "spl", search.alerts(shown), search.drilldown(), search.macros
            warnings += search.warnings
        else:
            language, query = self._elastic_query(running, facts, warnings)
            shown += total
            if rule.correlation:
                shown = [*entity, COUNT_NAMES[rule.correlation.kind], "window_start"]
                warnings += _window_warnings(rule)
            shown += [SIGNALS_FIELD] * bool(rule.points)
            if len(entity) > MOST_GROUP_FIELDS:
                warnings.append(f"Kibana groups by up to {MOST_GROUP_FIELDS} fields, so {rule} is not suppressed.")
        if facts is not None and not is_signal(rule.id):  # its sum has been checked
            checks = FieldChecks(facts, learned, language)
            if problems := checks.problems(rule):
                raise Unsupported(" Also, ".join(problems))
            warnings += checks.warnings
        about, level = source.document, str(source.document.get("level")).lower()
        compiled: CompiledRule = {
            "id": rule.id,
            "title": rule.title,
            "description": str(about.get("description") or "").strip() or rule.title,
            "level": level if level in RISK_SCORES else "medium",
            "tags": [tag.lower().replace("_", "-") for tag in _texts(about.get("tags"))],
            "false_positives": _texts(about.get("falsepositives")),
            "language": language,
            "query": query,
            "explain": self.explain.command(rule.id) if self.explain else "",
            "drilldown": drilldown,
            "macros": macros,
            "window": rule.seconds,
            "overlaps": bool(rule.correlation and rule.correlation.overlaps),
            "upper_bound": _has_upper_bound(rule),
            "summarised": summary is not None,
            "entity": entity,
            "entity_type": _entity_type(entity, schema),
            "fields": list(dict.fromkeys(shown)),
            "domain": "endpoint" if on_host or (schema and schema.entity == "host") else "network",
            "raises": "finding" if source.points and source.correlation else "both",
            "points": source.points.threshold if source.points else 0,
            "signals": [],
            "threats": threats,
        }
        for signal, points in window_signals(source):
            (own,) = replace(self, explain=None).draft(signal, facts).compiled
            compiled["signals"].append({**own, "raises": "risk", "points": points})
        # Risk adds up only on objects of one type, and an alias says less of that than the fields behind it.
        family = [*compiled["signals"], compiled]
        kind = next((one["entity_type"] for one in family if one["entity_type"] != "other"), "other")
        for one in family:
            one["entity_type"] = kind
        to_inspect = [*placed.rule.fields, *(name for names in choices for name in names)]
        parts = [compiled]
        if language == "lucene" and targets:
            to_inspect += targets
            if server := next((name for name in targets if self._are_addresses([*entity, name], facts)), None):
                parts = split_by_direction(compiled, server)
        return _Draft(source, parts, to_inspect, warnings, placed.rule)

    def _targets(self, rule: Rule, entity: Sequence[str], schema: Schema | None) -> list[str]:
        """The server's names, where alerts are about the client only by default."""
        if (
            rule.correlation
            or self.by
            or self.pack_by
            or not (entity and entity[0] in _named(schema, "client_address"))
        ):
            return []
        return _named(schema, "server_address")

    def _are_addresses(self, names: Sequence[str], facts: Mapping[str, FieldFacts] | None) -> bool:
        """Elastic tests networks only on fields of the type `ip`."""
        if facts is None:
            return list(names) == ["source.ip", "destination.ip"]
        return all(set(facts[name].types) == {"ip"} for name in names)

    def _explained_from(self, step: ExplainStep, source: Rule, warnings: list[str]) -> list[str]:
        """Where the site's schema has no such field, its events may have kept the original."""
        mappings = {name: self._mapping(source, name) for name in step.fields}
        if foreign := [name for name in step.needed if not mappings.get(name)]:
            warnings.append(
                f"The model reads {shortened(', '.join(foreign), 200)}, which the SIEM's schema lacks. "
                "Alerts get a score only if events have kept those. Learn with --for to avoid that."
            )
        return [found.field if found else name for name, found in mappings.items()]

    def _elastic_query(
        self, placed: Placed, facts: Mapping[str, FieldFacts] | None, warnings: list[str]
    ) -> tuple[str, str]:
        """Lucene where it will do, as every Kibana runs that. Its indices go beside the query."""
        mapped = {name: one.types for name, one in (facts or {}).items()}
        lucene, esql = ExpiringLucene(mapped=mapped), ExpiringEsql(self.indices, mapped)
        esql.time_field = self.time_field
        if not placed.unscoped.correlation:
            with suppress(Unsupported):
                query = lucene.query(with_expiries(placed.rule, self.siem, self.time_field))
                warnings += lucene.warnings
                return "lucene", query
        if facts is None:
            rule = placed.for_unknown_mapping(esql)
        else:
            rule = _without(placed.rule, {name for name in placed.spare if not mapped.get(name)})
        rule = with_expiries(rule, self.siem, self.time_field)
        query = esql.correlation_query(rule.correlation) if rule.correlation else esql.query(rule)
        if tests := signal_tests(rule, esql):
            listed = ", ".join(f'case({test}, ";{label}", "")' for test, label in tests)
            query += f' | eval {SIGNALS_FIELD}=split(substring(concat("", {listed}), 2), ";")'  # it splits at one byte
        warnings += esql.warnings
        return "esql", query

    def _entity_choices(self, rule: Rule, source: Rule, schema: Schema | None) -> list[Sequence[str]]:
        """Sets of fields that could say who an alert is about, the best first."""
        if rule.correlation:
            return []
        if self.by:
            return [list(dict.fromkeys(self.by))]
        mapped = [found.field for name in self.pack_by if (found := self._mapping(source, name))]
        meanings = dict.fromkeys([schema.entity, "client_address", "host"] if schema else [])
        known = [[name] for meaning in meanings for name in _named(schema, meaning)]
        return [mapped, *known] if mapped else [*known]

    def _entity(
        self, rule: Rule, choices: list[Sequence[str]], facts: Mapping[str, FieldFacts] | None, warnings: list[str]
    ) -> list[str]:
        if rule.correlation:
            return list(dict.fromkeys(key_names(rule.correlation)[0]))
        for names in choices:
            if facts is None or all(facts[name].present for name in names):
                return list(names)
        if self.by:
            raise Unsupported(f"no event has {' and '.join(self.by)}. Give --by a field as the SIEM names it.")
        effect = "a rule's hits all make one alert" if self.siem == "splunk" else "every hit is an alert"
        warnings.append(f"No field names an entity, so {effect}. Name one with --by.")
        return []

    def _learned(self, source: Rule) -> dict[str, ProfiledField]:
        try:
            return {
                mapping.field: ProfiledField.of(profile, mapping)
                for name, profile in (self.manifest.get("fields") or {}).items()
                if (mapping := self._mapping(source, name))
            }
        except (AttributeError, TypeError, ValueError) as error:
            raise BadInput("pack.yml: its `fields` are not as `learn` wrote them. Restore the file.") from error

    def _mapping(self, source: Rule, name: str) -> FieldMapping | None:
        return self.site.mapping(source, name, data_model(source) if self.site.standard == "cim" else None)


def _without(rule: Rule, absent: Collection[str]) -> Rule:
    """As it runs where no event has these fields."""
    if not absent:
        return rule
    return rule.with_parts(
        [
            replace(part, condition=folded(part.condition, set(fields_of(part.condition)) - set(absent)))
            for part in rule.parts
        ]
    )


def _has_upper_bound(rule: Rule) -> bool:
    return bool(rule.correlation and not rule.correlation.is_burst)


def _window_warnings(rule: Rule) -> list[str]:
    """Refuses the correlation that Kibana could only run with false alerts."""
    unit, way_out = rounding(rule.seconds), "Give it a timespan that divides an hour, such as 5m, 10m or 1h."
    if unit is None and _has_upper_bound(rule):
        raise Unsupported(f"Kibana's runs would cut its windows, and the low count of a part would alert. {way_out}")
    if unit is None:
        return [f"A late run in Kibana may cut a window of {rule} and miss it, or repeat it if unsuppressed. {way_out}"]
    if unit == DAY:
        return [f"The windows of {rule} are whole in every run only if Kibana's server is on UTC. {way_out}"]
    return []


def _named(schema: Schema | None, meaning: str) -> list[str]:
    names = [name for info in (schema.fields if schema else ()) if info.meaning == meaning for name in info.spellings]
    return list(dict.fromkeys([*names, *map(plain_name, names)]))


def _other_names(entity: Sequence[str], schema: Schema | None) -> list[str]:
    """Unchecked, the entity's name is a guess, and a wrong one would throttle all attackers as one."""
    info = schema.field(entity[0]) if schema and len(entity) == 1 else None
    return [name for name in _named(schema, info.meaning) if name not in entity] if info and info.meaning else []


def _entity_type(entity: Sequence[str], schema: Schema | None) -> str:
    if len(entity) != 1:
        return "other"
    info = schema.field(entity[0]) if schema else None
    meaning = info.meaning if info else None
    if meaning in _SYSTEMS or (not meaning and _SYSTEM_NAME.fullmatch(entity[0])):
        return "system"
    return "user" if "user" in entity[0].lower() and "agent" not in entity[0].lower() else "other"


def _texts(value: Any) -> list[str]:
    return [str(one) for one in (value if isinstance(value, list) else [value]) if one]
