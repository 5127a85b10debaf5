"""Made-up Sysmon captures: a lab's everyday work, and what an intruder does in it."""

import json
import uuid
from datetime import datetime, timedelta

import numpy as np

SYSTEM = "C:\\Windows\\System32\\"
SYSMON = "Microsoft-Windows-Sysmon/Operational"
NAMES = "lsass winlogon services csrss smss spoolsv dwm wininit lsm sihost ctfmon"
TARGETS = [f"{SYSTEM}{name}.exe" for name in NAMES.split()]


class Lab:
    def __init__(self, host, user, seed, guest_tools=False):
        self.host, self.user, self.random, self.events = host, user, np.random.default_rng(seed), []
        for second in range(0, 600, 5):
            self.access(second, f"{SYSTEM}svchost.exe", self.random.choice(TARGETS), "0x1000", "lsm.dll")
            self.log(second, 13, f"{SYSTEM}svchost.exe", TargetObject="HKLM\\System\\Time\\Last", Details="Binary Data")
            if second % 20 == 0:
                self.start(second, f"{SYSTEM}taskhostw.exe", "taskhostw.exe /idle")
                self.access(second, f"{SYSTEM}services.exe", TARGETS[5], "0x1fffff", "sechost.dll")
            if guest_tools:
                self.access(second, f"{SYSTEM}guestagent.exe", TARGETS[0], "0x1400", "guesthook.dll")
        if guest_tools:
            self.log(300, 13, f"{SYSTEM}guestagent.exe", TargetObject="HKLM\\Software\\Guest\\Mode", Details="seamless")
            for target in TARGETS:
                self.access(100, f"{SYSTEM}tasklist.exe", target, "0x1410", "winsta.dll")
        # Another channel's event with the same id and fields.
        self.access(50, f"{SYSTEM}other.exe", TARGETS[1], "0x1", "other.dll", Channel="Application")

    def log(self, second, event_id, image, image_field="Image", **fields):
        time = datetime(2024, 5, 1) + timedelta(seconds=second)
        guid = str(uuid.uuid5(uuid.NAMESPACE_DNS, self.host + image))
        process = {image_field: image, "ProcessGuid" if image_field == "Image" else "SourceProcessGUID": guid}
        head = {"UtcTime": f"{time}.000", "Hostname": f"{self.host}.plant.example", "Channel": SYSMON}
        self.events.append({**head, "EventID": event_id, "User": f"PLANT\\{self.user}", **process, **fields})

    def access(self, second, source, target, mask, module, **fields):
        frames = [f"{SYSTEM}{name}+{self.random.integers(1 << 20):x}" for name in ("ntdll.dll", module)]
        self.log(
            second,
            10,
            source,
            "SourceImage",
            TargetImage=str(target),
            GrantedAccess=mask,
            CallTrace="|".join(frames),
            **fields,
        )

    def start(self, second, image, command, parent=f"{SYSTEM}svchost.exe"):
        guid = str(uuid.uuid5(uuid.NAMESPACE_DNS, self.host + parent))
        self.log(second, 1, image, CommandLine=command, ParentImage=parent, ParentProcessGuid=guid)

    def intrude(self, mask, module):
        implant = f"C:\\Users\\{self.user}\\Downloads\\invoice_viewer.exe"
        self.start(200, implant, implant, "C:\\Windows\\explorer.exe")
        command = f"schtasks /create /s {self.host} /ru {self.user} /tr 10.1.2.3\\{uuid.uuid5(uuid.NAMESPACE_DNS, 'x')}"
        self.start(210, f"{SYSTEM}schtasks.exe", command, implant)
        self.access(400, implant, TARGETS[0], mask, module)
        return self

    def save(self, folder):
        folder.mkdir(exist_ok=True)
        file = folder / f"{self.host}.json"
        file.write_text("\n".join(map(json.dumps, self.events)))
        return file
