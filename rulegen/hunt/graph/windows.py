"""What Sysmon's events and the Security log's have in common."""

import re

from rulegen.hunt.graph.collector import Collector, Log, Mention, Origin, socket_name
from rulegen.hunt.graph.fields import Fields, number, text
from rulegen.hunt.graph.vocabulary import Action, Kind

_NO_GUID = "00000000-0000-0000-0000-000000000000"
_NO_IMAGE = re.compile(r"< ?unknown process>\s*|\?")
_PROCESS_FIELDS = {
    role: [role + name for name in ("guid", "pid", "image", "user")] for role in ("", "parent_", "target_")
}
_INBOUND = ("false", "0", "inbound", "incoming", "ingress", "%%14592")
_REMOTE_ACCESS_PORTS = (3389, 5985, 5986)
_FIRST_PASSING_PORT = 32768
_PROTOCOLS = {"1": "icmp", "6": "tcp", "17": "udp", "58": "ipv6-icmp"}


class Incomplete(Exception):
    """The event lacks a field without which it says nothing."""


class WindowsEvent:
    __slots__ = ("collector", "fields", "host", "origin")

    def __init__(self, collector: Collector, fields: Fields, host: str, origin: Origin) -> None:
        self.collector, self.fields, self.host, self.origin = collector, fields, host, origin

    def text(self, name: str) -> str:
        value = self.fields.get(name, "")
        return value if type(value) is str else text(value)

    def needed(self, name: str) -> str:
        if value := self.text(name):
            return value
        raise Incomplete(name)

    def account(self, prefix: str = "") -> str:
        if user := self.text(prefix + "user"):
            return user
        name, domain = self.text(prefix + "user_name"), self.text(prefix + "user_domain")
        return f"{domain}\\{name}" if name and domain else name

    def mask(self) -> int:
        return max(number(self.fields.get("mask")), 0) & 0xFFFFFFFF

    def process(self, guid: str, pid: str, image: str, user: str = "", *, starts: bool = False) -> int:
        """The GUID settles which process it is. Without one, that waits until all of its id's events are known."""
        collector, spelling = self.collector, (self.host, guid, pid, image, user)
        known = collector.known(spelling)
        if known is not None and not starts:
            return known
        guid = guid.strip("{}").lower().replace(_NO_GUID, "")
        image = "" if _NO_IMAGE.fullmatch(image) else image
        mention = Mention(Kind.PROCESS, self.host, image, number(pid), guid, user, settled=bool(guid))
        if not guid:
            if mention.pid < 0 and not image:
                raise Incomplete("process")
            return collector.add(mention) if starts else collector.remember(spelling, mention)
        known = collector.known((self.host, guid))
        if known is None:
            known = collector.remember((self.host, guid), mention)
        first = collector.mentions[known]
        if starts:  # its own start says it best
            first.name, first.user = image or first.name, user or first.user
        first.learn(mention)
        return collector.alias(spelling, known)

    def named_process(self, prefix: str = "", *, starts: bool = False) -> int:
        guid, pid, image, user = _PROCESS_FIELDS[prefix]
        get = self.fields.get
        account = text(get(user)) or self.account(prefix)
        return self.process(text(get(guid)), text(get(pid)), text(get(image)), account, starts=starts)

    def acts(self, action: Action, kind: Kind, name: str, detail: str = "") -> int:
        """The event's process does this to a thing, whose number is returned."""
        actor, target = self.named_process(), self.collector.thing(kind, self.host, name)
        self.collector.edge(self.origin, actor, action, target, detail)
        return target

    def starts(self, parent: int | None, child: int, integrity: str) -> None:
        collector = self.collector
        mention = collector.mentions[child]
        mention.command_line = self.text("command_line") or mention.command_line
        mention.original_name = self.text("original_name").strip("?") or mention.original_name
        if parent is not None:
            collector.edge(self.origin, parent, Action.START, child, integrity)
        if mention.name:
            collector.edge(self.origin, child, Action.EXECUTE, collector.thing(Kind.FILE, self.host, mention.name))

    def ends(self) -> None:
        process = self.named_process()
        self.collector.edge(self.origin, process, Action.STOP, process)

    def connection(self) -> None:
        protocol, inbound = self.text("protocol").lower(), self.text("direction").lower() in _INBOUND
        protocol = _PROTOCOLS.get(protocol, protocol)
        ports = {end: number(self.fields.get(f"{end}_port")) for end in ("source", "destination")}
        client, server = "source", "destination"
        # Sysmon calls the local end of a datagram its source, and older logs do that for any inbound connection.
        serves = 0 < ports["source"] < 1024 or ports["source"] in _REMOTE_ACCESS_PORTS
        backwards = serves and ports["destination"] >= _FIRST_PASSING_PORT
        if inbound and (self.origin[0] == Log.SYSMON if protocol == "udp" else backwards):
            client, server = server, client
        far = client if inbound else server
        name = socket_name(self.needed(f"{far}_ip"), "" if ports[far] < 0 else str(ports[far]))
        detail = protocol + ("" if ports[server] < 0 else f"/{ports[server]}")
        self.acts(Action.ACCEPT if inbound else Action.CONNECT, Kind.SOCKET, name, detail)
