"""One set of names for the fields of host logs, whichever collector or SIEM wrapped and renamed them."""

import re
from contextlib import suppress
from functools import lru_cache
from html import unescape
from typing import Any

import orjson

from rulegen.hunt.graph.records import Record

Fields = dict[str, Any]

LAST_SYSMON_CODE = 255

# Our name, and its spellings from the most trusted to the least.
_SPELLINGS = {
    "code": "EventID EventID.#text EventCode winlog.event_id event_id event.code Id",
    "channel": "Channel winlog.channel log_name LogName ProviderName winlog.provider_name event.provider SourceName",
    "host": "Computer winlog.computer_name computer_name ComputerName MachineName Hostname host.name host.hostname "
    "beat.hostname agent.hostname host",
    "record": "EventRecordID RecordNumber winlog.record_id record_number RecordId auditd.sequence event.sequence",
    "utc": "UtcTime",
    "logged": "TimeCreated TimeCreated.SystemTime TimeCreated.#attributes.SystemTime SystemTime @timestamp _time "
    "TimeGenerated timestamp EventTime",
    "message": "SyslogMessage _raw Message event.original EventData RenderedDescription",
    "outcome": "event.outcome Keywords winlog.keywords",
    "guid": "SourceProcessGuid ProcessGuid process.entity_id process_guid",
    "pid": "SourceProcessId ProcessId process.pid Process_ID",
    "image": "SourceImage Image process.executable process.exe ProcessName Application process_path "
    "Application_Name Process_Name",
    "user": "SourceUser User",
    "user_name": "SubjectUserName user.name user.name_map.uid user.uid user.id",
    "user_domain": "SubjectDomainName user.domain",
    "command_line": "CommandLine process.command_line Process_Command_Line",
    "original_name": "OriginalFileName file.pe.original_file_name dll.pe.original_file_name "
    "process.pe.original_file_name",
    "integrity": "IntegrityLevel MandatoryLabel",
    "parent_guid": "ParentProcessGuid process.parent.entity_id parent_process_guid",
    "parent_pid": "ParentProcessId process.parent.pid process.ppid Creator_Process_ID parent_process_id",
    "parent_image": "ParentImage ParentProcessName process.parent.executable parent_process_path Creator_Process_Name",
    "parent_command_line": "ParentCommandLine process.parent.command_line",
    "parent_user": "ParentUser",
    "new_pid": "NewProcessId process.pid New_Process_ID",
    "new_image": "NewProcessName process.executable New_Process_Name",
    "target_guid": "TargetProcessGuid",
    "target_pid": "TargetProcessId",
    "target_image": "TargetImage",
    "target_user": "TargetUser",
    "target_user_name": "TargetUserName",
    "target_user_domain": "TargetDomainName",
    "mask": "GrantedAccess AccessMask granted_access Access_Mask",
    "call_trace": "CallTrace",
    "start_module": "StartModule",
    "path": "TargetFilename ImageLoaded Device file.path dll.path file_path",
    "signed": "Signed file.code_signature.exists dll.code_signature.exists",
    "signer": "Signature file.code_signature.subject_name dll.code_signature.subject_name",
    "operation": "EventType",
    "key": "TargetObject registry.path registry_path",
    "value": "Details NewValue registry.data.strings registry_value_data",
    "new_name": "NewName",
    "pipe": "PipeName file.name pipe_name",
    "domain": "QueryName dns.question.name",
    "answer": "QueryResults dns.resolved_ip",
    "tampering": "Type",
    "protocol": "Protocol network.transport",
    "direction": "Initiated Direction network.direction",
    "source_ip": "SourceIp SourceAddress source.ip src_ip Source_Address",
    "source_port": "SourcePort source.port src_port Source_Port",
    "destination_ip": "DestinationIp DestAddress destination.ip dest_ip Destination_Address",
    "destination_port": "DestinationPort DestPort destination.port dest_port Destination_Port",
    "object_type": "ObjectType Object_Type",
    "object_name": "ObjectName Object_Name",
    "value_name": "ObjectValueName",
    "syscall": "auditd.data.syscall",
    "result": "auditd.result",
    "arguments": "process.args",
    "title": "process.title",
    "cwd": "process.working_directory process.cwd",
    "paths": "auditd.paths.name",
    "path_roles": "auditd.paths.nametype auditd.paths.objtype",
    "socket_address": "auditd.data.socket.addr auditd.data.socket.path",
    "socket_port": "auditd.data.socket.port",
} | {name: f"auditd.data.{name}" for name in ("exit", "a0", "a1", "a2", "fd0", "fd1")}

_WRAPPER = re.compile(
    r"^(?:(?:_source|result|fields|data\.win|win|event(?=\.(?:system|eventdata)\.))\.)?"
    r"(?:(?:winlog\.event_data|event_data|eventdata|system)\.)?"
)
_MEANINGS: dict[str, list[tuple[int, str]]] = {}
for _name, _spellings in _SPELLINGS.items():
    for _rank, _spelling in enumerate(_spellings.split()):
        _MEANINGS.setdefault(_spelling.lower(), []).append((_rank, _name))
