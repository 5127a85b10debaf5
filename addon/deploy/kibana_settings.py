"""A compiled rule as a rule of Kibana's detection engine."""

from typing import Any

from addon.deploy.compiled import RISK_SCORES, CompiledPack, CompiledRule, techniques
from addon.deploy.plan import Envelope, Write
from addon.deploy.schedule import Schedule

PREFIX = "rulegen"
MOST_GROUP_FIELDS = 3
_ATTACK = "https://attack.mitre.org"
_TACTICS = {
    "reconnaissance": "TA0043",
    "resource-development": "TA0042",
    "initial-access": "TA0001",
    "execution": "TA0002",
    "persistence": "TA0003",
    "privilege-escalation": "TA0004",
    "defense-evasion": "TA0005",
    "credential-access": "TA0006",
    "discovery": "TA0007",
    "lateral-movement": "TA0008",
    "collection": "TA0009",
    "command-and-control": "TA0011",
    "exfiltration": "TA0010",
    "impact": "TA0040",
}
_OVERLAP = 60  # Kibana's runs drift


def rule_envelope(rule: CompiledRule, pack: CompiledPack, schedule: Schedule) -> Envelope:
    period, window = schedule.period(rule["window"]), rule["window"]
    settings: dict[str, Any] = {
        "name": rule["title"],
        "description": rule["description"],
        "type": "esql" if rule["language"] == "esql" else "query",
        "language": rule["language"],
        "query": rule["query"],
        "severity": "low" if rule["level"] == "informational" else rule["level"],
        "risk_score": RISK_SCORES[rule["level"]],
        "interval": f"{period // 60}m",
        "from": f"now-{period + schedule.lag}s",  # Kibana alerts once on an event that two runs see
        "to": "now",
        "max_signals": 1000,
        "threat": _threat(rule),
        "references": [_technique(id)["reference"] for id in techniques(rule)],
        "false_positives": rule["false_positives"],
    }
    if rule["language"] == "lucene":
        settings["index"] = pack["indices"]
    if window:
        newest = window + schedule.lag
        oldest = newest + period + _OVERLAP
        settings["from"] = f"now-{oldest}s"
        settings["query"] += f" | where window_start>=now()-{oldest} seconds and window_start<=now()-{newest} seconds"
    else:
        settings["timestamp_override"] = "event.ingested"  # Kibana falls back on @timestamp
    if rule["fields"]:
        settings["investigation_fields"] = {"field_names": rule["fields"]}
    groups = rule["entity"] or (["window_start"] if window else [])
    if schedule.suppress and 0 < len(groups) <= MOST_GROUP_FIELDS:
        settings["alert_suppression"] = {
            "group_by": groups,
            "duration": {"value": max(schedule.suppress, period + _OVERLAP), "unit": "s"},
            "missing_fields_strategy": "doNotSuppress",  # else all hits that lack the entity would be one alert
        }
    return Envelope(rule["id"], rule["title"], f"{PREFIX}:{pack['name']}:{rule['id']}", settings)


def rule_body(write: Write, new: bool) -> dict[str, Any]:
    """Tags are given once, and are the analysts' from then on."""
    return {
        "rule_id": write.envelope.name,
        **write.envelope.settings,
        **({} if write.enabled is None else {"enabled": write.enabled}),
        **({"tags": [PREFIX, f"{PREFIX}: {write.marker['pack']}"]} if new else {}),
        "meta": {PREFIX: write.marker},
    }


def _threat(rule: CompiledRule) -> list[dict[str, Any]]:
    """Sigma does not say which technique goes with which tactic, so they are paired only where there is one tactic."""
    tactics = [name for name in _TACTICS if f"attack.{name}" in rule["tags"]]
    ids = techniques(rule) if len(tactics) == 1 else []
    nested = [
        {**_technique(parent), "subtechnique": [_technique(id) for id in ids if id.startswith(f"{parent}.")]}
        for parent in dict.fromkeys(id.partition(".")[0] for id in ids)
    ]
    return [
        {
            "framework": "MITRE ATT&CK",
            "tactic": {
                "id": _TACTICS[name],
                "name": name.replace("-", " ").title().replace(" And ", " and "),
                "reference": f"{_ATTACK}/tactics/{_TACTICS[name]}/",
            },
            "technique": nested,
        }
        for name in tactics
    ]


def _technique(id: str) -> dict[str, str]:
    return {"id": id, "name": id, "reference": f"{_ATTACK}/techniques/{id.replace('.', '/')}/"}
