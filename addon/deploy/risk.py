"""Which of a pack's rules raise findings, and which only add risk. It also runs inside Splunk."""

from __future__ import annotations

from addon.deploy.compiled import CompiledPack, CompiledRule, Refused
from rulegen.core.errors import BadInput

_NO_ENTITY = "no field names an entity, so its risk would go to nobody. Name one with --by, or in `group-by`."


def as_deployed(pack: CompiledPack, keeps_risk: bool = True) -> CompiledPack:
    """With each signal as a rule of its own. Splunk `keeps_risk` only with Enterprise Security."""
    risk_only = pack.get("risk_only", False)
    if risk_only and not keeps_risk:
        raise BadInput("Risk only needs Enterprise Security, as plain alerts would page someone. Deploy with findings.")
    rules: list[CompiledRule] = []
    refused: list[Refused] = list(pack["refused"])
    for rule in pack["rules"]:
        if signals := rule.get("signals"):
            rules += signals if keeps_risk else []
            rules += [] if risk_only else [rule]
        elif not risk_only:
            rules.append(rule)
        elif rule["entity"] or rule["language"] != "spl":
            rules.append({**rule, "raises": "risk"})
        else:
            refused.append({"id": rule["id"], "title": rule["title"], "reason": _NO_ENTITY})
    return {**pack, "rules": rules, "refused": refused}
