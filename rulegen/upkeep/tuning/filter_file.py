"""A filter as a standard Sigma file, with a name that no other file has."""

import os
import uuid
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path

from rulegen.core.conditions import Condition
from rulegen.core.wording import shortened
from rulegen.rules.plain_yaml import yaml_text
from rulegen.rules.rule import Rule
from rulegen.rules.words import in_symbols
from rulegen.rules.write_detection import ascii_words, detection_section, logic_key

_NAMESPACE = uuid.UUID("6d0f6c0e-5a0b-4c55-9a53-7c1de1b0f2a4")


@dataclass(frozen=True)
class FilterFile:
    rule: Rule
    condition: Condition  # what it leaves out
    made: date
    expires: date

    @property
    def id(self) -> str:
        return self._id(0)

    @property
    def logic(self) -> str:
        return in_symbols(self.condition)

    @property
    def title(self) -> str:
        return f"{shortened(self.rule.title, 80)}: except {shortened(self.logic, 150)}"

    def text(self, reason: str, evidence: str) -> str:
        """Sigma applies a filter to one logsource, so base rules of several get a document each."""
        selections = detection_section(self.condition)
        selected = selections.pop("condition")
        by_source: dict[tuple[tuple[str, str], ...], list[str]] = {}
        for part in self.rule.parts:
            by_source.setdefault(tuple(part.logsource.items()), []).append(part.id)
        documents = (
            {
                "title": self.title,
                "id": self._id(number),
                "description": evidence,
                "reason": reason,
                "date": self.made,
                "expires": self.expires,
                "logsource": dict(source),
                "filter": {
                    "rules": ids,
                    **selections,
                    "condition": f"not {selected}" if len(selections) == 1 else f"not ({selected})",
                },
            }
            for number, (source, ids) in enumerate(by_source.items())
        )
        return "---\n".join(map(yaml_text, documents))

    def free_path(self, folder: Path, taken: Collection[Path]) -> Path:
        return next(path for path in self._paths(folder) if path not in taken and not os.path.lexists(path))

    def _paths(self, folder: Path) -> Iterator[Path]:
        stem = f"{ascii_words(self.rule.title)[:60].rstrip('_') or 'rule'}_{self.id[:8]}"
        return (folder / (f"{stem}.yml" if number == 1 else f"{stem}_{number}.yml") for number in count(1))

    def _id(self, document: int) -> str:
        return str(uuid.uuid5(_NAMESPACE, repr([self.rule.id, logic_key(self.condition), str(self.made), document])))
