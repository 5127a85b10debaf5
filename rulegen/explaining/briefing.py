"""What a model needs to know to explain alerts on its own."""

from collections.abc import Sequence

import numpy as np

from rulegen.core.briefing import Briefing, optional_features
from rulegen.core.features import Feature
from rulegen.core.schemas import Schema
from rulegen.explain.groups import schema_groups
from rulegen.rules.rule import RuleSet
from rulegen.rules.stored import stored_rule


def briefing_for(features: Sequence[Feature], values: np.ndarray, schema: Schema | None, rules: RuleSet) -> Briefing:
    """`values` is the feature matrix of the training rows."""
    return Briefing(
        schema=schema.name if schema else None,
        by_window=rules.window is not None,
        groups=schema_groups(features, schema),
        rules=tuple(stored_rule(rule, schema) for rule in rules.rules),
        optional=optional_features(features, values),
    )
