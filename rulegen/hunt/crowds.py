"""How many other targets an actor treated in the same way at about the same moment."""

from typing import NamedTuple

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.runs import numbered
from rulegen.hunt.graph.texts import offsets_of, spans
from rulegen.hunt.graph.vocabulary import Action
from rulegen.hunt.queries.query import Others

# For these the detail says how the actor went about it: from which code, or to which port.
_DETAIL_IS_MANNER = (Action.ACCESS, Action.CONNECT, Action.ACCEPT)
_WALKS_ON = 2  # this many targets after one show that a walk was not looking for it


class _Events(NamedTuple):
    groups: np.ndarray  # events of one group have the same actor, action and manner
    targets: np.ndarray
    times: np.ndarray


def crowd_fits(graph: ProvenanceGraph, edges: np.ndarray, others: Others) -> np.ndarray:
    """For each edge, whether one of its events has such a crowd. Events without a time share one moment."""
    columns = graph.edges
    alike = graph.out_edges(np.unique(columns.actor[edges]))
    alike = alike[np.isin(columns.action[alike], columns.action[edges])]
    alike = np.sort(alike[np.isin(columns.mask[alike], columns.mask[edges])])
    manner = np.where(np.isin(columns.action[alike], _DETAIL_IS_MANNER), columns.detail[alike], 0)
    groups = numbered(columns.actor[alike], columns.action[alike], columns.mask[alike], manner)
    owner = np.repeat(np.arange(len(alike)), columns.count[alike])
    times = np.nan_to_num(graph.events.time[spans(graph.event_offsets, alike)])
    events = _Events(groups[owner], columns.target[alike][owner], times)
    crowd = _targets_around(events, others.within, others.within) - 1
    fits = crowd >= others.at_least
    if others.at_most is not None:
        fits &= (crowd <= others.at_most) & ~_cut_off(graph, alike, groups, events, others.within)
        if others.then:
            walks_on = _targets_around(events, 0, others.then) - 1 > others.at_most
            fits &= ~walks_on | _comes_back(events, others.within, others.then)
    return np.logical_or.reduceat(fits, offsets_of(columns.count[alike])[:-1])[np.searchsorted(alike, edges)]


def _cut_off(
    graph: ProvenanceGraph, edges: np.ndarray, groups: np.ndarray, events: _Events, within: float
) -> np.ndarray:
    """Events of a walk that went on past their target, and in which the log begins or ends: its size is unknown."""
    cut = np.zeros(len(events.times), bool)
    for action in np.unique(graph.edges.action[edges]):
        first, last = graph.edges_of(action)[[0, -1]]
        at_first, at_last = (
            np.isin(events.groups, groups[edges == edge]) & (np.abs(events.times - time) <= within)
            for edge, time in ((first, graph.edges.first[first]), (last, graph.edges.last[last]))
        )
        cut |= at_first ^ at_last  # a log that holds nothing else is an extract, and was not cut by chance
    return cut & (_targets_around(events, 0, within) > _WALKS_ON) if cut.any() else cut


def _comes_back(events: _Events, after: float, until: float) -> np.ndarray:
    """Whether the group returns to the event's target in that span."""
    visits = numbered(events.groups, events.targets)
    earliest = events.times.min()
    line = visits * (np.ptp(events.times) + 2 * until) + (events.times - earliest)  # each pair has its own stretch
    ordered = np.sort(line)
    return ordered.searchsorted(line + after, "right") < ordered.searchsorted(line + until, "right")


def _targets_around(events: _Events, back: float, ahead: float) -> np.ndarray:
    """The distinct targets of each event's group in the span: a sweep over the periods in which each counts."""
    groups, targets, times = events
    order = np.lexsort((times, targets, groups))
    group, time = groups[order], times[order]
    opens = np.ones(len(order), bool)
    opens[1:] = (np.diff(group) != 0) | (np.diff(targets[order]) != 0) | (np.diff(time) > back + ahead)
    closes = np.roll(opens, -1)
    change = np.repeat([1, 0, -1], [opens.sum(), len(times), closes.sum()])
    sweep = np.lexsort(
        (
            np.concatenate([time[opens] - ahead, times, time[closes] + back]),
            np.concatenate([group[opens], groups, group[closes]]),
        )
    )
    counts = np.empty(len(change), np.int64)
    counts[sweep] = np.cumsum(change[sweep])
    return counts[change == 0]
