"""Rows that tell again what other rows tell. Each function gives one flag for each row."""

import numpy as np

from rulegen.hunt.graph.clocks import NOTICEABLE_SECONDS
from rulegen.hunt.graph.collector import Log, drifting
from rulegen.hunt.graph.identity import SLACK_SECONDS
from rulegen.hunt.graph.vocabulary import Action

_WATCHING_SECONDS = 60.0


def read_twice(rows: np.ndarray, by_host: list[np.ndarray]) -> np.ndarray:
    """From exports that overlap. Without a record id, two equal events may well be two."""
    flags = np.zeros(len(rows), bool)
    for own in by_host:
        own = own[(rows["record"][own] >= 0) & (rows["log"][own] <= Log.SECURITY)]
        keys = [rows[name][own] for name in ("detail", "action", "code", "time", "record")]
        order = np.lexsort(keys)
        flags[own[order[1:]]] = np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys])
    return flags


def doubled(rows: np.ndarray) -> np.ndarray:
    """Security's edges that Sysmon has too, and its uses of a process handle that it logged the opening of."""
    flags = np.zeros(len(rows), bool)
    security = rows["log"] == Log.SECURITY
    if not security.any():
        return flags
    order = np.lexsort((rows["time"], rows["action"], rows["target"], rows["actor"]))
    ordered, security = rows[order], security[order]
    same = np.logical_and.reduce([ordered[name][1:] == ordered[name][:-1] for name in ("actor", "target", "action")])
    group = np.concatenate([[0], np.cumsum(~same)])
    twins = np.flatnonzero(~security)
    if len(twins):
        after = np.searchsorted(twins, np.arange(len(rows)))
        slack = np.where(drifting(ordered), NOTICEABLE_SECONDS, SLACK_SECONDS)
        for nearest in (twins[np.maximum(after - 1, 0)], twins[np.minimum(after, len(twins) - 1)]):
            close = ~(np.abs(ordered["time"][nearest] - ordered["time"]) > slack[nearest])
            flags |= security & (group[nearest] == group) & (close | (ordered["action"] <= Action.EXECUTE))
    follows = same & (ordered["code"][1:] != ordered["code"][:-1]) & (np.diff(ordered["time"]) <= SLACK_SECONDS)
    within = ordered["mask"][1:] & ~ordered["mask"][:-1] == 0
    flags[1:] |= follows & within & security[1:] & (ordered["action"][1:] == Action.ACCESS)
    flags[order] = flags.copy()
    return flags


def overruled(rows: np.ndarray, by_host: list[np.ndarray]) -> np.ndarray:
    """Security's process accesses while Sysmon logs them too.

    Security sees only those of LSASS, so a program that Sysmon was told to ignore would seem to single it out.
    """
    flags = np.zeros(len(rows), bool)
    for own in by_host:
        own = own[rows["action"][own] == Action.ACCESS]
        watched = np.sort(rows["time"][own[rows["log"][own] == Log.SYSMON]])
        audited = own[rows["log"][own] == Log.SECURITY]
        times = rows["time"][audited]
        before, at, after = (np.searchsorted(watched, times + side * _WATCHING_SECONDS) for side in (-1, 0, 1))
        flags[audited] = (before < at) & (at < after)
    return flags
