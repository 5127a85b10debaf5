"""SGMNet's forward pass. Hunting runs it on NumPy; training hands it operations that can be differentiated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rulegen.hunt.matching.cells import FEATURES, Cells

LAYERS = 4
WIDTH = 16
_LOGIT_LIMIT = 20.0

Parameters = dict[str, np.ndarray]


def take(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    return values.take(index, axis=0)


def run_starts(group: np.ndarray) -> np.ndarray:
    return np.searchsorted(group, np.arange(group[-1] + 1))


def run_max(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`group` ascends from 0 and skips no number."""
    return np.maximum.reduceat(values, run_starts(group))


def run_sum(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, run_starts(group))


def group_sum(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each value, the sum of its group."""
    return np.bincount(group, values).astype(values.dtype)[group]


def relu(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0)


@dataclass(frozen=True)
class Operations:
    np: Any = np
    take: Callable = take
    run_max: Callable = run_max
    run_sum: Callable = run_sum
    group_sum: Callable = group_sum
    relu: Callable = relu
    constant: Callable = np.asarray  # the values alone, through which no gradient passes


PLAIN = Operations()


@dataclass(frozen=True, eq=False)
class Layer:
    confidence: np.ndarray  # for each cell, after the symmetric softmax
    unmatched: np.ndarray  # for each cell, the confidence that its query node matches nothing


def shapes() -> dict[str, tuple[int, ...]]:
    found: dict[str, tuple[int, ...]] = {}
    for layer in range(LAYERS):
        state = FEATURES + (WIDTH + 2 if layer else 0)
        found |= dense_shapes(f"message{layer}", state, WIDTH)
        found |= dense_shapes(f"hidden{layer}", state + 2 * WIDTH, 2 * WIDTH)
        found |= dense_shapes(f"state{layer}", 2 * WIDTH, WIDTH)
        found |= dense_shapes(f"logit{layer}", WIDTH, 1)
    return found


def dense_shapes(name: str, inputs: int, outputs: int) -> dict[str, tuple[int, ...]]:
    return {f"{name}_weight": (inputs, outputs), f"{name}_bias": (outputs,)}


def dense(parameters: Parameters, name: str, values: np.ndarray) -> np.ndarray:
    return values @ parameters[f"{name}_weight"] + parameters[f"{name}_bias"]


def forward(parameters: Parameters, cells: Cells, ops: Operations = PLAIN) -> list[Layer]:
    layers = []
    state = cells.features
    for layer in range(LAYERS):
        # Convolution: each step takes its best witness, and a cell adds up its steps.
        message = ops.relu(dense(parameters, f"message{layer}", state))
        best = ops.run_max(ops.take(message, cells.wire_cell) * cells.wire_gain, cells.wire_port)
        witnesses = ops.run_sum(best * cells.port_weight, cells.port_cell)
        context = ops.np.concatenate([state, witnesses / cells.degree, witnesses / np.sqrt(cells.degree)], axis=1)
        refined = ops.relu(dense(parameters, f"state{layer}", ops.relu(dense(parameters, f"hidden{layer}", context))))

        # Refinement: a softmax each way, in which "no partner" takes part with a logit of 0.
        logit = _LOGIT_LIMIT * ops.np.tanh(ops.np.ravel(dense(parameters, f"logit{layer}", refined)) / _LOGIT_LIMIT)
        odds = ops.np.exp(logit)
        unmatched = 1 / (1 + ops.group_sum(odds, cells.row))
        confidence = odds * (unmatched + 1 / (1 + ops.group_sum(odds, cells.column))) / 2
        layers.append(Layer(confidence, unmatched))

        # Fusion: the cells that the greedy matching keeps are the next layer's new seeds.
        if layer + 1 < LAYERS:
            kept = greedy_matching(cells, ops.constant(confidence))[:, None]
            state = ops.np.concatenate([cells.features, refined, confidence[:, None] * kept, kept], axis=1)
    return layers


def greedy_matching(cells: Cells, confidence: np.ndarray) -> np.ndarray:
    """1 for the most confident cell, then for the next that shares no node with one before, and so on."""
    order = np.argsort(-confidence, kind="stable")
    kept = np.zeros(len(order), np.float32)
    rows, columns = set(), set()
    for cell, row, column in zip(order.tolist(), cells.row[order].tolist(), cells.column[order].tolist(), strict=True):
        if row not in rows and column not in columns:
            rows.add(row)
            columns.add(column)
            kept[cell] = 1
    return kept
