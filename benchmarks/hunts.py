"""Real hunts: `python -m benchmarks.hunts [captures] [darpa] [campaign] [large] [--graph FILE]`.

Which process did what in the OTRF captures is model-labelled, from their events and the publisher's notes.
The DARPA attack nodes are those of ORTHRUS; the queries and extracts are MEGR-APT's.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.graph import CAPTURES, large_graph
from benchmarks.pull import measured
from rulegen.hunt.graph.build import build_graph
from rulegen.hunt.graph.store import save_graph
from rulegen.hunt.hunt import hunt
from rulegen.hunt.matching.matchers import load_matcher
from rulegen.hunt.names import short_name
from rulegen.hunt.queries.incident import cut_query
from rulegen.hunt.queries.load import built_in_files
from tests.hunt.lsass_truth import DUMPERS, UNSCORED

DARPA = CAPTURES.with_name("darpa")
MATCHERS = ("sgmnet", "poirot")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |")


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def captures(_: argparse.Namespace) -> None:
    """Every built-in query against every capture. A query that a row does not name found nothing there."""
    header("Capture", "Matches, as query: actor", "lsass-dump", "Baseline")
    hit = set()
    for path in [*sorted(CAPTURES.glob("*/*.zip")), CAPTURES.with_name("auditbeat-benign.jsonl.gz")]:
        graph, name = build_graph(path), path.name.partition(".")[0]
        ours, theirs = (hunt("all", graph, matcher=matcher).matches for matcher in MATCHERS)
        found, other = (
            sorted(f"{one.query}: {short_name(one.actor.image)}" for one in some) for some in (ours, theirs)
        )
        dumpers = [(short_name(one.actor.image), one.actor.pid) for one in ours if one.query == "lsass-dump"]
        right = dumpers == ([DUMPERS[name]] if name in DUMPERS else [])
        verdict = "not scored" if name in UNSCORED else "right" if right else "WRONG"
        row(name, "; ".join(found) or "none", verdict, "the same" if found == other else "; ".join(other) or "none")
        hit |= {one.query for one in ours}
    print(f"\nMatched nowhere: {', '.join(sorted(built_in_files().keys() - hit)) or 'none'}")


def darpa(_: argparse.Namespace) -> None:
    """The best candidate is scored whether or not it is a match. Extracts of the other two hosts are negatives."""
    extracts = {path: build_graph(path) for path in sorted(DARPA.glob("*/subgraphs/*.json.gz"))}
    header(
        "Query", "Attack nodes in extract", "Matcher", "Matches", "Best score", "Its nodes", "Of them attack", "False"
    )
    for path, graph in extracts.items():
        host, name = path.parents[1], re.findall("suspicious_(.*)_in_", path.name)[0]
        lines = [line for file in (host / "attack-nodes").iterdir() for line in file.read_text().splitlines()]
        truth = {line.partition(",")[0].lower() for line in lines}
        present = truth & {text.lower() for text in graph.texts.take(graph.nodes.source_id)}
        query = host / "queries" / f"{name}.json"
        for matcher in map(load_matcher, MATCHERS):
            matches = hunt(query, graph, matcher=matcher).matches
            best = hunt(query, graph, matcher=matcher, threshold=0).matches[0]
            others = [other for place, other in extracts.items() if place.parents[1] != host]
            false = sum(bool(hunt(query, other, matcher=matcher).matches) for other in others)
            attack = sum(node.id.lower() in truth for node in best.nodes)
            score = f"{best.score:.2f}"
            row(
                name,
                len(present),
                matcher.name,
                len(matches),
                score,
                len(best.nodes),
                attack,
                f"{false} of {len(others)}",
            )


def timed(labels: tuple[object, ...], repeats: int, *arguments: object) -> None:
    runs = [measured("-m", "rulegen", *arguments, "--json") for _ in range(repeats)]
    wall, cpu, peak = (min(figures) for figures in zip(*runs, strict=True))
    row(*labels, f"{wall:.2f}", f"{cpu:.2f}", f"{peak:,.0f}")


def campaign(arguments: argparse.Namespace) -> None:
    header("lsass-dump, from the zip", "Seconds", "CPU seconds", "Peak MB")
    for path in sorted(CAPTURES.glob("campaigns/*.zip")):
        timed((path.stem,), arguments.repeats, "hunt", "lsass-dump", path)


def large(arguments: argparse.Namespace) -> None:
    """Two reductions are told apart: the paper's, made beforehand, and a hunt's own narrowing of each candidate."""
    with tempfile.TemporaryDirectory() as folder:
        whole, reduced, cut = (
            arguments.graph or Path(folder, "a.graph"),
            Path(folder, "b.graph"),
            Path(folder, "cut.yml"),
        )
        if not whole.exists():
            save_graph(large_graph(), whole)
        incident = next(CAPTURES.glob("campaigns/*comsvcs*"))
        cut.write_text(cut_query(incident, ["winx64_payload.exe"]).yaml)
        header("Query", "Run", "Edges", "Matches", "Seconds", "CPU seconds", "Peak MB")

        def hunted(query: object, run: str, graph: Path, *flags: str) -> None:
            found = hunt(str(query), graph, reduce=not flags).matches
            labels = (Path(str(query)).stem, run, f"{len(build_graph(graph).edges):,}", len(found))
            timed(labels, arguments.repeats, "hunt", query, graph, *flags)

        for query, point in (("lsass-dump", "lsass.exe"), (cut, "winx64_payload.exe")):
            hunted(query, "without the paper's reduction", whole)
            labels = (Path(query).stem, f"the paper's reduction, around {point}", "", "")
            timed(labels, 1, "graph", whole, "--around", point, "--out", reduced)
            hunted(query, "after the paper's reduction", reduced)
        hunted("lsass-dump", "with neither reduction (--no-reduce)", whole, "--no-reduce")
        hunted("all", "without the paper's reduction", whole)


def main() -> None:
    parts = {part.__name__: part for part in (captures, darpa, campaign, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[[], *parts])
    parser.add_argument("--graph", type=Path, help="the large graph, which is made there if it is absent")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if not CAPTURES.is_dir():
        sys.exit("The public data sets are absent. Set RULEGEN_DATA to their folder.")
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
