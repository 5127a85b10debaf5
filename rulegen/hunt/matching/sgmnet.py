"""From the network's last layer to an alignment and its score."""

from collections.abc import Iterator

import numpy as np

from rulegen.hunt.matching.cells import Cells, cells_of
from rulegen.hunt.matching.coverage import Coverage, conflicts, coverage_of
from rulegen.hunt.matching.links import Links, find_links, paths_of, supported
from rulegen.hunt.matching.network import PLAIN, Operations, Parameters, dense, dense_shapes, forward
from rulegen.hunt.matching.pair import Alignment, Pair

VERDICT_SHAPES = dense_shapes("verdict_hidden", 2, 16) | dense_shapes("verdict", 16, 1)
_CENTRE, _SCALE = 0.3, 30  # spread the shares around 0, where training starts
_COMPLETENESS_SHARE = 0.4  # of the score, so that fuller matches rank first among those that are equally sure
# What a witness adds to a cell's log confidence, and what another name takes from it. They trade steps against names.
_READINGS = ((3.0, 0.0), (0.7, 5.0), (1.5, -2.0), (3.0, 2.0))


def match_by_network(pair: Pair, parameters: Parameters) -> Alignment:
    links = find_links(pair)
    tried: dict[tuple[int | None, ...], Alignment] = {}
    for nodes in alignments(pair, links, parameters):
        if nodes not in tried:
            paths = paths_of(pair, links, nodes)
            coverage = coverage_of(pair, nodes, paths)
            tried[nodes] = Alignment(score_of(coverage, parameters), nodes, paths)
            if not coverage.missing and not coverage.renamed:
                break
    return max(tried.values(), key=lambda alignment: alignment.score)


def alignments(pair: Pair, links: Links, parameters: Parameters) -> Iterator[tuple[int | None, ...]]:
    """Readings of the last layer, the likeliest first."""
    anchor = dict(pair.seeds[:1].tolist())
    numbers = range(len(pair.similarity))
    if not any(links):
        yield tuple(map(anchor.get, numbers))
        return
    cells = cells_of(pair, links)
    confidence = forward(parameters, cells)[-1].confidence
    renamed = conflicts(pair)[cells.row, cells.column]
    for bonus, penalty in _READINGS:
        kept = _percolate(cells, np.log(confidence) - penalty * renamed, bonus)
        chosen = anchor | dict(zip(cells.row[kept].tolist(), cells.column[kept].tolist(), strict=True))
        yield supported(pair, links, [chosen.get(number) for number in numbers])


def _percolate(cells: Cells, priority: np.ndarray, bonus: float) -> list[int]:
    """Greedy matching in which each kept cell raises those that it witnesses.

    Two like branches tie in every layer, and plain greedy matching may take half of each.
    """
    unwitnessed = bonus * cells.port_weight[:, 0]
    kept = []
    while priority[cell := int(priority.argmax())] > -np.inf:
        kept.append(cell)
        priority[(cells.row == cells.row[cell]) | (cells.column == cells.column[cell])] = -np.inf
        ports = cells.wire_port[cells.wire_cell == cell]
        np.add.at(priority, cells.port_cell[ports], unwitnessed[ports])
        unwitnessed[ports] = 0
    return kept


def verdict_logit(parameters: Parameters, shortfalls: np.ndarray, ops: Operations = PLAIN) -> np.ndarray:
    """Rows of `shortfalls` hold the missing and the renamed share. More of either never raises the logit."""
    absolute = {name: ops.np.abs(parameters[name]) if "weight" in name else parameters[name] for name in VERDICT_SHAPES}
    return -dense(absolute, "verdict", ops.relu(dense(absolute, "verdict_hidden", _SCALE * (shortfalls - _CENTRE))))[
        :, 0
    ]


def score_of(coverage: Coverage, parameters: Parameters) -> float:
    logit = verdict_logit(parameters, np.array([[coverage.missing, coverage.renamed]]))[0]
    belief = (1 + float(np.tanh(logit / 2))) / 2
    return (1 - _COMPLETENESS_SHARE) * belief + _COMPLETENESS_SHARE * coverage.completeness
