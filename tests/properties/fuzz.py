"""A longer run of the parsers' trials: `python -m tests.properties.fuzz [--seconds N] [--first-seed N] [PARSER...]`."""

import argparse
import faulthandler
import itertools
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.properties.parsers import PARSERS, accepts

HANG_SECONDS = 60


def fuzz(name, seconds, first_seed, folder):
    """A line on the run, and the first seed for each place that raised."""
    end, accepted, findings = time.process_time() + seconds, 0, {}
    for count, seed in enumerate(itertools.count(first_seed), 1):
        (folder / "running").write_text(f"{name} {seed}")  # which is all that a crash leaves
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            accepted += accepts(name, seed, folder)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = [frame for frame in frames if "site-packages" not in frame.filename and "rulegen" in frame.filename]
            where = (place or frames)[-1]
            findings.setdefault(f"{Path(where.filename).name}:{where.lineno}", f"seed {seed}: {error!r:.150}")
        faulthandler.cancel_dump_traceback_later()
        if time.process_time() > end:
            return f"{name}: {count:,} inputs, {accepted:,} accepted\n", findings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", default=list(PARSERS), help=", ".join(PARSERS))
    parser.add_argument("--seconds", type=float, default=10, help="of CPU time, for each parser")
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments, failed = parser.parse_args(), False
    faulthandler.enable()
    with tempfile.TemporaryDirectory(prefix="rulegen-fuzz-") as folder:
        for name in arguments.parsers:
            summary, findings = fuzz(name, arguments.seconds, arguments.first_seed, Path(folder))
            sys.stdout.writelines([summary, *(f"  {place}, {finding}\n" for place, finding in findings.items())])
            sys.stdout.flush()
            failed |= bool(findings)
    sys.exit(failed)


if __name__ == "__main__":
    main()
