"""A rule as one site's SIEM needs it: through the user's pipelines, in the site's fields, and scoped to its log."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NoReturn

from sigma.processing.pipeline import ProcessingPipeline

from rulegen.core.conditions import (
    Condition,
    Like,
    OneOf,
    Regex,
    Test,
    all_of,
    field_tests,
    replace_tests,
)
from rulegen.core.errors import Unsupported
from rulegen.core.kinds import scope_of
from rulegen.core.schemas import FieldMapping, Schema, name_key
from rulegen.core.schemas.catalog import read_data
from rulegen.core.wording import first_few
from rulegen.rules.compile import cim, winlogbeat
from rulegen.rules.compile.base import OWN_PREFIX, plain_decimal
from rulegen.rules.compile.elastic import EsqlBackend, LuceneQueryBackend
from rulegen.rules.compile.pipelines import Piped, piped
from rulegen.rules.compile.scope import ALWAYS, ECS_MARKS, OWN_MARKS, SPLUNK_MARKS, scope_test, with_own_names
from rulegen.rules.match.binding import can_be
from rulegen.rules.match.nested_fields import CLOUDTRAIL_OBJECTS, QUOTING, Shadowed, is_shadowed, names_cleared_log
from rulegen.rules.match.retarget import mapping_to, retargeted, source_schema
from rulegen.rules.rule import Rule

_ADD_ON_NAMES = {"EventID": ("EventCode",), "Provider_Name": ("SourceName",)}  # in Splunk's add-on for Windows


@dataclass(frozen=True)
class Placed:
    unscoped: Rule  # in the site's fields, units and codes
    scopes: tuple[Condition, ...]  # for each of its parts
    warnings: list[str]
    spare: frozenset[str]  # fields that a site need not have: those of the scope, and other events' names for its own
    model: cim.DataModel | None  # the data model that holds all its events
    summary: Rule | None  # the rule on that model's own fields, where `tstats` can run it
    needs_summary: bool  # a pipeline asks for the data model

    @property
    def rule(self) -> Rule:
        pairs = zip(self.unscoped.parts, self.scopes, strict=True)
        return self.unscoped.with_parts([_within(part, scope) for part, scope in pairs])

    def summary_for(self, accelerated: Collection[str]) -> Rule | None:
        return self.summary if self.model and (self.needs_summary or self.model.model in accelerated) else None

    def for_unknown_mapping(self, backend: EsqlBackend) -> Rule:
        """ES|QL fails on a column that the index lacks, and Lucene does not. So the backend gets the scope in that."""
        rule = self.rule
        if len(set(self.scopes)) == 1 and self.scopes[0] != ALWAYS:
            rule, backend.lucene_filter = self.unscoped, LuceneQueryBackend().expression(self.scopes[0])
        if lacking := sorted(self.spare.intersection(rule.fields)):
            names = ", ".join(lacking)
            backend.warnings.append(
                f"ES|QL fails unless an index maps {names}. `deploy --to` leaves out what none does."
            )
        return rule


@dataclass(frozen=True)
class Site:
    is_splunk: bool
    schema: Schema | None = None
    pipeline: ProcessingPipeline | None = None

    @property
    def standard(self) -> str | None:
        return (self.schema.base or self.schema).name if self.schema else None

    def place(self, rule: Rule, absent: Collection[str] = ()) -> Placed:
        """`absent` are fields that the site is known to lack. No scope then asks for them."""
        try:
            each = [self._place(part, absent) for part in rule.parts]
        except Unsupported as error:
            signals = zip(rule.points.signals if rule.points else (), rule.signal_rules, strict=True)
            names = [signal.name for signal, own in signals if not self._takes(own, absent)]
            if 0 < len(names) < len(rule.signal_rules):
                raise Unsupported(f"{error} Or give 0 points to {first_few(names, 6)} in points.yml.") from error
            raise
        if rule.correlation is None:
            return each[0]
        if any(one.needs_summary and not (one.model and one.model.tags) for one in each):
            raise Unsupported("a correlation counts single events, which this data model does not give.")
        needed = {name for one in each for name in one.unscoped.fields if name not in one.spare}
        return Placed(
            rule.with_parts([one.unscoped for one in each]),
            tuple(one.scopes[0] for one in each),
            [warning for one in each for warning in one.warnings],
            frozenset().union(*(one.spare for one in each)) - needed,
            each[0].model,
            None,
            False,
        )

    def _takes(self, rule: Rule, absent: Collection[str]) -> bool:
        with suppress(Unsupported):
            return bool(self._place(rule, absent))
        return False

    def _place(self, rule: Rule, absent: Collection[str]) -> Placed:
        own = piped(self.pipeline, rule) if self.pipeline else Piped(rule, False, {})
        asked = own.state.get("data_model_set")
        model = cim.model_named(str(asked)) if asked else cim.data_model(rule) if self.standard == "cim" else None
        if asked and not self.is_splunk:
            raise Unsupported("the pipeline is for Splunk's data models. Compile it with --target spl.")
        wider = rule if own.scoped else self._with_other_names(rule)
        rewritten = own.rule if self.pipeline else wider
        if self.pipeline and wider is not rule:
            with suppress(Unsupported):  # a strict pipeline knows only the events that it was written for
                rewritten = piped(self.pipeline, wider).rule
        rewritten = self._rewritten(rewritten)
        # What a pipeline has named is in the site's words already.
        final = set(rewritten.fields) - (set() if asked else {*wider.fields, "EventID", "Channel"})
        mappings = self._mappings(rewritten, model, final)
        moved = retargeted(rewritten, mappings, _refuse)
        needed = {
            mappings[name].field for name in (*own.rule.fields, *(() if self.pipeline else final)) if name in mappings
        }
        scope = ALWAYS if own.scoped else self._scope(rule, absent, model)
        summary = None
        if model:
            actions = cim.action_test(rule)
            scope = all_of([scope, model.tag_test(absent), actions])
            if model.holds(moved) or asked:
                summary = _within(moved, actions)
        spare = frozenset(_within(moved, scope).fields) - needed
        return Placed(moved, (scope,), _warnings(rewritten, mappings), spare, model, summary, bool(asked))

    def _with_other_names(self, rule: Rule) -> Rule:
        """ECS and CIM give the fields of such events one name, with few exceptions."""
        if self.standard not in (None, "ecs"):
            return rule
        condition = rule.condition
        for source in scope_of(rule.scope):
            if source.fields and not source.stand_in:
                condition = with_own_names(condition, source, winlogbeat.NOT_RENAMED if self.standard else None)
        return rule if condition == rule.condition else replace(rule, condition=condition)

    def _rewritten(self, rule: Rule) -> Rule:
        if self.standard == "ecs" and _is_windows(rule):
            mapped = self.schema.overrides if self.schema else {}

            def split(test: Test) -> Condition:
                is_mapped = name_key(getattr(test, "field", "")) in mapped
                return test if is_mapped else winlogbeat.split_values(test, rule.logsource)

            return replace(rule, condition=replace_tests(rule.condition, split))
        if self.is_splunk and rule.scope.get("product") == "windows":
            return replace(rule, condition=replace_tests(rule.condition, _ids_as_text))
        return rule

    def _scope(self, rule: Rule, absent: Collection[str], model: cim.DataModel | None) -> Condition:
        marks = ECS_MARKS if self.standard == "ecs" else SPLUNK_MARKS if self.is_splunk else OWN_MARKS
        changes = self.schema.changes if self.schema else {}
        renamed = {
            mark: [to.field for name in names if (to := changes.get(name, FieldMapping(name)))]
            for mark, names in marks.items()
        }
        through = self.pipeline if self.schema is None else None
        marks = {mark: [name for name in names if through or name not in absent] for mark, names in renamed.items()}
        on_host = rule.scope.get("product") in ("windows", "linux")
        among_all = (bool(self.schema) or can_be(True, rule.condition, set(rule.fields))) and not (model and on_host)
        test = scope_test(scope_of(rule.scope), marks, among_all)
        if through and test != ALWAYS:
            with suppress(Unsupported):
                return piped(through, replace(rule, condition=test, derived=(), keys=())).rule.condition
        return test

    def _mappings(self, rule: Rule, model: cim.DataModel | None, final: Collection[str]) -> dict[str, FieldMapping]:
        mappings = {}
        for field in rule.fields:
            if field in final or field.startswith(OWN_PREFIX):
                mappings[field] = FieldMapping(field.removeprefix(f"{model.dataset}.") if model else field)
            elif found := self.mapping(rule, field, model):
                mappings[field] = (
                    self._with_data(rule, field, found) if not model and is_shadowed(rule, field) else found
                )
        if missing := [field for field in rule.fields if field not in mappings]:
            assert self.schema is not None
            if model is None and self.standard == "cim" and _is_windows(rule) and not rule.schema:
                raise Unsupported("no CIM data model holds its log. Leave out --schema to search the log's own fields.")
            holder = f"The data model {model.name}" if model else self.schema.title
            way_out = f"Learn with `rulegen learn --for {self.standard}`" if not model else "Leave out --schema"
            raise Unsupported(
                f"{holder} has no field for {', '.join(missing)}. "
                f"{way_out}, or map it in a profile and pass that file as --schema."
            )
        return mappings

    def _with_data(self, rule: Rule, field: str, header: FieldMapping) -> FieldMapping:
        """A name that the event's data may have too. Splunk's add-on gives both one field, but skips UserData."""
        cleared = names_cleared_log(rule, field)
        if (self.schema and name_key(field) in self.schema.overrides) or self.standard not in (None, "ecs"):
            return header
        if self.standard == "ecs":
            data, texts = [f"winlog.{'user' if cleared else 'event'}_data.{field}"], []
        elif self.is_splunk and not cleared:
            return header
        else:
            data, texts = [f"EventData.{field}"], [name for name in QUOTING if self.is_splunk or name == "Message"]
        code = self.mapping(rule, "EventID") if cleared else None
        return Shadowed.of(rule, header, data, texts if cleared else (), (code.field, *code.also) if code else ())

    def mapping(self, rule: Rule, field: str, model: cim.DataModel | None = None) -> FieldMapping | None:
        own, schema = rule.source_names.get(field, field), self.schema
        if schema is None:
            in_add_on = self.is_splunk and rule.scope.get("product") == "windows"
            return FieldMapping(own, also=_ADD_ON_NAMES.get(own, ()) if in_add_on else ())
        source = source_schema(rule)
        info = source.field(own) if source else None
        found = mapping_to(schema, rule, source, field)
        if name_key(own) in schema.overrides:
            return found
        if model:
            found = model.mapping(rule.logsource, own, info.meaning if info else "")
        elif self.standard == "ecs" and _is_windows(rule):
            if found and info and info.meaning and winlogbeat.has_module(rule.logsource):
                return found
            found = winlogbeat.ecs_mapping(rule.logsource, own)
        elif self.standard == "ecs" and rule.logsource.get("service") == "cloudtrail" and rule.schema != "ecs":
            found = _cloudtrail_in_ecs(own) or found
        else:
            return found
        change = found and schema.changes.get(found.field, found)
        return found and change and replace(found, field=change.field)


def _cloudtrail_in_ecs(field: str) -> FieldMapping | None:
    """Elastic keeps what is inside the objects in a `flattened` field, where patterns do not work."""
    if renamed := read_data("collector_names")["aws"].get(field):
        return FieldMapping(renamed.split()[0])
    if field not in CLOUDTRAIL_OBJECTS and not field.startswith(("error", "eventType", "readOnly", "userIdentity.")):
        return None
    name = "aws.cloudtrail." + re.sub(r"(?<=[a-z])[A-Z]", lambda upper: "_" + upper[0].lower(), field)
    return FieldMapping(name, "Elastic writes it as {key=value}, and not as JSON" * (field in CLOUDTRAIL_OBJECTS))


def _is_windows(rule: Rule) -> bool:
    return rule.logsource.get("product") == "windows" and rule.schema != "ecs"


def _within(rule: Rule, scope: Condition) -> Rule:
    return rule if scope == ALWAYS else replace(rule, condition=all_of([scope, rule.condition]))


def _ids_as_text(test: Test) -> Condition:
    """An event id has one spelling, so the index can find it."""
    if isinstance(test, OneOf) and test.field == "EventID":
        return OneOf(test.field, tuple(one if isinstance(one, str) else plain_decimal(one) for one in test.values))
    return test


def _warnings(rule: Rule, mappings: dict[str, FieldMapping]) -> list[str]:
    patterned = {test.field for test in field_tests(rule.condition) if isinstance(test, Like | Regex)}
    return [
        *(f"{field} as {to.field} is approximate: {to.caveat}." for field, to in mappings.items() if not to.exact),
        *(
            f"{to.field} may spell values otherwise than {field}, and patterns on it are not translated."
            for field, to in mappings.items()
            if to.values and field in patterned
        ),
    ]


def _refuse(reason: str) -> NoReturn:
    raise Unsupported(f"{reason}. Learn with `rulegen learn --for`, or map it in a profile and pass that as --schema.")
