"""What a risk rule needs of the compiler: the signals of a sum, and threat objects."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from addon.deploy.compiled import SIGNAL_ID
from addon.deploy.splunk_settings import ENTITY
from rulegen.core.conditions import sum_in
from rulegen.core.wording import counted, signal_labels
from rulegen.rules.compile.base import TreeBackend
from rulegen.rules.compile.spl import WhereBackend
from rulegen.rules.rule import Rule

# Enterprise Security's types of threat object, and the fields that hold them in CIM, ECS, Sysmon and Zeek.
_THREATS = {
    "command": r"CommandLine|process|process\.command_line",
    "process_name": r"Image|process_name|process_path|process\.(name|executable)",
    "file_name": r"TargetFilename|file_name|file_path|file\.(name|path)",
    "registry_path": r"TargetObject|registry_path|registry\.path",
    "domain": r"query|QueryName|server_name|url_domain|dns\.question\.name",
    "url": r"url|uri|url\.(full|original)",
    "http_user_agent": r"user_agent|http_user_agent|user_agent\.original",
}


def window_signals(total: Rule) -> Iterator[tuple[Rule, int]]:
    """Each with its points, as a correlation that fires once in each fixed window in which it matches."""
    if not (total.points and total.correlation):
        return
    once = replace(total.correlation, kind="event_count", condition=(("gte", 1),), fixed=True, points=())
    for part, signal in zip(total.parts, total.points.signals, strict=True):
        own = signal.rule
        worth = f"It adds {counted(signal.points, 'point')} to {total.title}, which alerts at {total.points.threshold}."
        about = {"description": f"{own.document.get('description') or ''} {worth}", "level": "informational"}
        named = replace(total, id=f"{total.id}{SIGNAL_ID}{signal.name}", title=f"Signal: {own.title}", points=None)
        yield replace(named, correlation=once, document={**own.document, **about}).with_parts([part]), signal.points


def signal_tests(total: Rule, backend: TreeBackend) -> list[tuple[str, str]]:
    """For a sum within an event, each signal's test and label, so that an alert can list those that matched."""
    summed = sum_in(total.condition)
    if not (total.points and summed and len(summed.parts) == len(total.points.signals)):
        return []
    labels = signal_labels((one.points, one.rule.title) for one in total.points.signals)
    return list(zip(map(backend.expression, summed.parts), labels, strict=True))


def threat_objects(
    shown: Sequence[str], entity: Sequence[str], clients: Sequence[str], servers: Sequence[str]
) -> dict[str, str]:
    """By type, an expression for `eval` on an alert's row. An address is the party that does not get the risk."""
    field = WhereBackend().escape_and_quote_field
    found = {}
    client, server = (next((field(name) for name in names if name in shown), None) for names in (clients, servers))
    if client and server:
        found["ip_address"] = f"if({ENTITY}=lower({server}), {client}, {server})"
    elif (address := client or server) and address not in map(field, entity):
        found["ip_address"] = address
    for kind, names in _THREATS.items():
        if name := next((name for name in shown if re.fullmatch(names, name) and name not in entity), None):
            found[kind] = field(name)
    return {kind: f'nullif({value}, "-")' for kind, value in found.items()}
