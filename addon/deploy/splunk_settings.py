"""A compiled rule as the settings of a scheduled search, under their names in savedsearches.conf."""

from __future__ import annotations

import json
import re
import textwrap
from typing import Any

from addon.deploy.compiled import RISK_SCORES, CompiledRule, Schedule, digest, is_signal, techniques
from addon.deploy.plan import RuleDefinition
from rulegen.core.names import POINTS_FIELD, SIGNALS_FIELD
from rulegen.core.printable import printable

MARKER = "action.rulegen.marker"
PASS_ALL = "search *"
EXPLAIN = "rulegenexplain"
# The columns that a search adds to each alert.
ENTITY, KEY, LABEL, COUNT = "rulegen_entity", "rulegen_key", "rulegen_label", "rulegen_count"
_THREAT = "rulegen_threat_"  # and its type
_TITLE_IN_NAME = 50  # Enterprise Security allows names of 99 characters, and lengthens those of clones
# Splunk Web labels 1 to 5 Info, Low, Medium, High and Critical, and Kibana's importer agrees. Analysts never see
# the log levels that savedsearches.conf.spec gives them. Enterprise Security takes the level's own word instead.
_SEVERITIES = {"informational": "1", "low": "2", "medium": "3", "high": "4", "critical": "5"}
_FINDING = ("action.notable", "action.notable.param._entities")
_STAGGER = 5  # minutes over which the correlations start, once their windows have closed


def search_definition(
    rule: CompiledRule, pack: str, schedule: Schedule, enterprise_security: int, explain: bool
) -> RuleDefinition:
    """`enterprise_security` is its major version, or 0 for a plain alert."""
    words = textwrap.shorten(re.sub(r"[^A-Za-z0-9,.-]+", " ", rule["title"]), _TITLE_IN_NAME, placeholder="...")
    tag = digest([pack, rule["id"]])
    explain = explain and bool(rule["explain"])
    risk = _risk_fields(rule) if enterprise_security else []
    commands = [rule["query"], *[rule["explain"]] * explain, *[f"eval {', '.join(risk)}"] * bool(risk)]
    suppress = 0 if is_signal(rule["id"]) else schedule.suppress  # each of its windows has to get its points
    settings = {
        "search": " | ".join(commands),
        "description": _inert(rule["description"]),
        **_timing(rule["window"], rule.get("overlaps", False), rule.get("summarised", False), schedule, int(tag, 16)),
        "counttype": "number of events",
        "relation": "greater than",
        "quantity": "0",
        # Enterprise Security's actions make a notable of each row. A plain alert has to fire for each.
        "alert.digest_mode": "1" if enterprise_security else "0",
        "alert.track": "0" if rule.get("raises") == "risk" else "1",
        "alert.severity": _SEVERITIES[rule["level"]],
        "alert.suppress": "1" if suppress else "0",
    }
    if suppress:
        settings.update({"alert.suppress.fields": KEY, "alert.suppress.period": f"{suppress}s"})
    if enterprise_security:
        settings.update(_notable(rule, enterprise_security, explain))
    return RuleDefinition(
        rule["id"], rule["title"], f"rulegen - {words or 'Untitled'} ({tag}) - Rule", settings, rule["macros"]
    )


def as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _timing(window: int, overlaps: bool, summarised: bool, schedule: Schedule, seed: int) -> dict[str, str]:
    period, lag = schedule.period(window) // 60, schedule.lag // 60
    start, end = f"-{lag + period}m@m", f"-{lag}m@m"
    if window:
        # The search keeps the windows that end between `start` and `end`, so it reads one window further back,
        # and another for the shifted window that reaches into that.
        first = (lag + seed % _STAGGER) % period
        times = {"dispatch.earliest_time": f"{start}-{window * (1 + overlaps)}s", "dispatch.latest_time": end}
    elif summarised:  # a data model's summaries do not know when an event was indexed
        first, times = seed % period, {"dispatch.earliest_time": start, "dispatch.latest_time": end}
        times |= {"dispatch.index_earliest": "", "dispatch.index_latest": ""}
    else:
        # By index time: a flow is logged when it ends, often long after the time that it bears.
        first = seed % period
        times = {
            "dispatch.earliest_time": "-24h",
            "dispatch.latest_time": "+24h",
            "dispatch.index_earliest": start,
            "dispatch.index_latest": end,
        }
    return {
        "enableSched": "1",
        "cron_schedule": f"{first}-59/{period} * * * *" if period < 60 else f"{first} * * * *",
        **times,
        "realtime_schedule": "0",  # a run that is late is made up for, not skipped
    }


