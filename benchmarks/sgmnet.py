"""SGMNet beside the baseline, on pairs sampled from captures that training never saw.

python -m benchmarks.sgmnet [--pairs N] [--weights FILE]
python -m benchmarks.sgmnet --train      makes the weights that come with the package
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.tasks import DATA, print_table, rulegen
from rulegen.hunt.graph.build import build_graph
from rulegen.hunt.matching.coverage import coverage_of
from rulegen.hunt.matching.links import find_links, paths_of
from rulegen.hunt.matching.network import shapes
from rulegen.hunt.matching.pair import Pair
from rulegen.hunt.matching.poirot import match_by_influence
from rulegen.hunt.matching.sgmnet import match_by_network, score_of
from rulegen.hunt.matching.training.descent import gaussian
from rulegen.hunt.matching.training.sampling import STYLES, Change, Sample, Sampler
from rulegen.hunt.matching.training.tuning import Errors, best_threshold
from rulegen.hunt.matching.weights import SHAPES, SHIPPED, Weights, load_weights

PROVENANCE = DATA / "provenance"
_LSASS = ("psh_lsass_", "empire_mimikatz_logonpasswords", "empire_mimikatz_sam_", "empire_over_pth_")
_SMALL_LINUX = ("sh_", "syslog_")
SEED = 1000  # training uses 0 and 1


def split() -> tuple[list[Path], list[Path]]:
    """Captures to train on, and the unseen: campaigns, whatever touches LSASS, and every third of the others."""
    techniques = sorted((PROVENANCE / "otrf" / "techniques").glob("*.zip"))
    others = [path for path in techniques if not path.name.startswith(_LSASS + _SMALL_LINUX)]
    seen = [path for number, path in enumerate(others) if number % 3 != 2]
    unseen = [path for path in techniques if path not in seen] + sorted((PROVENANCE / "otrf/campaigns").glob("*.zip"))
    return [*seen, PROVENANCE / "auditbeat-benign.jsonl.gz"], unseen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--weights", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    seen, unseen = split()
    if arguments.train:
        run = rulegen("train-hunt", *seen, "--seed", 0, "--out", arguments.weights)
        print(f"{run.output}{run.seconds:.0f} s, {run.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
