"""Wildcard tests on text. Letter case is ignored, and the two kinds of slash are one."""

import fnmatch
import re
from dataclasses import dataclass
from functools import cached_property


def folded(text: str) -> str:
    return text.lower().replace("\\", "/")


@dataclass(frozen=True)
class TextTest:
    """Holds where some pattern of `wanted` fits, or there is none, and no pattern of `unwanted` does."""

    wanted: tuple[str, ...] = ()
    unwanted: tuple[str, ...] = ()
    on_paths: bool = False  # a pattern without a slash is then held against the last part alone

    def holds(self, text: str) -> bool:
        text = folded(text)
        last = text.rpartition("/")[2]
        wanted, wanted_last, unwanted, unwanted_last = self._expressions
        if self.wanted and not (wanted.match(text) or wanted_last.match(last) or text in self._bare_names):
            return False
        return not (unwanted.match(text) or unwanted_last.match(last))

    @cached_property
    def _bare_names(self) -> set[str]:
        """A log that gives no folder cannot contradict a pattern's."""
        return {folded(one).rpartition("/")[2] for one in self.wanted if self.on_paths} - {""}

    @cached_property
    def _expressions(self) -> list[re.Pattern[str]]:
        return [
            _expression([one for one in map(folded, patterns) if (self.on_paths and "/" not in one) == for_last])
            for patterns in (self.wanted, self.unwanted)
            for for_last in (False, True)
        ]


def _expression(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(one.replace("[", "[[]")) for one in patterns) or "(?!)")
