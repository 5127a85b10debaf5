"""Which leads become rules, and which make the shortlist."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulegen.learning.captures.leads import Lead, with_context
from rulegen.mining.candidates import Levels, Test
from rulegen.mining.selection.token_lists import token_list

SHORTLIST, PER_TYPE = 15, 5
AS_GOOD = 0.6  # of the best rule's score per capture; a capture is not worth a rule that is much weaker
FEW_UNEXPLAINED = 3  # distinct events


def best_cover(leads: Sequence[Lead], support: int) -> list[Lead]:
    """In their order, the leads that enough captures show and that add a capture."""
    chosen: list[Lead] = []
    covered: set[int] = set()
    for lead in leads:
        is_good = not chosen or lead.score / len(lead.captures) >= AS_GOOD * chosen[0].score / len(chosen[0].captures)
        if len(lead.captures) >= support and is_good and lead.captures - covered:
            chosen.append(lead)
            covered |= lead.captures
    return chosen


def with_eliminations(leads: Sequence[Lead], support: int) -> list[Lead]:
    """Adds to a well-supported lead's list the value that a further capture shows in the same field.

    That is safe only where hardly anything else in that capture is left to be the attack.
    """
    unexplained: dict[int, set[int]] = {}
    for lead in leads:
        for row in lead.sample.rows[lead.suspects].tolist():
            unexplained.setdefault(int(lead.sample.scene.captures.file_of_row[row]), set()).add(row)
    supported = [lead for lead in leads if len(lead.captures) >= support]
    covered = {capture for lead in best_cover(supported, support) for capture in lead.captures}
    clear = {capture for capture, rows in unexplained.items() if len(rows) <= FEW_UNEXPLAINED} - covered
    additions = [lead for lead in leads if len(lead.captures) < support and lead.captures <= clear]
    widened = []
    for lead in supported:
        for other in additions:
            if not other.captures <= lead.captures and (test := _listed(lead, other)):
                lead = replace(lead, tests=(test,))
        widened.append(lead)
    return sorted(widened, key=lambda lead: lead.rank)


def shortlist(leads: Sequence[Lead], first: Sequence[Lead], support: int) -> list[Lead]:
    """`first`, then the best that say something new. Those that too few captures show come last."""
    chosen = list(first)
    per_type = Counter(lead.sample for lead in chosen)
    is_one_type = len({lead.sample for lead in leads}) == 1
    for lead in sorted(leads, key=lambda lead: len(lead.captures) < support):
        is_full = len(chosen) >= SHORTLIST or (per_type[lead.sample] >= PER_TYPE and not is_one_type)
        if not is_full and not any(_repeats(lead, other) for other in chosen):
            chosen.append(with_context(lead))
            per_type[lead.sample] += 1
    return chosen


def _listed(lead: Lead, other: Lead) -> Test | None:
    if lead.sample is not other.sample or len(lead.tests) != 1 or len(other.tests) != 1:
        return None
    (own,), (added,), sample = lead.tests, other.tests, lead.sample
    if sample.kinds[own.feature] != sample.kinds[added.feature] or not isinstance(added, Levels):
        return None
    if isinstance(own, Levels) and own.feature == added.feature and not own.negated and not added.negated:
        return replace(own, levels=tuple(sorted({*own.levels, *added.levels})))
    return token_list(own, added, sample.features)


def _repeats(lead: Lead, earlier: Lead) -> bool:
    """It shares a test, or marks mostly the same events by the same field, or just the same events."""
    if lead.sample is not earlier.sample:
        return False
    if lead.sample.has_programs and set(lead.tests) & set(earlier.tests):
        return True
    shared = len(np.intersect1d(lead.suspects, earlier.suspects, assume_unique=True))
    if lead.fields & earlier.fields:
        return 2 * shared > len(lead.suspects)
    return shared == len(lead.suspects) == len(earlier.suspects)
