"""The Sigma logsource of a Windows event."""

from __future__ import annotations

import re

_SYSMON_CATEGORIES = {
    1: "process_creation",
    2: "file_change",
    3: "network_connection",
    5: "process_termination",
    6: "driver_load",
    7: "image_load",
    8: "create_remote_thread",
    9: "raw_access_thread",
    10: "process_access",
    11: "file_event",
    12: "registry_event",
    13: "registry_set",
    14: "registry_rename",
    15: "create_stream_hash",
    **dict.fromkeys((17, 18), "pipe_created"),
    **dict.fromkeys((19, 20, 21), "wmi_event"),
    22: "dns_query",
    23: "file_delete",
    24: "clipboard_change",
    25: "process_tampering",
    26: "file_delete_detected",
    27: "file_block_executable",
    28: "file_block_shredding",
    29: "file_executable_detected",
}
# Where Sigma's name for a channel is not the channel's own.
_SERVICES = {"windows powershell": "powershell-classic", "wmi-activity": "wmi", "windows defender": "windefend"}
_USUAL_CHANNELS = {"sysmon": range(1, 30), "powershell": range(4103, 4107), "security": range(4608, 6425)}


def windows_logsource(event_id: float | str, channel: str | None = None) -> dict[str, str]:
    """Without a channel, the one that is known for the id."""
    if channel:
        name = re.sub(r"^microsoft-windows-|/.*", "", channel.lower())
        service = _SERVICES.get(name) or re.sub(r"[^a-z0-9]+", "-", name)
    else:
        service = next((name for name, ids in _USUAL_CHANNELS.items() if event_id in ids), "")
    if service == "sysmon" and event_id in _SYSMON_CATEGORIES:
        return {"product": "windows", "category": _SYSMON_CATEGORIES[int(event_id)]}
    return {"product": "windows", "service": service} if service else {"product": "windows"}
