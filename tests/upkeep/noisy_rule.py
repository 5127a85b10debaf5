"""A broad rule and its made-up alerts: a scanner and a backup job that are false, and attacks from anywhere."""

import numpy as np
import pandas as pd

from rulegen.rules.backtest import backtest
from tests.sigma_examples import sigma

RULE_ID = "0b9f1a52-7c33-4f0e-9d55-2f6a3c1d8e47"
START = 1_790_000_000
SCANNER, BACKUP = "10.0.9.9", "10.0.5.5"


def write_rule(folder, selection=None, name="rule.yml", **top):
    folder.mkdir(exist_ok=True)
    text = sigma(selection or {"proto": "tcp"}, top={"title": "Admin ports", "id": RULE_ID, **top})
    (folder / name).write_text(text)
    return folder / name


def alerts(scans=300, backups=150, attacks=120, strays=20, seed=0):
    random = np.random.default_rng(seed)

    def rows(count, verdict, source, ports, sizes):
        sources = source or [f"10.1.{a}.{b}" for a, b in random.integers(1, 250, (count, 2))]
        return pd.DataFrame(
            {
                "src_ip": sources,
                "dest_ip": [f"10.2.0.{last}" for last in random.integers(1, 250, count)],
                "dest_port": random.choice(ports, count),
                "proto": "tcp",
                "bytes": random.integers(*sizes, count),
                "verdict": verdict,
            }
        )

    kinds = [
        rows(scans, "False Positive", SCANNER, [22, 445], (40, 200)),
        rows(backups, "benign positive", BACKUP, [445], (50_000, 90_000)),
        rows(attacks, "TP", None, [22, 445, 3389], (40, 100_000)),
        rows(strays, "fp", None, [22, 445, 3389], (40, 100_000)),
    ]
    frame = pd.concat(kinds).sample(frac=1, random_state=seed).reset_index(drop=True)
    return frame.assign(time=START + 60 * frame.index)


def hits(rule, *events):
    return backtest(rule, events[0] if isinstance(events[0], pd.DataFrame) else pd.DataFrame(events)).rules[0].hits
