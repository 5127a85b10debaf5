"""The sparse product of a query and a candidate, on which the network runs.

A *cell* is a query node with a candidate node. A *port* is a cell with one of the steps at its query node, where
alternatives share a port. A *wire* brings the state of the cell at a link's other end to a port.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.hunt.matching.links import Links
from rulegen.hunt.matching.pair import Demand, Pair

FEATURES = 12
_OPTIONAL_WEIGHT = 0.25
_HOP_DECAY = 0.9


@dataclass(frozen=True, eq=False)
class Cells:
    features: np.ndarray  # (cells, FEATURES); the first says whether the cell is a seed
    row: np.ndarray  # each cell's query node, ascending
    column: np.ndarray  # each cell's candidate node
    degree: np.ndarray  # (cells, 1): the weight of all steps at the cell's query node
    port_cell: np.ndarray  # ascending
    port_weight: np.ndarray  # (ports, 1)
    wire_port: np.ndarray  # ascending
    wire_cell: np.ndarray
    wire_gain: np.ndarray  # (wires, 1): less for a longer path


def cells_of(pair: Pair, links: Links) -> Cells:
    """Only cells that a link touches are kept, as no other can be evidence."""
    query_size, size = pair.similarity.shape
    demands = pair.demands
    demand_of = {number: index for index, demand in enumerate(demands) for number in demand.steps}
    weights = _weights(demands)
    sources, targets, demand, hops = (
        np.array(
            [
                (step.source * size + source, step.target * size + target, demand_of[number], len(path))
                for number, step in enumerate(pair.steps)
                for (source, target), path in links[number].items()
            ],
            np.int64,
        )
        .reshape(-1, 4)
        .T
    )
    keys, near = np.unique(np.concatenate([sources, targets]), return_inverse=True)
    far = np.roll(near, len(sources))
    ports, wire_port = np.unique(near * len(demands) + np.tile(demand, 2), return_inverse=True)
    order = np.argsort(wire_port, kind="stable")
    port_cell, port_demand = np.divmod(ports, max(len(demands), 1))
    row, column = np.divmod(keys, size)

    touches = np.zeros((query_size, len(demands)))
    for number, step in enumerate(pair.steps):
        touches[[step.source, step.target], demand_of[number]] = 1
    degree = np.maximum(touches @ weights, 1e-6)[row]
    offered = np.bincount(port_cell, weights[port_demand], len(keys))
    return Cells(
        _features(pair, row, column, degree, offered),
        row,
        column,
        degree[:, None].astype(np.float32),
        port_cell,
        weights[port_demand, None].astype(np.float32),
        wire_port[order],
        far[order],
        (_HOP_DECAY ** (np.tile(hops, 2)[order, None] - 1)).astype(np.float32),
    )


def _weights(demands: Sequence[Demand]) -> np.ndarray:
    """The heaviest required step has 1. However heavy an optional step is, it has much less."""
    heaviest = [max((one.weight for one in demands if one.optional == kind), default=1) or 1 for kind in (False, True)]
    return np.array(
        [one.weight / heaviest[one.optional] * (_OPTIONAL_WEIGHT if one.optional else 1) for one in demands]
    )


def _features(pair: Pair, row: np.ndarray, column: np.ndarray, degree: np.ndarray, offered: np.ndarray) -> np.ndarray:
    seeds = np.zeros(pair.similarity.shape, bool)
    seeds[pair.seeds[:, 0], pair.seeds[:, 1]] = True
    alike = np.maximum(pair.similarity[row, column], 0)
    same = alike >= 1
    asked, known = pair.query_named[row], pair.candidate_named[column]
    return np.array(
        [
            seeds[row, column],
            alike,
            same,
            asked & known & ~same,
            asked & ~known,
            asked,
            (np.bincount(row, same) > 0)[row] & ~same,  # the query node has its namesake elsewhere
            (np.bincount(column, same) > 0)[column] & ~same,  # and so has the candidate node
            offered / degree,
            np.log1p(np.maximum(degree - offered, 0)),
            np.log1p(degree) / 2,
            1 / np.bincount(row)[row],
        ],
        np.float32,
    ).T.copy()


def joined(parts: Sequence[Cells]) -> Cells:
    """Several pairs as one, with nothing between them."""

    def stacked(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in parts])

    def shifted(name: str, sizes: list[int]) -> np.ndarray:
        return stacked(name) + np.repeat(np.cumsum([0, *sizes[:-1]]), [len(getattr(part, name)) for part in parts])

    cells = [len(part.row) for part in parts]
    return Cells(
        stacked("features"),
        shifted("row", [part.row.max() + 1 for part in parts]),
        shifted("column", [part.column.max() + 1 for part in parts]),
        stacked("degree"),
        shifted("port_cell", cells),
        stacked("port_weight"),
        shifted("wire_port", [len(part.port_cell) for part in parts]),
        shifted("wire_cell", cells),
        stacked("wire_gain"),
    )
