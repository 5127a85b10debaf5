"""Linux system calls, from auditd's lines, AUOMS's and Auditbeat's documents."""

import ipaddress
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rulegen.core.errors import BadInput
from rulegen.hunt.graph.collector import socket_name
from rulegen.hunt.graph.fields import Fields, number, text

_HEAD = re.compile(r"(?:\bnode=(\S+) )?\btype=(\w+) (?:msg=)?audit\(([^()]{1,60}):(\d{1,18})\) ?:")
_EPOCH = re.compile(r"\d{1,12}\.\d+")
_PAIR = re.compile(r"""(?<![^\s\x1d])([\w\[\]-]+)=("[^"]*"|\[(?:"(?:[^"\\]|\\.)*+",?)*+\]|[^\s\x1d]*)""")
_AUOMS_COMMAND = re.compile(r' cmdline="(.*)"(?: redactors=|$)')  # it leaves the quotes inside as they are
_ARGUMENT = re.compile(r"a(\d{1,9})(?:\[(\d{1,9})\])?")
_HEX = re.compile(r"(?:[0-9A-F]{2})+")
_RECORDS = ("SYSCALL", "EXECVE", "CWD", "PATH", "SOCKADDR", "FD_PAIR", "PROCTITLE", "AUOMS_EXECVE", "AUOMS_SYSCALL")
_IN_PROGRESS = ("-115", "EINPROGRESS")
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

    def __init__(self) -> None:
        self._open: dict[tuple[str, str, str], tuple[Call, dict[tuple[int, int], str]]] = {}

    def add(self, message: str, host: str, file: int, line: int, file_name: str) -> int | None:
        """How many events the message begins; None if it is not auditd's."""
        begun = None
        for record in message.split("\n"):
            if (head := _HEAD.search(record)) is None:
                continue
            node, kind, time, serial = head.groups()
            if not _EPOCH.fullmatch(time):
                raise BadInput(
                    f"{file_name}: line {line:,}: ausearch -i has rewritten this record, in local time and without "
                    "quotes. Export the events with ausearch --raw."
                )
            key, begun = (node or host, time, serial), begun or 0
            if key not in self._open:
                self._open[key], begun = (Call(key[0], file, line, int(serial), time), {}), begun + 1
            if kind in _RECORDS:
                _read(kind, dict(reversed(_PAIR.findall(record, head.end()))), *self._open[key])
            if kind == "AUOMS_EXECVE" and (command := _AUOMS_COMMAND.search(record)):
                self._open[key][0].command_line = command[1]
        return begun

    def finished(self, *, all_of_them: bool = False) -> Iterator[Call]:
        if len(self._open) < 2 * _OPEN_EVENTS and not all_of_them:
            return
        for key in list(self._open)[: None if all_of_them else _OPEN_EVENTS]:
            call, arguments = self._open.pop(key)
            words = [" " * (part == 0) + arguments[place, part] for place, part in sorted(arguments)]
            call.command_line = "".join(words)[1:] or call.command_line
            yield call


def _read(kind: str, pairs: dict[str, str], call: Call, arguments: dict[tuple[int, int], str]) -> None:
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
                arguments[int(place[1]), int(place[2] or 0)] = _decoded(value)
    elif kind == "PATH":
        call.paths += ((_decoded(get("name", "")), get("nametype") or get("objtype", "NORMAL")),)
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
