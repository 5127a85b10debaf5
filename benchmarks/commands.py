"""Every command at a usual size and at ten times that: `python -m benchmarks.commands [WORD...] [--inputs FOLDER]`.

Words choose the cases whose names hold them. A command is timed as a whole process; a Python function, named with
brackets, from a DataFrame that is already loaded. `command_inputs` says what the inputs are.
"""

import argparse
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.tasks import Run, print_table, python, rulegen

SCALES = (1, 10)
# @NAME is an input at the size measured, =NAME one that keeps its size, and >NAME an output.
_LEARN = "--label label --max-fpr 0.01 --out >pack"
CASES = {
    "demo": "demo --out >pack",
    "learn": f"learn @flows.csv {_LEARN}",
    "learn, wide": f"learn @wide.csv {_LEARN}",
    "learn, distinct values": f"learn @distinct.csv {_LEARN}",
    "learn, long text": f"learn @long-text.csv {_LEARN}",
    "learn, rare attack": f"learn @rare.csv {_LEARN}",
    "learn, incidents": "learn @unlabelled.csv --incidents @incidents.csv --max-fpr 0.01 --out >pack",
    "learn, windows": f"learn @flows.csv --by id.orig_h --window 10m {_LEARN}",
    "learn, items": f"learn @flows.csv --by id.orig_h --window 10m --item id.resp_p {_LEARN}",
    "learn, captures": "learn --attack @attacks --baseline @quiet.jsonl --out >pack",
    "learn()": "learn @flows.csv",
    "backtest": "backtest =pack @flows.csv --label label",
    "backtest, wide": "backtest =wide-pack @wide.csv --label label",
    "backtest, distinct values": "backtest =pack @distinct.csv --label label",
    "backtest, JSON lines": "backtest =pack @flows.jsonl --label label",
    "backtest, 300 and 3,000 files": "backtest =pack @small-files --label label",
    "backtest, 300 and 3,000 rules": "backtest @sigma-rules =sysmon.jsonl",
    "backtest, 300 rules on long text": "backtest =sigma-rules @long-text.csv",
    "backtest()": "backtest =pack @flows.csv",
    "compile, 300 and 3,000 rules": "compile @sigma-rules --target spl",
    "explain": "explain =pack @flows.csv --limit {alerts}",
    "explain, wide": "explain =wide-pack @wide.csv --limit {alerts}",
    "explain, long text": "explain =text-pack @long-text.csv --limit {alerts}",
    "explain()": "explain =pack @flows.csv",
    "rulegenexplain in Splunk": "rulegenexplain >rulegen.tgz =pack @flows.csv",
    "tune": "tune =tcp.yml @flows.csv --label label --dry-run",
    "tune, wide": "tune =tcp.yml @wide.csv --label label --dry-run",
    "tune, distinct values": "tune =tcp.yml @distinct.csv --label label --dry-run",
    "tune, long text": "tune =programs.yml @long-text.csv --label label --dry-run",
    "tune()": "tune =tcp.yml @flows.csv",
    "check": "check =pack @flows.csv",
    "check, wide": "check =wide-pack @wide.csv",
    "check, 300 and 3,000 rules": "check @sigma-rules =sysmon.jsonl --reference =quiet.jsonl",
    "check()": "check =pack @flows.csv",
    "features": "features @capture.pcapng --out >features.parquet",
    "watch": "watch @capture.pcapng --evidence >evidence",
    "graph": "graph @sysmon.jsonl --out >hosts.graph",
    "hunt": "hunt all @sysmon.jsonl",
    "hunt()": "hunt all @sysmon.jsonl",
    "deploy, to Splunk's files": "deploy =pack --index flows --out >savedsearches.conf",
    "deploy, to Kibana's files": "deploy =pack --index flows --out >rules.ndjson",
    "app build": "app build --pack =pack --out >rulegen.tgz",
}
HELP = "--help, the slowest"


def measure(name: str, scale: int, inputs: Path) -> Run:
    with tempfile.TemporaryDirectory() as outputs:
        places = {"@": inputs / str(scale), "=": inputs / "1", ">": Path(outputs)}
        words = CASES[name].format(alerts=20 * scale).split()
        arguments = [places[word[0]] / word[1:] if word[0] in places else word for word in words]
        for path in arguments:
            if isinstance(path, Path) and path.parent.parent == inputs and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                python("-m", "benchmarks.command_inputs", path.parent.name, path)
        if words[0] == "rulegenexplain":
            rulegen("app", "build", "--out", arguments[1])
        elif not name.endswith("()"):
            return rulegen(*arguments)
        run = python("-m", "benchmarks.command_functions", *arguments)
        return replace(run, **run.json)


def slowest_help() -> Run:
    listed = re.findall(r"^  (\S+)", rulegen("--help").output.partition("Commands:\n")[2], re.MULTILINE)
    commands = [[], *([name] for name in listed)]
    runs = (min((rulegen(*words, "--help") for _ in range(3)), key=_seconds) for words in commands)
    return max(runs, key=_seconds)


def _seconds(run: Run) -> float:
    return run.seconds


def rows(names: list[str], inputs: Path) -> Iterator[list[str]]:
    for name in names:
        if name == HELP:
            runs = [slowest_help()]
        else:
            runs = [measure(name, scale, inputs) for scale in (SCALES if "@" in CASES[name] else SCALES[:1])]
        cells = [name]
        for figure, form in (("seconds", ".2f"), ("cpu_seconds", ".2f"), ("megabytes", ",.0f")):
            values = [getattr(run, figure) for run in runs]
            growth = f" ({values[1] / values[0]:.1f}x)" if values[1:] else ""
            cells.append(" → ".join(format(value, form) for value in values) + growth)
        yield cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs between runs")
    chosen = parser.parse_args()
    names = [name for name in (HELP, *CASES) if any(word in name for word in chosen.words or [""])]
    if not names:
        parser.error(f"no case has such a name. The cases are: {'; '.join((HELP, *CASES))}")
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Case", "Seconds", "CPU seconds", "Peak MB"], rows(names, chosen.inputs or Path(folder)))


if __name__ == "__main__":
    main()
