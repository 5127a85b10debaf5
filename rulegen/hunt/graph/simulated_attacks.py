"""Attacks on a made-up host, with new names each time. Each returns the process at its heart."""

from collections.abc import Callable

from rulegen.hunt.graph.simulated_host import POWERSHELL, SYSTEM32, WORD, Host, Process, call_trace

_UNBACKED = call_trace("KERNELBASE.dll") + "|UNKNOWN(000001F2A4C81B3E)"


def _implant(host: Host) -> Process:
    path = f"{host.home}Downloads\\{host.word()}.exe"
    host.writes(host.explorer, path)
    implant = host.start(host.explorer, path, integrity="High")
    host.connects(implant, 8443)
    return implant


def _lsass_dump(host: Host) -> Process:
    shell = host.start(_implant(host), SYSTEM32 + "cmd.exe", integrity="High")
    dumper = host.start(shell, host.temporary("exe"), str(host.lsass.pid), "High")
    host.loads(dumper, SYSTEM32 + "dbghelp.dll", SYSTEM32 + "dbgcore.dll")
    host.opens(dumper, host.lsass, 0x1FFFFF, call_trace("KERNELBASE.dll", "dbgcore.dll"))
    host.writes(dumper, host.temporary(host.chance.choice(["dmp", "bin", "log"])))
    return dumper


def _injection(host: Host) -> Process:
    implant = _implant(host)
    host.opens(implant, host.svchost, 0x1F3FFF, _UNBACKED)
    host.injects(implant, host.svchost)
    host.connects(host.svchost, 8443)
    return implant


def _lsass_read(host: Host) -> Process:
    """From inside a system process, and with no file."""
    _injection(host)
    host.now += 20
    host.opens(host.svchost, host.lsass, 0x1010, _UNBACKED)
    return host.svchost


def _macro(host: Host) -> Process:
    word = host.start(host.explorer, WORD, f'/n "{host.home}Downloads\\{host.word()}.docm"')
    shell, payload = host.start(word, POWERSHELL, "-nop -w hidden -enc AAAA"), host.temporary("exe")
    host.connects(shell, 80)
    host.writes(shell, payload)
    host.connects(host.start(shell, payload), 8443)
    return shell


def _run_key(host: Host) -> Process:
    implant, copy = _implant(host), host.temporary("exe")
    host.writes(implant, copy)
    host.sets(implant, f"HKU\\S-1-5-21-1\\Software\\Microsoft\\Windows\\CurrentVersion\\Run\\{host.word()}", copy)
    return implant


def _remote_wmi(host: Host) -> Process:
    host.connects(host.svchost, 135, inbound=True)
    shell = host.start(host.wmi, POWERSHELL, "-nop -enc AAAA", "High")
    host.connects(shell, 8443)
    return shell


def _remote_service(host: Host) -> Process:
    name = host.word()
    host.connects(host.services, 49670, inbound=True)
    host.sets(
        host.services, f"HKLM\\System\\CurrentControlSet\\Services\\{name}\\ImagePath", f"C:\\Windows\\{name}.exe"
    )
    service = host.start(host.services, f"C:\\Windows\\{name}.exe")
    host.start(service, SYSTEM32 + "cmd.exe", "/c whoami")
    return service


ATTACKS: dict[str, Callable[[Host], Process]] = {
    "lsass-dump": _lsass_dump,
    "lsass-read": _lsass_read,
    "injection": _injection,
    "macro": _macro,
    "run-key": _run_key,
    "remote-wmi": _remote_wmi,
    "remote-service": _remote_service,
}
