"""A made-up Windows host that writes Sysmon events, and what it does on an ordinary day."""

import random
import string
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

SYSTEM32 = "C:\\Windows\\System32\\"
SYSTEM = "NT AUTHORITY\\SYSTEM"
POWERSHELL = SYSTEM32 + "WindowsPowerShell\\v1.0\\powershell.exe"
WORD = "C:\\Program Files\\Microsoft Office\\root\\Office16\\WINWORD.EXE"
_BROWSER = "C:\\Program Files\\Mozilla Firefox\\firefox.exe"


@dataclass(frozen=True)
class Process:
    guid: str
    pid: int
    image: str
    user: str
    command_line: str

    def fields(self, prefix: str = "") -> dict[str, Any]:
        named = {"ProcessGuid": self.guid, "ProcessId": self.pid, "Image": self.image, "User": self.user}
        return {prefix + name: value for name, value in named.items()}


class Host:
    def __init__(self, name: str, chance: random.Random, now: float) -> None:
        self.name, self.chance, self.now = name, chance, now
        self.events: list[dict[str, Any]] = []
        self._last_pid = 500
        account = f"user{chance.randrange(100):02}"
        self.user, self.home = f"CORP\\{account}", f"C:\\Users\\{account}\\"
        names = ["lsass", "services", "winlogon", "csrss", "wininit", "spoolsv", "dwm", "wbem\\WmiPrvSE"]
        self.running = [self._process(f"{SYSTEM32}{name}.exe", SYSTEM) for name in names + ["svchost"] * 12]
        self.lsass, self.services, self.wmi, self.svchost = (self.running[place] for place in (0, 1, 7, 8))
        self.explorer = self._process("C:\\Windows\\explorer.exe", self.user)
        self.running.append(self.explorer)

    def word(self) -> str:
        return "".join(self.chance.choices(string.ascii_lowercase, k=self.chance.randint(4, 9)))

    def temporary(self, extension: str) -> str:
        return f"{self.home}AppData\\Local\\Temp\\{self.word()}.{extension}"

    def log(self, code: int, process: Process | None, **fields: Any) -> None:
        self.now += self.chance.uniform(0.001, 0.02)
        time = datetime.fromtimestamp(self.now, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
        head = {"Channel": "Microsoft-Windows-Sysmon/Operational", "Computer": self.name, "EventID": code}
        self.events.append(head | {"UtcTime": time} | (process.fields() if process else {}) | fields)

    def start(self, parent: Process, image: str, arguments: str = "", integrity: str = "") -> Process:
        self.now += self.chance.uniform(0.1, 1.5)
        child = self._process(image, parent.user, arguments)
        self.log(
            1,
            child,
            CommandLine=child.command_line,
            OriginalFileName=image.rpartition("\\")[2],
            IntegrityLevel=integrity or ("System" if child.user == SYSTEM else "Medium"),
            ParentCommandLine=parent.command_line,
            **parent.fields("Parent"),
        )
        self.opens(parent, child, 0x1FFFFF, call_trace("KERNELBASE.dll", "KERNEL32.DLL"))
        self.loads(child, *(SYSTEM32 + name for name in ("ntdll.dll", "kernel32.dll", "KernelBase.dll")))
        return child

    def loads(self, process: Process, *paths: str) -> None:
        for path in paths:
            signed = path.startswith(SYSTEM32)
            signature = {"Signed": str(signed).lower(), "Signature": "Microsoft Windows" if signed else "-"}
            self.log(7, process, ImageLoaded=path, OriginalFileName=path.rpartition("\\")[2], **signature)

    def opens(self, source: Process, target: Process, mask: int, trace: str) -> None:
        self.log(
            10, None, GrantedAccess=hex(mask), CallTrace=trace, **source.fields("Source"), **target.fields("Target")
        )

    def injects(self, source: Process, target: Process, module: str = "-") -> None:
        self.log(8, None, StartModule=module, **source.fields("Source"), **target.fields("Target"))

    def writes(self, process: Process, path: str) -> None:
        self.log(11, process, TargetFilename=path)

    def sets(self, process: Process, key: str, value: str) -> None:
        self.log(13, process, EventType="SetValue", TargetObject=key, Details=value)

    def connects(self, process: Process, port: int, *, inbound: bool = False) -> None:
        ends = ["10.0.0.15", f"{'10.0.0' if inbound else '203.0.113'}.{self.chance.randint(20, 250)}"]
        source, destination = reversed(ends) if inbound else ends
        self.log(
            3,
            process,
            Protocol="tcp",
            Initiated=str(not inbound).lower(),
            SourceIp=source,
            SourcePort=self.chance.randint(49152, 65535),
            DestinationIp=destination,
            DestinationPort=port,
        )

    def _process(self, image: str, user: str, arguments: str = "") -> Process:
        self._last_pid += 4 * self.chance.randint(1, 20)
        guid = f"{{{uuid.UUID(int=self.chance.getrandbits(128))}}}"
        return Process(guid, self._last_pid, image, user, f'"{image}" {arguments}'.strip())


def call_trace(*modules: str) -> str:
    return "|".join(f"{SYSTEM32}{name}+{0x9C00 + 16 * len(name):x}" for name in ("ntdll.dll", *modules))


def _browses(host: Host) -> None:
    browser = host.start(host.explorer, _BROWSER)
    for _ in range(host.chance.randint(1, 4)):
        host.log(22, browser, QueryName=f"{host.word()}.example", QueryResults="203.0.113.9;")
        host.connects(browser, 443)
        host.writes(browser, host.temporary("tmp"))
    host.log(5, browser)


def _edits(host: Host) -> None:
    document, draft = f"{host.home}Documents\\{host.word()}.docx", host.temporary("tmp")
    word = host.start(host.explorer, WORD, f'/n "{document}"')
    host.sets(word, "HKU\\S-1-5-21-1\\Software\\Microsoft\\Office\\16.0\\Word\\File MRU\\Item 1", document)
    host.writes(word, draft)
    host.writes(word, document)
    host.log(23, word, TargetFilename=draft)
    host.log(5, word)


def _uses_shell(host: Host) -> None:
    shell = host.start(host.explorer, host.chance.choice([SYSTEM32 + "cmd.exe", POWERSHELL]))
    host.start(shell, SYSTEM32 + "conhost.exe", "0xffffffff -ForceV1")
    tool = host.start(shell, SYSTEM32 + host.chance.choice(["ipconfig.exe", "PING.EXE", "findstr.exe"]))
    host.log(5, tool)
    host.log(5, shell)


def _lists_processes(host: Host) -> None:
    lister = host.wmi if host.chance.random() < 0.5 else host.start(host.explorer, SYSTEM32 + "Taskmgr.exe")
    mask, trace = host.chance.choice([0x1410, 0x1010, 0x1FFFFF]), call_trace("KERNELBASE.dll", "wbem\\cimwin32.dll")
    for process in host.running:
        if process != lister:
            host.opens(lister, process, mask, trace)


def _serves(host: Host) -> None:
    service = host.chance.choice(host.running[8:-1])
    host.opens(service, host.lsass, 0x1000, call_trace("KERNELBASE.dll", "lsm.dll"))
    host.log(12, service, EventType="CreateKey", TargetObject="HKLM\\System\\CurrentControlSet\\Services\\Tcpip")
    host.log(18, service, EventType="ConnectPipe", PipeName="\\lsass")
    host.writes(service, f"C:\\Windows\\Prefetch\\{host.word().upper()}.pf")


def _updates(host: Host) -> None:
    updater = host.start(host.services, "C:\\Program Files\\Example\\updater.exe", "/svc")
    host.connects(updater, 443)
    host.writes(updater, f"C:\\ProgramData\\Example\\{host.word()}.dat")
    host.sets(updater, "HKLM\\SOFTWARE\\Example\\LastChecked", "DWORD (0x00000001)")
    host.log(5, updater)


ROUTINES = (_browses, _edits, _uses_shell, _lists_processes, _serves, _updates)
