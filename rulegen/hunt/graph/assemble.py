"""From what the collector holds to a graph: one clock, one node for each process, and nothing twice."""

from dataclasses import replace

import numpy as np

from rulegen.hunt.graph.clocks import on_one_clock
from rulegen.hunt.graph.collector import Collector, Log, drifting
from rulegen.hunt.graph.graph import Account, Edges, Events, Index, Nodes, ProvenanceGraph
from rulegen.hunt.graph.identity import settle, starts_in
from rulegen.hunt.graph.repeats import doubled, overruled, read_twice
from rulegen.hunt.graph.texts import Texts
from rulegen.hunt.graph.vocabulary import Action


def assemble(collector: Collector, account: Account) -> ProvenanceGraph:
    rows = collector.rows()
    notes = account.notes + _set_clocks(collector, rows)
    repeated = read_twice(rows, _by_host(collector, rows))
    rows = _without(rows, repeated, collector, "events that were read twice")
    settle(rows, collector.mentions)
    rows = rows[(rows["action"] != Action.STOP) | (rows["log"] > Log.SECURITY)]  # an end only tells lives apart
    rows = _without(rows, doubled(rows), collector, "Security events that another event repeats")
    unwanted = overruled(rows, _by_host(collector, rows))
    rows = _without(rows, unwanted, collector, "Security events on process access, which Sysmon was logging")
    start, drifts = _start_times(rows, len(collector.mentions)), drifting(rows)
    early = drifts & (rows["time"] < start[rows["actor"]])  # stamped before their own process began
    rows["time"][early] = start[rows["actor"][early]]
    rows = rows[np.lexsort((drifts, rows["time"]))]
    used, ends = np.unique(np.concatenate([rows["actor"], rows["target"]]), return_inverse=True)
    mentions, texts = [collector.mentions[number] for number in used.tolist()], collector.texts
    columns = {name: np.array([texts[getattr(one, name)] for one in mentions]) for name in Nodes.text_columns()}
    kinds, pids = np.array([one.kind for one in mentions]), np.array([one.pid for one in mentions])
    time, actor, target = rows["time"].copy(), ends[: len(rows)], ends[len(rows) :]
    action, mask, detail = (rows[name].copy() for name in ("action", "mask", "detail"))
    return ProvenanceGraph(
        Texts.of(texts),
        Nodes(kind=kinds, pid=pids, start=start[used], **columns),
        Edges(actor, target, action, time, time, np.ones(len(rows)), mask, detail),
        Events(time, *(rows[name].copy() for name in ("record", "code", "file", "line"))),
        replace(account, skipped=dict((+collector.skipped).most_common()), notes=notes),
    )


def _start_times(rows: np.ndarray, mentions: int) -> np.ndarray:
    start, starting = np.full(mentions, np.nan), starts_in(rows)
    np.fmin.at(start, np.concatenate([rows["actor"], rows["target"]])[starting], np.tile(rows["time"], 2)[starting])
    return start


def _without(rows: np.ndarray, dropped: np.ndarray, collector: Collector, reason: str) -> np.ndarray:
    if not dropped.any():
        return rows
    collector.skipped[reason] += len(np.unique(rows["file"][dropped].astype(np.int64) << 40 | rows["line"][dropped]))
    return rows[~dropped]


def _by_host(collector: Collector, rows: np.ndarray) -> list[np.ndarray]:
    hosts: dict[str, int] = {}
    host_of = np.array([hosts.setdefault(mention.host, len(hosts)) for mention in collector.mentions], np.int32)
    index = Index.of(host_of[rows["actor"]], len(hosts))
    return [index[host] for host in hosts.values()]


def _set_clocks(collector: Collector, rows: np.ndarray) -> list[str]:
    drifts, moved = drifting(rows), 0
    for own in _by_host(collector, rows):
        rows["time"][own], count = on_one_clock(rows["time"][own], rows["logged"][own], drifts[own])
        moved += count
    notes = [f"{moved:,} network or Security events were minutes or more off Sysmon's clock, and were set to it"]
    untimed = int(np.isnan(rows["time"]).sum())
    return notes * bool(moved) + [f"{untimed:,} edges have no time, so their order is unknown"] * bool(untimed)
