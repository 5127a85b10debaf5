"""Anchors of attack rows (Ribeiro, Singh and Guestrin, 2018), as the paper uses them for Eq. 12.

Departures: tests come from the forest's own splits on the row's paths, not from quartiles; each KL-LUCB race has a
cap on samples, which can cost coverage but not the guarantee, as that is checked on fresh samples; samples are made
from benign rows and the row's class. An anchor's precision is agreement with the forest, so the anchors and the
search's runners-up are ranked on real rows.
"""

import numpy as np

from rulegen.mining.anchor_search import AnchorSearch, AnchorSettings
from rulegen.mining.candidates import Candidate
from rulegen.mining.conjunctions import Rule
from rulegen.mining.evidence import as_bits
from rulegen.mining.method_input import MethodInput

_QUICK = AnchorSettings(beam=2, sides=6, race_samples=256)
_BENIGN_ROWS, _CLASS_ROWS = 2048, 256
_ANCHORS = 27  # over all classes
_ANCHORS_PER_CLASS = (2, 10)


def propose(given: MethodInput) -> list[Candidate]:
    evidence, candidates = given.evidence, []
    for attack in evidence.attacks:
        rows, random = evidence.values[attack][:_CLASS_ROWS], given.random(attack)
        search = AnchorSearch(given.forest, np.vstack([evidence.values[0][:_BENIGN_ROWS], rows]), _QUICK)
        scores = given.forest.score(rows)
        waiting = as_bits(scores > 0.5)
        rules: list[Rule] = []
        for _ in range(evidence.per_class(_ANCHORS, *_ANCHORS_PER_CLASS)):
            if not waiting:
                break
            first = waiting & -waiting
            anchor = search.explain(rows[first.bit_length() - 1], int(random.integers(2**32)))
            rules += [anchor.tests, *anchor.beams]
            waiting &= ~(first | evidence.hits(anchor.tests, attack))
        candidates += evidence.shortlist(rules, attack, "anchors")
    return candidates
