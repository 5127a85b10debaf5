"""Which of two equally accurate rules is likelier to work on another network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.core.conditions import Value
from rulegen.core.features import Feature, level_key
from rulegen.core.schemas import FieldInfo, Schema
from rulegen.mining.candidates import Levels, Test
from rulegen.mining.selection.binning import Binning

# In errors. A test on a field that is no context pays a little more than the widest margin earns.
PLAIN_TOLL = 0.35
LOCAL_TOLL = 5.0  # in prices of a condition: one host's TCP window can stand in for several tests of behaviour
DYNAMIC_PORT_TOLL = 12.0
FIRST_REGISTERED_PORT, FIRST_DYNAMIC_PORT = 1024, 49152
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

    def is_everyday_traffic(self, tests: Sequence[Test], features: tuple[Feature, ...]) -> bool:
        """Whether the tests say only where traffic goes, and not to an unusual port."""
        context = self.context_features(features)
        ports = [
            level_key(features[test.feature].levels[level])
            for test in tests
            if isinstance(test, Levels) and self.info(features[test.feature]).meaning == "server_port"
            for level in test.levels
        ]
        unusual = all(isinstance(port, float) and port >= FIRST_REGISTERED_PORT for port in ports)
        return all(test.feature in context for test in tests) and not (ports and unusual)

    def tolls(self, binning: Binning, price: float = 1.0) -> np.ndarray:
        """By histogram slot: a level's toll in its own, and the feature's in that of its missing values."""
        tolls = np.zeros(binning.slots[-1], dtype=np.float32)
        for feature, start, count in zip(binning.features, binning.slots, binning.counts, strict=False):
            info = self.info(feature)
            tolls[start + count] = 0 if info.context else PLAIN_TOLL if info.travels else LOCAL_TOLL * price
            for index, level in enumerate(feature.levels):
                tolls[start + index] = DYNAMIC_PORT_TOLL * self._is_dynamic_port(feature, level)
        return tolls
