"""Arranges a sample's rows for the search."""

import numpy as np

from rulegen.data.cases import BENIGN
from rulegen.mining.selection.binning import Binning
from rulegen.mining.selection.bitsets import CODE, FLAG, ITEM, NUMBER, TALLY, Rows, pack_bits
from rulegen.mining.selection.sample import Sample

_KINDS = {"number": NUMBER, "code": CODE, "flag": FLAG, "count": TALLY, "item": ITEM}


def lay_out(sample: Sample, binning: Binning, tolls: np.ndarray, max_tests: int, random: np.random.Generator) -> Rows:
    """Attacks, then benign rows; cases in random order, each with its rows together."""
    is_attack = sample.classes > BENIGN
    attacks = int(is_attack.sum())
    attack_words = -(-attacks // 64)
    size = 64 * (attack_words + -(-(len(is_attack) - attacks) // 64))
    shuffled_cases = random.permutation(sample.cases.max() + 1)[sample.cases]
    order = np.lexsort((shuffled_cases, ~is_attack))
    positions = np.arange(len(is_attack))
    positions[attacks:] += attack_words * 64 - attacks

    def placed(values: np.ndarray, padding: float) -> np.ndarray:
        result = np.full((size, *values.shape[1:]), padding, dtype=values.dtype)
        result[positions] = values[order]
        return result

    bins, cases = placed(sample.bins, 0), placed(shuffled_cases, -1)
    heads = np.append(True, cases[1:] != cases[:-1])
    starts = np.flatnonzero(heads)
    ends = np.append(starts[1:], size)
    several = (ends - starts > 1) & (cases[starts] >= 0)
    columns = np.ascontiguousarray(bins.T)
    planes = [pack_bits(columns & (1 << bit)) for bit in range(8)]
    planes.append(pack_bits(columns != binning.counts[:, None].astype(np.uint8)))
    return Rows(
        bins=bins,
        planes=np.stack(planes, axis=1),
        kinds=np.array([_KINDS[feature.kind] for feature in binning.features]),
        counts=binning.counts,
        sizes=np.array([feature.size for feature in binning.features]),
        max_tests=max_tests,
        slots=binning.slots,
        weights=placed(sample.weights.astype(np.float32), 0),
        attack_words=attack_words,
        valid=pack_bits(cases >= 0),
        heads=pack_bits(heads & (cases >= 0)),
        spans=np.column_stack([starts[several], ends[several]]),
        tolls=tolls,
    )