def _notable(rule: CompiledRule, version: int, explain: bool) -> dict[str, str]:
    title, raises = _inert(rule["title"]), rule.get("raises", "both")
    headline = f"{title}: ${LABEL}$" if rule["entity"] else title
    risk = [{"risk_object_field": ENTITY, "risk_object_type": rule["entity_type"], "risk_score": _score(rule)}]
    threats = [{"threat_object_field": _THREAT + kind, "threat_object_type": kind} for kind in _threats(rule)]
    figure = "Points" if raises == "finding" else "Count"
    summary = " $rulegen_summary$" * (explain and raises != "finding")
    summary = summary or f" Signals: ${SIGNALS_FIELD}$." * bool(rule.get("points") and not is_signal(rule["id"]))
    drilldown = {
        "name": "View the matching events",
        "search": rule["drilldown"],
        "earliest_offset": "$info_min_time$",
        "latest_offset": "$info_max_time$",
    }
    settings = {
        "action.correlationsearch.enabled": "1",
        "action.correlationsearch.label": f"rulegen - {title}",
        "action.correlationsearch.metadata": as_json({"detection_id": _inert(rule["id"]), "detection_version": "1"}),
        "action.correlationsearch.annotations": as_json({"mitre_attack": techniques(rule)} if techniques(rule) else {}),
        "action.notable": "1",
        "action.notable.param.rule_title": headline,
        "action.notable.param.rule_description": f"{_inert(rule['description'])} {figure}: ${COUNT}$.{summary}",
        "action.notable.param.security_domain": rule["domain"],
        "action.notable.param.severity": rule["level"],
        "action.notable.param.nes_fields": ENTITY,
        "action.notable.param.drilldown_searches": as_json([drilldown]),
    }
    if rule["entity"] and raises != "finding":  # else every alert would add to the risk of one made-up object
        settings["action.risk"] = "1"
        settings["action.risk.param._risk"] = as_json([*risk, *threats])
        settings["action.risk.param._risk_message"] = headline
        settings["action.risk.param._risk_score"] = "0"
    if version >= 8:
        settings["action.correlationsearch.detection_type"] = "ebd"
        settings["action.notable.param._entities"] = as_json(risk)
    if raises == "risk":  # its drill-down stays, as a risk event shows that too
        return {key: value for key, value in settings.items() if key not in _FINDING}
    return settings


def _score(rule: CompiledRule) -> int:
    return 0 if rule.get("raises") == "finding" else rule.get("points") or RISK_SCORES[rule["level"]]


def _risk_fields(rule: CompiledRule) -> list[str]:
    """Enterprise Security takes a row's `risk_score` in place of the rule's, so an event's own must make way."""
    has_own, is_sum = "risk_score" in rule["fields"], POINTS_FIELD in rule["fields"]
    return [
        *(f"{_THREAT}{kind}={value}" for kind, value in _threats(rule).items()),
        *["orig_risk_score=risk_score"] * has_own,
        *[f"risk_score={POINTS_FIELD if is_sum else _score(rule)}"] * (has_own or is_sum),
    ]


def _threats(rule: CompiledRule) -> dict[str, str]:
    """Only a rule that is there for its risk has them."""
    return rule.get("threats", {}) if rule.get("points") or rule.get("raises") == "risk" else {}


def _inert(text: str) -> str:
    """One line with no token in it. Neither `$` nor a last backslash has an escape, so each gets its wide twin."""
    return re.sub(r"\\$", "\uff3c", printable(" ".join(text.split())).replace("$", "\uff04"))
