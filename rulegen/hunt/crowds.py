"""How many other targets an actor treated in the same way at about the same moment."""

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.texts import offsets_of, spans
from rulegen.hunt.graph.vocabulary import Action
from rulegen.hunt.queries.query import Others

# For these the detail says how the actor went about it: from which code, or to which port.
_DETAIL_IS_MANNER = (Action.ACCESS, Action.CONNECT, Action.ACCEPT)


def crowd_fits(graph: ProvenanceGraph, edges: np.ndarray, others: Others) -> np.ndarray:
    """For each edge, whether one of its events has such a crowd. Events without a time share one moment."""
    columns = graph.edges
    alike = graph.out_edges(np.unique(columns.actor[edges]))
    alike = alike[np.isin(columns.action[alike], columns.action[edges])]
    alike = np.sort(alike[np.isin(columns.mask[alike], columns.mask[edges])])
    manner = np.where(np.isin(columns.action[alike], _DETAIL_IS_MANNER), columns.detail[alike], 0)
    groups = _numbered(columns.actor[alike], columns.action[alike], columns.mask[alike], manner)
    owner = np.repeat(np.arange(len(alike)), columns.count[alike])
    times = np.nan_to_num(graph.events.time[spans(graph.event_offsets, alike)])
    crowd = _targets_around(groups[owner], columns.target[alike][owner], times, others.within) - 1
    fits = (crowd >= others.at_least) & (crowd <= (np.inf if others.at_most is None else others.at_most))
    return np.logical_or.reduceat(fits, offsets_of(columns.count[alike])[:-1])[np.searchsorted(alike, edges)]


def _numbered(*keys: np.ndarray) -> np.ndarray:
    """One number for each distinct row of the keys."""
    order = np.lexsort(keys)
    numbers = np.zeros(len(order), np.int64)
    numbers[order[1:]] = np.cumsum(np.any([np.diff(key[order]) != 0 for key in keys], axis=0))
    return numbers


def _targets_around(groups: np.ndarray, targets: np.ndarray, times: np.ndarray, within: float) -> np.ndarray:
    """The distinct targets of each event's group within the span: a sweep over the periods in which each counts."""
    order = np.lexsort((times, targets, groups))
    group, time = groups[order], times[order]
    opens = np.ones(len(order), bool)
    opens[1:] = (np.diff(group) != 0) | (np.diff(targets[order]) != 0) | (np.diff(time) > 2 * within)
    closes = np.roll(opens, -1)
    change = np.repeat([1, 0, -1], [opens.sum(), len(times), closes.sum()])
    sweep = np.lexsort(
        (
            np.concatenate([time[opens] - within, times, time[closes] + within]),
            np.concatenate([group[opens], groups, group[closes]]),
        )
    )
    counts = np.empty(len(change), np.int64)
    counts[sweep] = np.cumsum(change[sweep])
    return counts[change == 0]
