"""For `benchmarks.commands`: times a Python function, or the Splunk command, with its input already in memory.

python -m benchmarks.command_functions NAME [RULES] DATA
"""

import csv
import importlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path

FUNCTIONS = {
    "learn": ("rulegen.learning.learn", {"label": "label"}),
    "backtest": ("rulegen.rules.backtest", {"label": "label"}),
    "explain": ("rulegen.explaining.explain", {"limit": 100}),
    "tune": ("rulegen.upkeep.tuning.tune", {"label": "label", "dry_run": True}),
    "check": ("rulegen.upkeep.checks.check", {}),
    "hunt": ("rulegen.hunt.hunt", {}),
}
FLOWS_PER_NOTABLE, CHUNK = 200, 500


def on_data_frame(name: str, *arguments: str) -> Callable[[], object]:
    import pandas as pd

    (module, settings), (*rules, data) = FUNCTIONS[name], arguments
    frame = pd.read_json(data, lines=True) if data.endswith(".jsonl") else pd.read_csv(data)
    return partial(getattr(importlib.import_module(module), name), *rules, frame, **settings)


def in_splunk(stack: ExitStack, archive: str, pack: str, data: str) -> Callable[[], object]:
    from addon.splunk.shared_files import SharedFiles
    from connectors.splunk.connection import connect
    from tests.addon.installed_app import InstalledApp, interpreter
    from tests.standins.splunk import TOKEN, SplunkStandIn
    from tests.standins.storage import Storage

    server = stack.enter_context(SplunkStandIn())
    Storage(server)
    SharedFiles(connect(server.url, token=TOKEN)).write("pack.npz", Path(pack, "model.npz").read_bytes())
    app = InstalledApp(archive, stack.enter_context(tempfile.TemporaryDirectory()))
    with open(data, newline="") as file:
        rows = list(islice(csv.DictReader(file), 0, None, FLOWS_PER_NOTABLE))
    chunks = [rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)]
    return partial(app.search, "rulegenexplain", ["model=pack"], server, *chunks, python=interpreter("3.9"))


def main(name: str, *arguments: str) -> None:
    with ExitStack() as stack:
        work = in_splunk(stack, *arguments) if name == "rulegenexplain" else on_data_frame(name, *arguments)
        started, used = time.perf_counter(), sum(os.times()[:4])
        work()
        print(json.dumps({"seconds": time.perf_counter() - started, "cpu_seconds": sum(os.times()[:4]) - used}))


if __name__ == "__main__":
    main(*sys.argv[1:])
