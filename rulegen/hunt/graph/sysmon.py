"""Sysmon's events, from Windows or Linux, as edges."""

from collections.abc import Callable

from rulegen.hunt.graph.fields import LAST_SYSMON_CODE, Fields
from rulegen.hunt.graph.vocabulary import Action, Kind
from rulegen.hunt.graph.windows import Incomplete, WindowsEvent

Reader = Callable[[WindowsEvent], object]

ANONYMOUS_PIPE = "Anonymous Pipe"


def recognises(code: int, fields: Fields) -> bool:
    """Other logs use the same small event ids."""
    if not 0 < code <= LAST_SYSMON_CODE:
        return False
    if "utc" in fields or "guid" in fields:
        return True
    return "sysmon" in str(fields["channel"]).lower() if "channel" in fields else "image" in fields


def _process_create(event: WindowsEvent) -> None:
    child = event.named_process(starts=True)
    try:
        parent = event.named_process("parent_")
    except Incomplete:
        event.starts(None, child, "")
        return
    mention = event.collector.mentions[parent]
    if mention.settled and not mention.command_line:
        mention.command_line = event.text("parent_command_line")
    event.starts(parent, child, event.text("integrity"))


def _image_load(event: WindowsEvent) -> None:
    signer = "unsigned" if event.text("signed").lower() == "false" else event.text("signer")
    library = event.collector.mentions[event.acts(Action.LOAD, Kind.FILE, event.needed("path"), signer)]
    library.original_name = library.original_name or event.text("original_name").strip("?")


def _on_process(action: Action, detail: str) -> Reader:
    def read(event: WindowsEvent) -> None:
        actor, target = event.named_process(), event.named_process("target_")
        event.collector.edge(event.origin, actor, action, target, event.text(detail), event.mask())

    return read


def _on_thing(action: Action, kind: Kind, name: str, detail: str = "") -> Reader:
    return lambda event: event.acts(action, kind, event.needed(name), event.text(detail))


def _registry_key(event: WindowsEvent) -> None:
    deletes = event.text("operation").lower().startswith("delete")
    event.acts(Action.REGISTRY_DELETE if deletes else Action.REGISTRY_CREATE, Kind.REGISTRY, event.needed("key"))


def _pipe(action: Action) -> Reader:
    def read(event: WindowsEvent) -> None:
        name = event.needed("pipe")
        if ANONYMOUS_PIPE in name:  # one node for them all would join processes that never met
            name += f" of {event.text('pid')}"
        event.acts(action, Kind.PIPE, name)

    return read


def _tampering(event: WindowsEvent) -> None:
    process = event.named_process()
    event.collector.edge(event.origin, process, Action.MODIFY, process, event.text("tampering"))


READERS: dict[int, Reader] = {
    1: _process_create,
    2: _on_thing(Action.MODIFY, Kind.FILE, "path"),
    3: WindowsEvent.connection,
    5: WindowsEvent.ends,
    7: _image_load,
    8: _on_process(Action.REMOTE_THREAD, "start_module"),
    9: _on_thing(Action.READ, Kind.FILE, "path"),
    10: _on_process(Action.ACCESS, "call_trace"),
    11: _on_thing(Action.WRITE, Kind.FILE, "path"),
    12: _registry_key,
    13: _on_thing(Action.REGISTRY_SET, Kind.REGISTRY, "key", "value"),
    14: _on_thing(Action.RENAME, Kind.REGISTRY, "new_name", "key"),
    15: _on_thing(Action.WRITE, Kind.FILE, "path"),
    17: _pipe(Action.PIPE_CREATE),
    18: _pipe(Action.PIPE_CONNECT),
    22: _on_thing(Action.DNS, Kind.DOMAIN, "domain", "answer"),
    23: _on_thing(Action.DELETE, Kind.FILE, "path"),
    25: _tampering,
    26: _on_thing(Action.DELETE, Kind.FILE, "path"),
    29: _on_thing(Action.WRITE, Kind.FILE, "path"),
}
