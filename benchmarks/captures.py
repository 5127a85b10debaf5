"""Rules for LSASS dumping from the four OTRF campaigns, against several halves of the other captures.

    python -m benchmarks.captures [--halves N]

Which captures read LSASS is model-labelled, from Sysmon's event 10 and the publisher's notes.
"""

import argparse
import random
import time
from pathlib import Path

from benchmarks.tasks import DATA
from rulegen.learning.learn import learn
from rulegen.rules.backtest import backtest

FOCUS = "TargetImage=lsass.exe"
POSITIVES = ("psh_lsass_memory_dump_comsvcs", "empire_mimikatz_logonpasswords")
UNSCORED = ("empire_over_pth_patch_lsass", "empire_mimikatz_sam_access")
_LINUX = ("sh_", "syslog_")


def halves(otrf: Path, seed: int) -> tuple[list[Path], list[Path]]:
    """The baseline, and the other negatives that are Windows logs."""
    negatives = sorted(file for file in (otrf / "techniques").iterdir() if file.stem not in POSITIVES + UNSCORED)
    random.Random(seed).shuffle(negatives)
    middle = len(negatives) // 2
    return negatives[:middle], [file for file in negatives[middle:] if not file.name.startswith(_LINUX)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--halves", type=int, default=4)
    arguments = parser.parse_args()
    otrf = DATA / "provenance" / "otrf"
    for seed, focus in [*((seed, [FOCUS]) for seed in range(arguments.halves)), (0, [])]:
        baseline, others = halves(otrf, seed)
        wall, cpu = time.perf_counter(), time.process_time()
        result = learn(attack=otrf / "campaigns", baseline=baseline, focus=focus)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"\nhalf {seed}, {focus or 'no focus'}: {wall:.1f} s, {cpu:.1f} s CPU")
        assert result.report.shortlist
        for lead in result.report.shortlist.leads:
            if lead.in_pack or not focus:
                print(f"  {'rule' if lead.in_pack else 'lead'}, {len(lead.captures)} captures: {lead.symbols}")
        scored = {name: [otrf / "techniques" / f"{name}.zip"] for name in POSITIVES} | {"other negatives": others}
        for name, files in scored.items():
            print(f"  hits in {name}: {[rule.hits for rule in backtest(result.rules, files).rules]}")


if __name__ == "__main__":
    main()