_BRANCHES = {"", "data."} | {path[: dot.end()] for path in _MEANINGS for dot in re.finditer(r"\.", path)}

_CACHED = 4096
_TOO_LARGE = 1 << 63
_XML_START = re.compile(r"(?:<\d+>)?[^\n<{]*<Event[ >]")
_XML_DATA = re.compile(r"<Data Name=(['\"])(\w+)\1>([^<]*)<")
_XML_SYSTEM = re.compile(r"<(EventID|EventRecordID|Channel|Computer|Keywords)\b[^<>]*>([^<]*)<")
_XML_TIME = re.compile(r"(SystemTime)=['\"]([^'\"<]*)")
_PROSE = re.compile(r"^(\w+)(?:: |=)(.*?)\r?$", re.MULTILINE)


def fields_of(record: Record) -> Fields:
    """The fields that hunting uses and that are set. Those that only the event's own text holds are taken from it.

    That text holds command lines, so it is read as markup only where it begins as such.
    """
    fields = _named(record)
    message = fields.get("message")
    if "utc" in fields or "guid" in fields or not isinstance(message, str):
        return fields
    if _XML_START.match(message):
        spelled = dict(_XML_SYSTEM.findall(message) + _XML_TIME.findall(message))
        spelled |= {name: value for _, name, value in _XML_DATA.findall(message)}
        fields.pop("image", None)  # a syslog envelope names the logger
        return fields | _named({name: unescape(value) if "&" in value else value for name, value in spelled.items()})
    if "\nUtcTime: " in message and number(fields.get("code")) <= LAST_SYSMON_CODE:
        return fields | _named(dict(reversed(_PROSE.findall(message))))  # the first of each name counts
    if message.startswith("{") and "code" not in fields:
        with suppress(orjson.JSONDecodeError):
            return fields | _named(orjson.loads(message))
    return fields


def text(value: Any) -> str:
    """A field as text, whichever type a table or a JSON writer gave it."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return " ".join(text(item) for item in value if not isinstance(item, list | dict))
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)


def number(value: Any, base: int = 10) -> int:
    """A count, id or mask; -1 where it is missing or no such number."""
    if value is None:
        return -1
    return value if type(value) is int and 0 <= value < _TOO_LARGE else _spelled_number(text(value)[:40], base)


@lru_cache(maxsize=_CACHED)
def _spelled_number(spelled: str, base: int) -> int:
    spelled = spelled.replace(",", "").strip()  # Kibana writes 1,234
    try:
        parsed = int(spelled, 16) if spelled[:2] in ("0x", "0X") else int(spelled.removesuffix(".0"), base)
    except ValueError:
        return -1
    return parsed if 0 <= parsed < _TOO_LARGE else -1


class _Keys(dict[str, Any]):
    """For the keys at one place in a record: our names for each with their ranks, and the keys inside it.

    A key is worked out when first met. None stands for one that hunting has no use for.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __missing__(self, key: str) -> tuple[list[tuple[float, str]], "_Keys | None"] | None:
        if len(self) > _CACHED:
            self.clear()
        path = self._prefix + key.strip().lower()
        # The event's own ProcessId and User go before NXLog's ProcessID, which is the logger's, and Splunk's user.
        late = 0.5 * (key == "ProcessID" or key.islower())
        meanings = [(rank + late, name) for rank, name in _MEANINGS.get(_WRAPPER.sub("", path), [])]
        inside = _Keys(f"{path}.") if _WRAPPER.sub("", f"{path}.") in _BRANCHES else None
        found = self[key] = (meanings, inside) if meanings or inside is not None else None
        return found


_TOP = _Keys("")


def _named(record: Record) -> Fields:
    fields: Fields = {}
    _gather(record, _TOP, fields, {})
    return fields


def _gather(record: Record, keys: _Keys, fields: Fields, ranks: dict[str, float]) -> None:
    for key, value in record.items():
        known = keys[key]
        if known is None:
            continue
        meanings, inside = known
        kind = type(value)
        if kind is list and len(value) == 1 and type(value[0]) is not dict:  # as Elastic's `fields` gives them all
            value = value[0]
            kind = type(value)
        if kind is str:
            if not value or value == "-":
                continue
        elif kind is dict or (kind is list and value and type(value[0]) is dict):
            if inside is not None:
                _gather(value if kind is dict else _by_key(value), inside, fields, ranks)
            continue
        elif value is None:
            continue
        for rank, name in meanings:
            if name not in ranks or rank < ranks[name]:
                fields[name], ranks[name] = value, rank


def _by_key(items: list[Any]) -> Record:
    """An array of objects as one list for each key, as the table readers give it."""
    objects = [item for item in items if type(item) is dict]
    return {key: [item.get(key) for item in objects] for key in ("name", "nametype", "objtype") if key in objects[0]}
