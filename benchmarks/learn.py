"""`learn` beside other rule learners: errors, size and speed.

Run `python -m benchmarks.learn [TASK...]`. RIPPER takes about ten minutes in all.
"""

import sys
from statistics import median

from benchmarks import peers
from benchmarks.tasks import SEEDS, TASKS, errors, learn_task, print_table

TIMED = ("unsw-nb15", "ton-iot", "nsl-kdd")


def main(tasks: list[str]) -> None:
    learn_task("cicids-ddos")  # so that compiled code is cached
    speeds = []
    # A child's peak memory starts from its parent's, so these run before the peers fill this process.
    lifted = {task: [learn_task(task, "--max-fpr", 1, "--seed", seed) for seed in SEEDS] for task in tasks}
    default = {task: [learn_task(task, "--seed", seed) for seed in SEEDS[:3]] for task in tasks if task in TIMED}

    def row(task: str) -> list[object]:
        runs = lifted[task]
        wrong = sorted(errors(run.json["overall"]) for run in runs)
        size = median(sum(rule["conditions"] for rule in run.json["rules"]) for run in runs)
        split = peers.Split.of(task)
        ripper = peers.ripper(split)
        if task in TIMED:
            seconds = [median(run.seconds for run in group) for group in (runs, default[task])]
            memory = max(run.megabytes for run in runs + default[task])
            ratios = [f"{each:.1f} s ({ripper.seconds / each:.1f}x)" for each in seconds]
            speeds.append([task, f"{ripper.seconds:.0f} s", *ratios, f"{memory:,.0f} MB"])
        return [
            task,
            f"**{median(wrong):,} / {size}**",
            f"{wrong[0]:,} to {wrong[-1]:,}",
            f"{median(run.json['overall']['mcc'] for run in runs):.3f}",
            ripper,
            *(peer(split) for peer in (peers.skope_rules, peers.tree, peers.forest)),
        ]

    header = ["Task", "rulegen", "Over seeds", "MCC", "RIPPER", "Skope rules", "Tree, 32 leaves", "Forest"]
    print_table(header, map(row, tasks))
    print_table(["Task", "RIPPER's fit", "`learn --max-fpr 1`", "`learn`", "Peak memory"], speeds)


if __name__ == "__main__":
    main(sys.argv[1:] or list(TASKS))
