"""Whether the default false-positive budget holds on the test files, and at what cost in recall.

Run `python -m benchmarks.budget [TASK...]`.
"""

import sys
from statistics import median

from scipy.stats import binomtest

from benchmarks import peers
from benchmarks.tasks import SEEDS, learn_task, print_table

BUDGET = 0.001
LARGE_CLASS = 500


def row(task: str) -> list[object]:
    reports = [learn_task(task, "--seed", seed).json for seed in SEEDS]
    false_hits = sorted(report["overall"]["fp"] for report in reports)
    benign = reports[0]["budget"]["benign_rows"]
    recall = median(report["overall"]["recall"] for report in reports)
    forest_fpr, forest_recall = peers.forest_within_budget(peers.Split.of(task), BUDGET)
    large = [
        (median(each["recall"] for each in seeds), seeds[0]["name"])
        for seeds in zip(*(report["classes"] for report in reports), strict=True)
        if seeds[0]["training_cases"] > LARGE_CLASS
    ]
    return [
        task,
        f"{median(false_hits)} of {benign:,} ({false_hits[0]} to {false_hits[-1]})",
        f"{median(false_hits) / benign:.5f}",
        f"{binomtest(median(false_hits), benign, BUDGET, alternative='greater').pvalue:.2f}",
        f"{recall:.3f}",
        f"{forest_recall:.3f} at {forest_fpr:.5f}",
        f"{recall / forest_recall:.0%}",
        f"{min(large)[1]}, {min(large)[0]:.2f}",
    ]


if __name__ == "__main__":
    print_table(
        ["Task", "False hits", "Rate", "p (over budget)", "Recall", "Forest", "Share", "Weakest large class"],
        map(row, sys.argv[1:] or ["cicids-all", "unsw-nb15", "ton-iot"]),
    )
