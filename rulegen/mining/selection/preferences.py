"""Which of two equally accurate rules is likelier to work on another network."""

from dataclasses import dataclass

import numpy as np

from rulegen.core.conditions import Value
from rulegen.core.features import Feature
from rulegen.core.schemas import FieldInfo, Schema
from rulegen.mining.selection.binning import Binning

# In errors. A test on a field that is no context pays a little more than the widest margin earns.
PLAIN_TOLL = 0.35
LOCAL_TOLL = 5.0  # in prices of a condition: one host's TCP window can stand in for several tests of behaviour
DYNAMIC_PORT_TOLL = 12.0
FIRST_DYNAMIC_PORT = 49152
_CONTEXT_ORDER = ("transport", "service", "server_port", "event_code")


@dataclass(frozen=True, eq=False)
class Preferences:
    schema: Schema | None = None
    background: np.ndarray | None = None  # a feature matrix of unlabelled local traffic
    broad: bool = False  # hitting much of an incident is better evidence than hitting one odd row of it

    def info(self, feature: Feature) -> FieldInfo:
        return (self.schema and self.schema.field(feature.field)) or FieldInfo((feature.name,))

    def _is_dynamic_port(self, feature: Feature, level: Value) -> bool:
        """No service lives there, so the number describes one run of one tool, and behaviour should carry the rule."""
        numbered = self.info(feature).meaning == "server_port" and not isinstance(level, str)
        return numbered and float(level) >= FIRST_DYNAMIC_PORT

    def context_features(self, features: tuple[Feature, ...]) -> list[int]:
        """The broadest first."""
        meanings = [self.info(feature).meaning if feature.kind == "code" else "" for feature in features]
        return [meanings.index(meaning) for meaning in _CONTEXT_ORDER if meaning in meanings]

    def tolls(self, binning: Binning, price: float = 1.0) -> np.ndarray:
        """By histogram slot: a level's toll in its own, and the feature's in that of its missing values."""
        tolls = np.zeros(binning.slots[-1], dtype=np.float32)
        for feature, start, count in zip(binning.features, binning.slots, binning.counts, strict=False):
            info = self.info(feature)
            tolls[start + count] = 0 if info.context else PLAIN_TOLL if info.travels else LOCAL_TOLL * price
            for index, level in enumerate(feature.levels):
                tolls[start + index] = DYNAMIC_PORT_TOLL * self._is_dynamic_port(feature, level)
        return tolls
