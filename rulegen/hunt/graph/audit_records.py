"""Linux system calls, from auditd's lines, AUOMS's and Auditbeat's documents."""

import ipaddress
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from rulegen.hunt.graph.collector import socket_name
from rulegen.hunt.graph.fields import Fields, number, text

_HEAD = re.compile(r"(?:\bnode=(\S{1,255}) )?\btype=(\w+) (?:msg=)?audit\(([^()]{1,60}):(\d{1,18})\) ?:")
_NODE = re.compile(r" node=(\S+)")
_SYSLOG = re.compile(r"(?:\w{3} +\d\d? [\d:]{8}|\d{4}-\S{15,35}) (\S{1,255}) \S{1,80}: ")
_EPOCH = re.compile(r"\d{1,12}\.\d+")
_PAIR = re.compile(r"""(?<![^\s\x1d])([\w\[\]-]+)=("[^"]*"|\[(?:"(?:[^"\\]|\\.)*+",?)*+\]|[^\s\x1d]*)""")
_ARGUMENT = re.compile(r"a(\d{1,9})(?:\[(\d{1,9})\])?")
_HEX = re.compile(r"(?:[0-9A-F]{2})+")
_RECORDS = ("SYSCALL", "EXECVE", "CWD", "PATH", "SOCKADDR", "FD_PAIR", "PROCTITLE", "AUOMS_EXECVE", "AUOMS_SYSCALL")
_IN_PROGRESS = ("-115", "EINPROGRESS")
_BORDER_EVENTS = 4
_OPEN_EVENTS = 1000  # records of different events interleave, but only among neighbours

_NUMBERS = {
    "c000003e": "0 read 1 write 2 open 3 close 17 pread64 18 pwrite64 19 readv 20 writev 22 pipe 32 dup 33 dup2 "
    "41 socket 42 connect 43 accept 44 sendto 45 recvfrom 46 sendmsg 47 recvmsg 49 bind 53 socketpair 56 clone 57 fork "
    "58 vfork 59 execve 62 kill 72 fcntl 76 truncate 77 ftruncate 82 rename 83 mkdir 84 rmdir 85 creat 86 link "
    "87 unlink 88 symlink 90 chmod 91 fchmod 92 chown 93 fchown 94 lchown 101 ptrace 231 exit_group 257 openat "
    "258 mkdirat 260 fchownat 263 unlinkat 264 renameat 265 linkat 266 symlinkat 268 fchmodat 280 utimensat "
    "288 accept4 292 dup3 293 pipe2 299 recvmmsg 307 sendmmsg 310 process_vm_readv 311 process_vm_writev "
    "313 finit_module 316 renameat2 322 execveat 435 clone3 437 openat2",
    "c00000b7": "23 dup 24 dup3 25 fcntl 34 mkdirat 35 unlinkat 36 symlinkat 37 linkat 38 renameat 45 truncate "
    "46 ftruncate 52 fchmod 53 fchmodat 54 fchownat 55 fchown 56 openat 57 close 59 pipe2 63 read 64 write 65 readv "
    "66 writev 67 pread64 68 pwrite64 88 utimensat 94 exit_group 117 ptrace 129 kill 198 socket 199 socketpair "
    "200 bind 202 accept 203 connect 206 sendto 207 recvfrom 211 sendmsg 212 recvmsg 220 clone 221 execve 242 accept4 "
    "243 recvmmsg 269 sendmmsg 270 process_vm_readv 271 process_vm_writev 273 finit_module 276 renameat2 "
    "281 execveat 435 clone3 437 openat2",
    "40000003": "2 fork 3 read 4 write 5 open 6 close 8 creat 9 link 10 unlink 11 execve 15 chmod 26 ptrace 37 kill "
    "38 rename 39 mkdir 40 rmdir 41 dup 42 pipe 63 dup2 83 symlink 120 clone 190 vfork 252 exit_group 295 openat "
    "301 unlinkat 302 renameat 358 execveat 359 socket 361 bind 362 connect 364 accept4",
}
_NAMES = {(arch, code): name for arch, table in _NUMBERS.items() for code, name in re.findall(r"(\d+) (\w+)", table)}


