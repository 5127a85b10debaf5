"""The Windows Security log's process, object and connection events, as edges."""

import re

from rulegen.hunt.graph.sysmon import Reader
from rulegen.hunt.graph.vocabulary import Action, Kind
from rulegen.hunt.graph.windows import Incomplete, WindowsEvent

_INTEGRITY = {"4096": "Low", "8192": "Medium", "12288": "High", "16384": "System"}
_FAILURE = re.compile(r"fail|^0x801|^-9218868437227405312$", re.IGNORECASE)
_READS, _WRITES, _APPENDS, _DELETES, _CHANGES_RIGHTS = 0x1, 0x2, 0x4, 0x10000, 0xC0110
_RIGHTS = {
    Kind.FILE: (
        (_READS, Action.READ),
        (_WRITES | _APPENDS, Action.WRITE),
        (_DELETES, Action.DELETE),
        (_CHANGES_RIGHTS, Action.MODIFY),
    ),
    Kind.REGISTRY: ((_READS, Action.READ), (_WRITES, Action.REGISTRY_SET), (_DELETES, Action.REGISTRY_DELETE)),
}
_KINDS = {"file": Kind.FILE, "key": Kind.REGISTRY, "process": Kind.PROCESS}
_HIVES = {"\\registry\\machine": "HKLM", "\\registry\\user": "HKU"}


class NoEdge(Exception):
    """The event is sound, but tells of nothing that a process did to a node. Its argument says why."""


def _process_create(event: WindowsEvent) -> None:
    user = event.account("target_") or event.account()
    child = event.process("", event.needed("new_pid"), event.text("new_image"), user, starts=True)
    creator = event.text("parent_pid") or event.text("pid")  # which ECS gives to the new process
    try:
        parent = event.process("", "" if creator == event.text("new_pid") else creator, event.text("parent_image"))
    except Incomplete:
        parent = None
    event.starts(parent, child, _INTEGRITY.get(event.text("integrity").rpartition("-")[2], ""))


def _object(event: WindowsEvent) -> tuple[Kind, str]:
    if _FAILURE.search(event.text("outcome")):
        raise NoEdge("that were refused")
    kind = _KINDS.get(event.text("object_type").lower() or "key")
    if kind is None:
        raise NoEdge("on objects other than files, keys and processes")
    name = event.needed("object_name")
    for path, hive in _HIVES.items():
        if name.lower().startswith(path):
            name = hive + re.sub(r"(?i)^(\\system\\)ControlSet\d+", r"\1CurrentControlSet", name[len(path) :])
    return kind, name


def _opens_process(event: WindowsEvent, image: str) -> None:
    actor, target = event.named_process(), event.process("", "", image)
    event.collector.edge(event.origin, actor, Action.ACCESS, target, mask=event.mask())


def _handle_request(event: WindowsEvent) -> None:
    kind, name = _object(event)
    if kind == Kind.PROCESS:
        _opens_process(event, name)
    else:
        event.acts(Action.OPEN, kind, name)


def _object_access(event: WindowsEvent) -> None:
    kind, name = _object(event)
    if kind == Kind.PROCESS:
        _opens_process(event, name)
        return
    for action in [action for rights, action in _RIGHTS[kind] if event.mask() & rights] or [Action.OPEN]:
        event.acts(action, kind, name)


def _value_change(event: WindowsEvent) -> None:
    key = f"{_object(event)[1]}\\{event.text('value_name') or '(Default)'}"
    event.acts(Action.REGISTRY_SET, Kind.REGISTRY, key, event.text("value"))


READERS: dict[int, Reader] = {
    4656: _handle_request,
    4657: _value_change,
    4663: _object_access,
    4688: _process_create,
    4689: WindowsEvent.ends,
    5156: WindowsEvent.connection,
}
