"""One set of names for the fields of host logs, whichever collector or SIEM wrapped and renamed them."""

import re
from functools import lru_cache
from html import unescape
from typing import Any

from rulegen.hunt.graph.records import Record

Fields = dict[str, Any]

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
    "pid": "SourceProcessId ProcessId process.pid",
    "image": "SourceImage Image process.executable process.exe ProcessName Application process_path",
    "user": "SourceUser User",
    "user_name": "SubjectUserName user.name user.name_map.uid user.uid user.id",
    "user_domain": "SubjectDomainName user.domain",
    "command_line": "CommandLine process.command_line",
    "original_name": "OriginalFileName file.pe.original_file_name dll.pe.original_file_name "
    "process.pe.original_file_name",
    "integrity": "IntegrityLevel MandatoryLabel",
    "parent_guid": "ParentProcessGuid process.parent.entity_id parent_process_guid",
    "parent_pid": "ParentProcessId process.parent.pid process.ppid",
    "parent_image": "ParentImage ParentProcessName process.parent.executable parent_process_path",
    "parent_command_line": "ParentCommandLine process.parent.command_line",
    "parent_user": "ParentUser",
    "new_pid": "NewProcessId process.pid",
    "new_image": "NewProcessName process.executable",
    "target_guid": "TargetProcessGuid",
    "target_pid": "TargetProcessId",
    "target_image": "TargetImage",
    "target_user": "TargetUser",
    "target_user_name": "TargetUserName",
    "target_user_domain": "TargetDomainName",
    "mask": "GrantedAccess AccessMask granted_access",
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
    "source_ip": "SourceIp SourceAddress source.ip src_ip",
    "source_port": "SourcePort source.port src_port",
    "destination_ip": "DestinationIp DestAddress destination.ip dest_ip",
    "destination_port": "DestinationPort DestPort destination.port dest_port",
    "object_type": "ObjectType",
    "object_name": "ObjectName",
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
} | {name: f"auditd.data.{name}" for name in ("exit", "a0", "a1", "a2", "a3", "fd0", "fd1")}

_WRAPPER = re.compile(
    r"^(?:(?:_source|result|fields|data\.win|win|event(?=\.(?:system|eventdata)\.))\.)?"
    r"(?:(?:winlog\.event_data|event_data|eventdata|system)\.)?"
)
_MEANINGS: dict[str, list[tuple[int, str]]] = {}
for _name, _spellings in _SPELLINGS.items():
    for _rank, _spelling in enumerate(_spellings.split()):
        _MEANINGS.setdefault(_spelling.lower(), []).append((_rank, _name))

_UNSET = ("", "-", None)
_MAX_DEPTH = 8
_XML_DATA = re.compile(r"<Data Name=(['\"])(\w+)\1>([^<]*)<")
_XML_SYSTEM = re.compile(r"<(EventID|EventRecordID|Channel|Computer|Keywords)\b[^<>]*>([^<]*)<")
_XML_TIME = re.compile(r"(SystemTime)=['\"]([^'\"<]*)")
_PROSE = re.compile(r"^(\w+)(?:: |=)(.*?)\r?$", re.MULTILINE)


def fields_of(record: Record) -> Fields:
    """The fields that hunting uses and that are set. Those that only the event's own text holds are taken from it."""
    fields = _named(record)
    message = fields.get("message")
    if isinstance(message, str) and "utc" not in fields:
        if "<Data Name=" in message:
            spelled = dict(_XML_SYSTEM.findall(message)) | {name: text for _, name, text in _XML_DATA.findall(message)}
            spelled |= _XML_TIME.findall(message)
            fields.pop("image", None)  # a syslog envelope names the logger
            fields |= _named({name: unescape(text) if "&" in text else text for name, text in spelled.items()})
        elif "\nUtcTime: " in message:
            fields |= _named(dict(reversed(_PROSE.findall(message))))  # a command line cannot rewrite earlier fields
    return fields


def text(value: Any) -> str:
    """A field as text, whichever type a table or a JSON writer gave it."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return " ".join(map(text, value))
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)


def number(value: Any, base: int = 10) -> int:
    """A count, id or mask; -1 where it is missing or no such number. Kibana writes 1,234."""
    spelled = text(value).replace(",", "").strip()
    try:
        parsed = int(spelled, 16) if spelled[:2] in ("0x", "0X") else int(spelled.removesuffix(".0"), base)
    except ValueError:
        return -1
    return parsed if 0 <= parsed < 1 << 63 else -1


def _named(record: Record) -> Fields:
    if dict in map(type, record.values()):
        record = _flattened(record, "", {}, _MAX_DEPTH)
    return {name: value for key, name in _layout(tuple(record)) if (value := record[key]) not in _UNSET}


@lru_cache(maxsize=4096)
def _layout(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Keys with our names for them. The most trusted come last, and so win."""
    # NXLog's ProcessID is the logger's own, and yields to the event's ProcessId.
    ranked = [(rank, key == "ProcessID", key, name) for key in keys for rank, name in _meanings(key)]
    return [(key, name) for _, _, key, name in sorted(ranked, reverse=True)]


@lru_cache(maxsize=4096)
def _meanings(key: str) -> list[tuple[int, str]]:
    return _MEANINGS.get(_WRAPPER.sub("", key.strip().lower(), count=1), [])


def _flattened(record: Record, prefix: str, flat: Record, depth: int) -> Record:
    """Dotted names, as the table readers give them: objects inside an array make one list for each of their keys."""
    for key, value in record.items():
        if type(value) is dict:
            if depth:
                _flattened(value, f"{prefix}{key}.", flat, depth - 1)
        elif type(value) is list and value and all(type(item) is dict for item in value):
            for inner in {inner: None for item in value[:16] for inner in item}:
                if _meanings(name := f"{prefix}{key}.{inner}"):
                    flat[name] = [item.get(inner) for item in value]
        else:
            flat[prefix + key] = value
    return flat
