"""From an alert to the explanation of the flow behind it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timezone

from addon.deploy.splunk_settings import COUNT
from addon.enrich.desk import Alert, Desk, Fields
from addon.enrich.parties import PartyFields
from rulegen.core.briefing import StoredRule
from rulegen.core.schemas import Schema, load_schema, recognise
from rulegen.core.wording import listed
from rulegen.explain.events import table_of
from rulegen.explain.explanation import Explanation
from rulegen.explain.narrator import Narrator

REACH = 3600  # seconds between an alert's event and its flow, which bears the time of its start or its end
_SAME_MOMENT = 60
_COUNTS = (COUNT, "event_count", "value_count", "rule_count")


@dataclass(frozen=True)
class Found:
    explanation: Explanation
    origin: str = ""  # which flow was taken, where it had to be searched for
    certain: bool = True  # false where the right flow may be yet to come


@dataclass(frozen=True)
class NotFound:
    reason: str
    may_come: bool = False


class Finder:
    def __init__(self, desk: Desk, narrator: Narrator, schema: Schema | None = None) -> None:
        """`schema` is the SIEM's, where it is not to be recognised from each event."""
        self._desk, self._narrator, self._schema = desk, narrator, schema
        self._usual = load_schema(desk.schema)
        self._parties = PartyFields([one for one in (schema, self._usual, narrator.schema) if one])

    def explain(self, alert: Alert) -> Found | NotFound:
        rule = self._narrator.rules.get(alert.rule or "")
        if rule and rule.counting:
            return self._counted(alert, rule)
        if rule:  # it has all the fields of its event that the model reads
            return Found(self._explained(alert.fields, rule.id))
        if self._narrator.by_window:
            return NotFound("the model judges windows of events, and none of its rules raised this alert")
        if not self._lacking(alert.fields):
            return Found(self._explained(alert.fields))
        return self._searched(alert)

    def _counted(self, alert: Alert, rule: StoredRule) -> Found | NotFound:
        assert rule.counting is not None
        count = next((float(alert.fields[name]) for name in _COUNTS if name in alert.fields), None)
        if count is None:
            return NotFound("it does not carry its correlation's count")
        items = rule.counting.items
        return Found(self._narrator.explain_count(rule, count, items if count >= len(items) else ()))

    def _searched(self, alert: Alert) -> Found | NotFound:
        parties = self._parties.read(alert.fields)
        if parties is None:
            return NotFound("it carries neither a flow's fields nor one source and one destination address")
        flows = self._desk.flows(self._parties.matches(parties), alert.event_time, REACH)
        flows.sort(key=lambda flow: abs(flow.time - alert.event_time))
        # An IDS's own events often share the index, and have the same addresses.
        usable = [flow for flow in flows if not self._lacking(flow.fields)]
        if not usable:
            indices = ", ".join(self._desk.indices)
            if flows:
                lacking = listed(self._lacking(flows[0].fields), "and")
                return NotFound(f"the events from {parties} in {indices} lack {lacking}", may_come=True)
            return NotFound(f"{indices} has no flow from {parties}", may_come=True)
        flow = usable[0]
        when = datetime.fromtimestamp(flow.time, timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC")
        origin = f"{self._parties.read(flow.fields) or parties} at {when}"
        if len(usable) > 1:
            origin += ", the nearest in time of several that fit the alert"
        elif not parties.client_port:
            origin += ", found without a source port, which the alert does not give"
        certain = bool(parties.client_port) or abs(flow.time - alert.event_time) <= _SAME_MOMENT
        return Found(self._explained(flow.fields), origin, certain)

    def _lacking(self, fields: Fields) -> tuple[str, ...]:
        scored = self._narrator.score(table_of([fields]), self._schema_of(fields))
        return self._narrator.missing_fields(scored.lacking[0])

    def _explained(self, fields: Fields, rule_id: str | None = None) -> Explanation:
        return self._narrator.explain_rows([fields], rule_id=rule_id, schema=self._schema_of(fields))[0]

    def _schema_of(self, fields: Fields) -> Schema:
        return self._schema or recognise(fields) or self._usual
