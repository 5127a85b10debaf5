"""Named, possibly overlapping groups of features. A feature in no group stands alone."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.core.features import Feature
from rulegen.core.schemas.model import Schema, name_key

Groups = dict[str, list[str]]


def schema_groups(features: Sequence[Feature], schema: Schema | None) -> Groups:
    """Groups by direction, size, timing, flags, protocol and so on, from what the schema says of each field."""
    themes = json.loads((Path(__file__).parent / "group_themes.json").read_text(encoding="utf-8"))
    groups: Groups = {theme: [] for theme in themes}
    for feature in features:
        info = schema.field(feature.name) if schema else None
        if info is None:
            continue
        for theme, signs in themes.items():
            if any(re.search(pattern, getattr(info, trait)) for trait, pattern in signs.items()):
                groups[theme].append(feature.name)
    return {theme: names for theme, names in groups.items() if names}


def correlation_groups(reference: np.ndarray, features: Sequence[Feature], least: float = 0.7) -> Groups:
    """Disjoint groups of ordered features whose ranks move together in benign rows. Not for use inside Splunk."""
    from rulegen.explain.clustering import correlated_columns

    usable = [index for index, feature in enumerate(features) if feature.is_ordered or feature.is_yes_no]
    clusters = [[features[usable[i]].name for i in found] for found in correlated_columns(reference[:, usable], least)]
    return {f"{names[0]} and related": names for names in clusters}


def read_groups(path: Path, features: Sequence[Feature]) -> Groups:
    """A user's JSON file of `{"group": ["field", ...]}`. Fields may be spelled as in the source or as in rules."""
    try:
        groups = json.loads(path.read_bytes())
    except (OSError, RecursionError, ValueError) as error:
        raise BadInput(f"{path} cannot be read as JSON: {error}.") from error
    if not isinstance(groups, dict) or not all(isinstance(names, list) for names in groups.values()):
        raise BadInput(f'{path} must give a list of fields for each group, as in {{"volume": ["bytes", "packets"]}}.')
    known = {name_key(feature.name): feature.name for feature in features}
    known.update({feature.name: feature.name for feature in features})
    named = {
        group: [known.get(str(name)) or known.get(name_key(str(name)), str(name)) for name in names]
        for group, names in groups.items()
    }
    try:
        membership(named, [feature.name for feature in features])
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from error
    return named


def membership(groups: Mapping[str, Sequence[str]], names: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The groups' names, and (groups, features) of 0 and 1. Of groups with the same features, the last is kept."""
    position = {name: index for index, name in enumerate(names)}
    distinct: dict[frozenset[str], str] = {}
    for group, members in groups.items():
        for name in members:
            if name not in position:
                raise BadInput(
                    f"The group {group!r} names {name!r}, which the detector does not read. Correct or remove it."
                )
        if members:
            distinct[frozenset(members)] = group
    grouped = frozenset().union(*distinct)
    for name in names:
        if name not in grouped:
            distinct[frozenset([name])] = f"{name} alone" if name in groups else name
    matrix = np.zeros((len(distinct), len(names)))
    for row, together in enumerate(distinct):
        matrix[row, [position[name] for name in together]] = 1
    return list(distinct.values()), matrix
