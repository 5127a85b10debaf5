"""What to tell the hunter about the reach of a search."""

import numpy as np

from rulegen.core.wording import listed
from rulegen.hunt.facts import Facts
from rulegen.hunt.results import Match

_LISTED = 5


def indicator_notes(holders: dict[str, np.ndarray], matches: list[Match]) -> list[str]:
    touched = {text for match in matches for text in match.indicators}
    absent = [text for text, nodes in holders.items() if not len(nodes)]
    apart = [text for text, nodes in holders.items() if len(nodes) and text not in touched]
    notes = [f"Not in the log: {_some(absent)}."] if absent else []
    if apart:
        notes.append(f"In the log, but in no match: {_some(apart)}. `--cut` shows what happened there.")
    return notes


def shortcut_notes(too_common: list[str], narrowed: int) -> list[str]:
    notes = []
    if too_common:
        notes.append(
            f"Too common to start from: {_some(too_common)}. An attack with none of the query's rarer names is "
            "missed. Every process is tried that touches an --indicator, or takes a step with `need: required`."
        )
    if narrowed:
        notes.append(
            f"Of the candidates that did not match, {narrowed:,} had too many neighbours to align, and kept the "
            "likeliest. `--no-reduce` keeps them all."
        )
    return notes


def unfit_notes(facts: Facts) -> list[str]:
    """A pattern that fits nothing gives the same silence as a clean log."""
    query, everything = facts.query, np.arange(len(facts.graph.nodes))
    firm = [way for step, way in query.ways if query.steps[step].need != "optional"]
    tested = [
        role
        for role in sorted({end for way in firm for end in (way.source, way.target)})
        if any((query.nodes[role].name, query.nodes[role].program, query.nodes[role].command, query.nodes[role].user))
    ]
    unfit = [f"`{query.nodes[role].key}`" for role in tested if not facts.nodes_fit(role, everything).any()]
    return [f"Nothing in the log fits {_some(unfit)}. A pattern must fit the whole text: use * for the rest."] * bool(
        unfit
    )


def _some(names: list[str]) -> str:
    return listed(names if len(names) <= _LISTED else [*names[:_LISTED], f"{len(names) - _LISTED:,} more"], "and")
