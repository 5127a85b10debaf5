"""Made-up Sysmon logs of Windows workstations: office work, routine maintenance and, on request, attacks.

    log = simulate(seed=1, attacks=["lsass-dump"])
    graph = build_graph(log.write(folder / "sysmon.jsonl"))
    guid = log.culprits["lsass-dump"]  # the `source_id` of the process that did it

Routine process listing opens LSASS with the rights of a dump, as it does on real hosts.
"""

import json
import random
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rulegen.core.errors import BadInput
from rulegen.hunt.graph.simulated_attacks import ATTACKS
from rulegen.hunt.graph.simulated_host import ROUTINES, Host

START = 1_799_053_200.0  # a Monday, 09:00 UTC
_SECONDS_PER_ROUTINE = 6


@dataclass(frozen=True)
class SimulatedLog:
    events: list[dict[str, Any]]  # flat, with Sysmon's own field names, in time order
    culprits: dict[str, str]  # for each attack, the GUID of the process at its heart

    def write(self, path: Path) -> Path:
        path.write_text("".join(json.dumps(event) + "\n" for event in self.events), encoding="utf-8")
        return path


def simulate(seed: int = 0, *, attacks: Sequence[str] = (), hosts: int = 2, minutes: float = 10) -> SimulatedLog:
    """`attacks` are names in ATTACKS. The background is the same with or without them."""
    if unknown := set(attacks) - set(ATTACKS):
        raise BadInput(f"No simulated attack is called {min(unknown)!r}. Choose from {', '.join(ATTACKS)}.")
    chance = random.Random(seed)
    machines = [Host(f"WS{1 + n:02}.corp.example", random.Random(chance.random()), START) for n in range(hosts)]
    for host in machines:
        extra = host.chance.choices(ROUTINES, k=int(minutes * 60 / _SECONDS_PER_ROUTINE))
        for routine in [*ROUTINES, *extra]:
            host.now = START + host.chance.uniform(0, minutes * 60)
            routine(host)
    culprits = {}
    for name in attacks:
        host = chance.choice(machines)
        host.now = START + chance.uniform(0.2, 0.8) * minutes * 60
        culprits[name] = str(uuid.UUID(ATTACKS[name](host).guid))
    events = sorted((event for host in machines for event in host.events), key=lambda event: event["UtcTime"])
    return SimulatedLog([event | {"EventRecordID": record} for record, event in enumerate(events, 1000)], culprits)