@dataclass(slots=True)
class Call:
    host: str
    file: int
    line: int
    serial: int
    time: Any  # as the log spells it, until all are converted at once
    name: str = ""
    succeeded: bool = True
    result: int = -1
    arguments: tuple[int, ...] = (-1, -1, -1)
    pid: int = -1
    parent_pid: int = -1
    image: str = ""
    user: str = ""
    command_line: str = ""
    folder: str = ""
    paths: tuple[tuple[str, str], ...] = ()  # each with its role: NORMAL, CREATE, DELETE or PARENT
    address: str = ""
    descriptors: tuple[int, ...] = ()  # the two ends of a new pipe


@dataclass(slots=True)
class _Parts:
    call: Call
    words: dict[tuple[int, int], str] = field(default_factory=dict)  # by argument, and by part of it
    paths: dict[int, tuple[str, str]] = field(default_factory=dict)

    def whole(self) -> Call:
        call, words = self.call, [" " * (part == 0) + self.words[place, part] for place, part in sorted(self.words)]
        call.command_line = "".join(words)[1:] or call.command_line
        call.paths += tuple(self.paths[item] for item in sorted(self.paths))
        return call


def beat_call(fields: Fields, host: str, file: int, line: int) -> Call:
    get = fields.get
    call = Call(host, file, line, number(get("record")), get("logged"), text(get("syscall")))
    failed = text(get("result", get("outcome"))).startswith("fail")
    call.succeeded, call.result = not failed or text(get("exit")) in _IN_PROGRESS, number(get("exit"))
    call.arguments = _arguments(fields)
    call.pid, call.parent_pid = number(get("pid")), number(get("parent_pid"))
    call.image, call.user, call.folder = text(get("image")), text(get("user_name")), text(get("cwd"))
    call.command_line = text(get("arguments", get("title")))
    names, roles = (_listed(value) for value in (get("paths", get("path")), get("path_roles")))
    call.paths = tuple(zip(names, roles if len(roles) == len(names) else ["NORMAL"] * len(names), strict=True))
    if "socket_address" in fields:
        call.address = socket_name(text(get("socket_address")), text(get("socket_port")))
    if "fd0" in fields:
        call.descriptors = (number(get("fd0")), number(get("fd1")))
    return call


