"""From what the collector holds to a graph: one clock, one node for each process, and nothing twice."""

from dataclasses import replace

import numpy as np

from rulegen.hunt.graph.clocks import on_one_clock
from rulegen.hunt.graph.collector import Collector, Log
from rulegen.hunt.graph.graph import Account, Edges, Events, Index, Nodes, ProvenanceGraph
from rulegen.hunt.graph.identity import SLACK_SECONDS, settle, starts_in
from rulegen.hunt.graph.texts import Texts
from rulegen.hunt.graph.vocabulary import Action

_WATCHING_SECONDS = 60.0
_DRIFTING = (Action.CONNECT, Action.ACCEPT, Action.DNS)


def assemble(collector: Collector, account: Account) -> ProvenanceGraph:
    rows = collector.rows()
    notes = account.notes + _set_clocks(collector, rows)
    settle(rows, collector.mentions)
    rows = rows[(rows["action"] != Action.STOP) | (rows["log"] > Log.SECURITY)]  # an end only tells lives apart
    doubled = _doubled(rows)
    collector.skipped["Security events that another event repeats"] += int(
        (doubled & (rows["action"] != Action.EXECUTE)).sum()
    )
    rows = rows[~doubled]
    overruled = _overruled(rows, _by_host(collector, rows))
    collector.skipped["Security events on process access, which Sysmon was logging"] += int(overruled.sum())
    rows = rows[~overruled]
    rows = rows[np.argsort(rows["time"], kind="stable")]
    used, ends = np.unique(np.concatenate([rows["actor"], rows["target"]]), return_inverse=True)
    start, starting = np.full(len(used), np.nan), starts_in(rows)
    np.fmin.at(start, ends[starting], np.tile(rows["time"], 2)[starting])
    mentions, texts = [collector.mentions[number] for number in used.tolist()], collector.texts
    columns = {name: np.array([texts[getattr(one, name)] for one in mentions]) for name in Nodes.text_columns()}
    kinds, pids = np.array([one.kind for one in mentions]), np.array([one.pid for one in mentions])
    time, actor, target = rows["time"].copy(), ends[: len(rows)], ends[len(rows) :]
    action, mask, detail = (rows[name].copy() for name in ("action", "mask", "detail"))
    return ProvenanceGraph(
        Texts.of(texts),
        Nodes(kind=kinds, pid=pids, start=start, **columns),
        Edges(actor, target, action, time, time, np.ones(len(rows)), mask, detail),
        Events(time, *(rows[name].copy() for name in ("record", "code", "file", "line"))),
        replace(account, skipped=dict((+collector.skipped).most_common()), notes=notes),
    )


def _by_host(collector: Collector, rows: np.ndarray) -> list[np.ndarray]:
    hosts: dict[str, int] = {}
    host_of = np.array([hosts.setdefault(mention.host, len(hosts)) for mention in collector.mentions], np.int32)
    index = Index.of(host_of[rows["actor"]], len(hosts))
    return [index[host] for host in hosts.values()]


def _set_clocks(collector: Collector, rows: np.ndarray) -> list[str]:
    drifts, moved = np.isin(rows["action"], _DRIFTING) & (rows["log"] == Log.SYSMON), 0
    for own in _by_host(collector, rows):
        rows["time"][own], count = on_one_clock(rows["time"][own], rows["logged"][own], drifts[own])
        moved += count
    notes = [f"{moved:,} network or Security events were minutes or more off Sysmon's clock, and were set to it"]
    untimed = int(np.isnan(rows["time"]).sum())
    return notes * bool(moved) + [f"{untimed:,} edges have no time, so their order is unknown"] * bool(untimed)


def _doubled(rows: np.ndarray) -> np.ndarray:
    """Security's edges that Sysmon has too, and its uses of a process handle that it logged the opening of."""
    doubled = np.zeros(len(rows), bool)
    security = rows["log"] == Log.SECURITY
    if not security.any():
        return doubled
    order = np.lexsort((rows["time"], rows["action"], rows["target"], rows["actor"]))
    ordered, security = rows[order], security[order]
    same = np.logical_and.reduce([ordered[name][1:] == ordered[name][:-1] for name in ("actor", "target", "action")])
    group = np.concatenate([[0], np.cumsum(~same)])
    twins = np.flatnonzero(~security)
    if len(twins):
        after = np.searchsorted(twins, np.arange(len(rows)))
        for nearest in (twins[np.maximum(after - 1, 0)], twins[np.minimum(after, len(twins) - 1)]):
            close = ~(np.abs(ordered["time"][nearest] - ordered["time"]) > SLACK_SECONDS)
            doubled |= security & (group[nearest] == group) & (close | (ordered["action"] <= Action.EXECUTE))
    follows = same & (ordered["code"][1:] != ordered["code"][:-1]) & (np.diff(ordered["time"]) <= SLACK_SECONDS)
    within = ordered["mask"][1:] & ~ordered["mask"][:-1] == 0
    doubled[1:] |= follows & within & security[1:] & (ordered["action"][1:] == Action.ACCESS)
    doubled[order] = doubled.copy()
    return doubled


def _overruled(rows: np.ndarray, by_host: list[np.ndarray]) -> np.ndarray:
    """Security's process accesses while Sysmon logs them too.

    Security sees only those of LSASS, so a program that Sysmon was told to ignore would seem to single it out.
    """
    overruled = np.zeros(len(rows), bool)
    for own in by_host:
        own = own[rows["action"][own] == Action.ACCESS]
        watched = np.sort(rows["time"][own[rows["log"][own] == Log.SYSMON]])
        audited = own[rows["log"][own] == Log.SECURITY]
        times = rows["time"][audited]
        before, at, after = (np.searchsorted(watched, times + side * _WATCHING_SECONDS) for side in (-1, 0, 1))
        overruled[audited] = (before < at) & (at < after)
    return overruled
