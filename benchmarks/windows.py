"""The AIT alert streams by host and ten minutes: rules from five networks, tested on three others.

Run `python -m benchmarks.windows`.
"""

from statistics import median

from benchmarks.tasks import SEEDS, learn_task, print_table


def main() -> None:
    runs = [learn_task("ait-alerts", "--by", "host", "--window", "10m", "--item", "alert", "--seed", s) for s in SEEDS]

    def row(index: int) -> list[object]:
        found = [run.json["methods"][index] for run in runs]

        def middle(*keys: str, style: str) -> str:
            values = [each[keys[0]] if len(keys) == 1 else each[keys[0]][keys[1]] for each in found]
            return "" if None in values else format(median(values), style)

        scores = [middle("test", "precision", style=".2f"), middle("test", "recall", style=".2f")]
        return [found[0]["name"], *scores, middle("rules", style="d"), middle("conditions", style="d")]

    print_table(["Method", "Precision", "Recall", "Rules", "Conditions"], map(row, range(len(runs[0].json["methods"]))))
    print(f"The whole process: {median(run.seconds for run in runs):.1f} s, {runs[0].megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
