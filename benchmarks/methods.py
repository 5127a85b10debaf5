"""What each method is worth: as proposed, refined alone, and against the selector with no proposers.

Run `python -m benchmarks.methods [TASK...]`. Cells are test errors as proposed / refined, the median over seeds.
"""

import sys
from statistics import median

from benchmarks.tasks import SEEDS, errors, learn_task, print_table
from rulegen.learning.settings import METHOD_NAMES, SEARCH


def row(task: str) -> list[object]:
    reports = [learn_task(task, "--max-fpr", 1, "--compare", "--seed", seed).json for seed in SEEDS]

    def cell(name: str, refined: bool) -> str:
        found = [each for report in reports for each in report["methods"] if each["name"] == name]
        return f"{median(errors(each['test']) for each in found if each['refined'] == refined):,}"

    methods = [f"{cell(name, False)} / {cell(name, True)}" for name in METHOD_NAMES]
    return [task, *methods, cell(SEARCH, True), cell("pack", True), cell("forest", False)]


if __name__ == "__main__":
    print_table(
        ["Task", *METHOD_NAMES, "No proposers", "All", "Forest"],
        map(row, sys.argv[1:] or ["cicids-ddos", "cicids-all", "unsw-nb15", "ton-iot"]),
    )
