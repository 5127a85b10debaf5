"""Kibana's detection rules, as the plan sees them."""

from collections.abc import Mapping
from typing import Any

from addon.deploy.compiled import CompiledPack, CompiledRule
from addon.deploy.kibana_settings import PREFIX, rule_body, rule_envelope
from addon.deploy.plan import Deployed, Envelope, Write
from addon.deploy.schedule import Schedule
from connectors.elastic.kibana import Kibana


class KibanaTarget:
    unset = None

    def __init__(self, kibana: Kibana, schedule: Schedule) -> None:
        self.kibana, self.schedule, self.description = kibana, schedule, kibana.url

    def envelope(self, rule: CompiledRule, pack: CompiledPack) -> Envelope:
        return rule_envelope(rule, pack, self.schedule)

    def deployed(self) -> list[Deployed]:
        return [one for one in map(_deployed, self.kibana.rules()) if one]

    def read(self, name: str, place: str) -> Deployed | None:
        rule = self.kibana.rule(name)
        return _deployed(rule) if rule else None

    def obstacle(self, envelope: Envelope, old: Deployed | None) -> str | None:
        if old is None:
            return None
        if old.settings["type"] != envelope.settings["type"]:
            return "it would become another type of rule, which Kibana cannot do in place. Give it a new id."
        written = old.marker.get("digests", {})
        if stuck := [key for key in written if key not in envelope.settings and key in old.settings]:
            return f"Kibana's API cannot remove {stuck[0]} without erasing analysts' work. Remove it in Kibana first."
        return None

    def missing_parts(self, envelope: Envelope, old: Deployed) -> list[str]:
        return []

    def write(self, write: Write, old: Deployed | None) -> None:
        body = {key: value for key, value in rule_body(write, new=old is None).items() if value is not None}
        if old is None:
            self.kibana.create_rule(body)
        else:
            self.kibana.patch_rule({**body, "meta": {**(old.settings.get("meta") or {}), **body["meta"]}})


def _deployed(rule: Mapping[str, Any]) -> Deployed | None:
    """The `rule_id` says whose it is: a duplicate gets a new one, and Kibana's editor may drop `meta`."""
    match rule["rule_id"].split(":", 2):
        case [prefix, pack, id] if prefix == PREFIX:
            marker = (rule.get("meta") or {}).get(PREFIX, {})
            return Deployed(pack, id, rule["name"], rule["rule_id"], rule, rule["enabled"], marker)
    return None