class AuditLines:
    """Gathers the records of each event, which share a time and a serial number."""

    def __init__(self, skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._open: dict[tuple[str, str, str], _Parts] = {}
        self._borders: dict[tuple[str, str, str], _Parts] = {}  # a log is rotated in the middle of an event
        self._begun = 0  # in this file

    def add(self, message: str, host: str, file: int, line: int) -> int:
        """Returns how many events the message begins."""
        heads = [(record, head) for record in message.split("\n") if (head := _HEAD.search(record))]
        if not heads or not all(_EPOCH.fullmatch(head[3]) for _, head in heads):
            rewritten = "audit records that ausearch -i rewrote, which ausearch --raw would keep readable"
            self._skipped[rewritten if heads else "events of no known log"] += 1
            return 1
        before = self._begun
        for record, head in heads:
            node, kind, time, serial = head.groups()
            named = None if node else (kind.startswith("AUOMS") and _NODE.search(record)) or _SYSLOG.match(record)
            key = (named[1] if named else node or host, time, serial)
            parts = self._open.get(key) or self._borders.get(key)
            if parts is None:
                parts = _Parts(Call(key[0], file, line, int(serial), time))
                (self._borders if self._begun < _BORDER_EVENTS else self._open)[key] = parts
                self._begun += 1
            call = parts.call
            if kind == "SYSCALL":
                call.file, call.line = file, line
            if kind in _RECORDS:
                _read(kind, dict(reversed(_PAIR.findall(record, head.end()))), parts)
            if kind == "AUOMS_EXECVE":  # it leaves the quotes inside a command line as they are
                command = record.partition(' cmdline="')[2]
                call.command_line = command.rpartition('" redactors=' if '" redactors=' in command else '"')[0]
        return self._begun - before

    def finished(self) -> list[Call]:
        if len(self._open) < 2 * _OPEN_EVENTS:
            return []
        return [self._open.pop(key).whole() for key in list(self._open)[:_OPEN_EVENTS]]

    def end_of_file(self) -> list[Call]:
        self._borders |= {key: self._open.pop(key) for key in list(self._open)[-_BORDER_EVENTS:]}
        ended, self._open, self._begun = self._open, {}, 0
        return [parts.whole() for parts in ended.values()]

    def end_of_logs(self) -> list[Call]:
        return [parts.whole() for parts in self._borders.values()]


def _read(kind: str, pairs: dict[str, str], parts: _Parts) -> None:
    call = parts.call
    get = pairs.get
    if "syscall" in pairs:
        code = pairs["syscall"]
        call.name = get("SYSCALL") or _NAMES.get((get("arch", ""), code), code)
        call.succeeded, call.result = get("success") != "no" or get("exit") in _IN_PROGRESS, number(get("exit"))
        call.arguments = _arguments(pairs)
        call.pid, call.parent_pid, call.image = number(get("pid")), number(get("ppid")), _decoded(get("exe", ""))
        call.user = (get("UID") or get("user") or get("uid", "")).strip('"')
    if kind == "EXECVE":
        for name, value in pairs.items():
            if place := _ARGUMENT.fullmatch(name):  # a long argument comes in parts
                parts.words[int(place[1]), int(place[2] or 0)] = _decoded(value)
    elif kind == "PATH":
        role = get("nametype") or get("objtype", "NORMAL")
        parts.paths[number(get("item", len(parts.paths)))] = (_decoded(get("name", "")), role)
    elif "path_name" in pairs:
        call.paths = tuple(zip(_array(pairs["path_name"]), _array(get("path_nametype", "")), strict=False))
    if "cwd" in pairs:
        call.folder = _decoded(pairs["cwd"])
    if "saddr" in pairs:
        call.address = _address(pairs["saddr"])
    if "fd0" in pairs:
        call.descriptors = (number(get("fd0")), number(get("fd1")))
    if kind == "PROCTITLE":
        call.command_line = _decoded(get("proctitle", ""))


def _arguments(fields: Fields) -> tuple[int, ...]:
    """They are hexadecimal, even where a table took them for numbers."""
    return tuple([number(text(fields.get(name)), 16) for name in ("a0", "a1", "a2")])


def _decoded(value: str) -> str:
    """auditd quotes plain text, and spells all other text in hexadecimal."""
    if _HEX.fullmatch(value):
        return bytes.fromhex(value).decode(errors="replace").replace("\0", " ").strip()
    return "" if value == "(null)" else value.strip('"')


def _address(spelled: str) -> str:
    raw = bytes.fromhex(spelled) if _HEX.fullmatch(spelled) else b""
    family, port = int.from_bytes(raw[:2], "little"), str(int.from_bytes(raw[2:4]))
    if family == 1:  # a leading zero marks an abstract name
        name = raw[2:].partition(b"\0")[0] or b"@" + raw[3:].partition(b"\0")[0]
        return name.decode(errors="replace").removesuffix("@")
    packed = {2: raw[4:8], 10: raw[8:24]}.get(family, b"")
    return socket_name(str(ipaddress.ip_address(packed)), port) if len(packed) in (4, 16) else ""


def _array(spelled: str) -> list[str]:
    try:
        return _listed(json.loads(spelled, strict=False))
    except (ValueError, RecursionError):
        return []


def _listed(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [] if value is None else [value]
    return ["" if item == "(null)" else text(item) for item in items]
