"""How likely each event of an attack capture is to be the attack, going by the capture alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.core.features import Feature
from rulegen.core.table import Numbers, Table, Texts
from rulegen.core.windows import combinations, first_rows, key_codes
from rulegen.learning.captures.programs import Programs
from rulegen.learning.captures.reading import Captures

SLICES = 10
RECURRING, RESIDENT, BUSY = 6, 8, 3  # slices of a capture in which something is seen
SHORTEST_CAPTURE = 60  # seconds; in less, the attack itself fills the capture
SWEEP_TARGETS, SWEEP_SECONDS = 10, 10
# What an event is worth as evidence.
INTRUDER, ORDINARY, STEADY, FOREIGN = 1.0, 0.5, 0.3, 0.15
_TARGETS = ("TargetProcessId", "TargetImage")
_NUMBER = re.compile(r"[+\d][\da-fA-F]*|\b[a-fA-F]+\d[\da-fA-F]*")
_COMPARED = 600  # characters


@dataclass(frozen=True, eq=False)
class Background:
    routine: np.ndarray  # by row: a program's everyday work, which no rule should hit
    worth: np.ndarray  # by row
    residents: set[str]  # programs that are at work all through a capture

    @classmethod
    def of(
        cls, captures: Captures, programs: Programs, features: Sequence[Feature], texts: Sequence[str]
    ) -> "Background":
        """`features` and `texts` are the fields that say what kind of event it is."""
        table, files, attack = captures.table, captures.file_of_row, captures.is_attack
        slices, program, intruder = _slices(captures), programs.acting.codes, programs.from_intruder
        parts = {name: _rough(table, name) for name in (*(each.field for each in features), *texts)}
        for feature in features:
            if isinstance(column := table.get(feature.field), Numbers) and feature.is_ordered:
                parts[feature.field] = np.nan_to_num(np.arcsinh(column.values), nan=-1).astype(np.int64)
        act = combinations([files, program, *(codes for name, codes in parts.items() if name not in _TARGETS)])[0]
        kind = combinations([act, *(codes for name, codes in parts.items() if name in _TARGETS)])[0]
        recurs = attack & (_spread(kind, slices) >= RECURRING) & ~intruder

        by_program = attack & (program >= 0) & ~intruder
        presence = _spread(combinations([files, program])[0], slices)
        resident, foreign = by_program & (presence >= RESIDENT), by_program & ~programs.in_baseline
        routine = (recurs & by_program) | (resident & foreign) | (attack & _sweeps(captures, programs, act))
        worth = np.select([intruder, foreign & (presence >= BUSY), recurs], [INTRUDER, FOREIGN, STEADY], ORDINARY)
        worth[programs.loads_foreign_module] = FOREIGN
        names = {programs.acting.values[code] for code in np.unique(program[resident & recurs]).tolist()}
        return cls(routine, worth, names)


def _rough(table: Table, name: str) -> np.ndarray:
    """Texts that differ only in their numbers are alike, unless they are just a number."""
    column = table.get(name)
    if not isinstance(column, Texts):
        return np.zeros(table.rows, np.int64) if column is None else key_codes(column)[0]
    texts = [text if text[:1].isdigit() else _NUMBER.sub("", text[:_COMPARED]) for text in column.values]
    return key_codes(Texts(column.codes, texts))[0]


def _slices(captures: Captures) -> np.ndarray:
    """Which tenth of its capture each event lies in, or 0 where that says nothing."""
    slices = np.zeros(captures.table.rows, np.int64)
    for file in range(captures.attacks):
        rows = np.flatnonzero(captures.file_of_row == file)
        times = captures.times[rows]
        if np.isnan(times).all():
            slices[rows] = np.arange(len(rows)) * SLICES // len(rows)
            continue
        start, end = np.nanpercentile(times, [0.1, 99.9], method="nearest")  # a stray time must not stretch it
        if end - start >= SHORTEST_CAPTURE:
            slices[rows] = np.nan_to_num((times - start) / (end - start) * SLICES).clip(0, SLICES - 1)
    return slices


def _spread(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, how many distinct values its group has."""
    return np.bincount(groups[first_rows(*combinations([groups, values]))])[groups]


def _sweeps(captures: Captures, programs: Programs, act: np.ndarray) -> np.ndarray:
    """What a process does to many processes at once, as in listing them."""
    column = next(filter(None, map(captures.table.get, _TARGETS)), None)
    if column is None:
        return np.zeros(len(act), dtype=bool)
    target, swept = key_codes(column)[0], np.zeros(len(act), dtype=bool)
    for shift in (0, 0.5):  # so that no edge of a window cuts a sweep in two
        moment = np.nan_to_num(captures.times / SWEEP_SECONDS + shift).astype(np.int64)
        swept |= _spread(combinations([act, programs.processes.codes, moment])[0], target) >= SWEEP_TARGETS
    return swept
