"""Learns the rules in sigma_rules/ again, and rewrites their table: `python -m benchmarks.examples`.

Only rules and pipelines are kept. A pack's model and report hold rows of the data, which is not ours to publish.
"""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

from benchmarks.captures import FOCUS, halves
from benchmarks.tasks import DATA, rulegen

FOLDER = Path(__file__).parents[1].resolve() / "sigma_rules"
HEADING = "## The rules\n"
EXAMPLES = {
    "iot23": "raw/iot23-34-1.conn.log.labeled.gz --label detailed-label --for cim",
    "cicids2017": "raw/cicids2017-improved --label Label",
    "ton-iot": "tasks/ton-iot/train.csv.gz --test tasks/ton-iot/test.csv.gz --label label --for cim",
    "ait-alerts": "tasks/ait-alerts/train.csv.gz --test tasks/ait-alerts/test.csv.gz --label label "
    "--by host --window 10m --item alert",
    "otrf-lsass": f"--attack provenance/otrf/campaigns --baseline BASELINE --focus {FOCUS}",
}


def example(name: str, command: str) -> str:
    baseline = halves(Path("provenance/otrf"), 0)[0]
    words = shlex.split(command.replace("BASELINE", " --baseline ".join(map(str, baseline))))
    with tempfile.TemporaryDirectory() as scratch:
        pack = Path(scratch) / "pack"
        report = rulegen("learn", *words, "--out", pack, "--json").json
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        shutil.copytree(pack / "rules", FOLDER / name)
        if "mapping" in (pack / "pipeline.yml").read_text():
            shutil.copy(pack / "pipeline.yml", FOLDER / name)
    overall, budget = report["overall"], report["budget"]
    attacks = overall["tp"] + overall["fn"]
    recall = f"caught {overall['tp']:,} of {attacks:,} attack cases" if attacks else "met no attack case"
    rows = [
        f"| [{rule['title']}]({name}/{Path(rule['file']).name}) | {rule['test']['tp']:,} | {rule['test']['fp']:,} |\n"
        for rule in report["rules"]
    ]
    return (
        f"\n### {name}\n\n    rulegen learn {command} --out pack\n\n"
        f"On held-out data they {recall}, and hit {overall['fp']:,} of {budget['benign_rows']:,} benign ones. "
        f"The budget is {budget['status']}.\n\n| Rule | Caught | False hits |\n|---|---|---|\n{''.join(rows)}"
    )


if __name__ == "__main__":
    os.chdir(DATA)
    readme = FOLDER / "README.md"
    introduction = readme.read_text().partition(HEADING)[0]
    readme.write_text(introduction + HEADING + "".join(example(*entry) for entry in EXAMPLES.items()))
