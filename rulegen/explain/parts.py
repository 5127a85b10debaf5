"""A feature taken apart: who it is about, what it measures, and how fast."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rulegen.core.schemas import FieldInfo, name_key
from rulegen.explain.knowledge import knowledge

_AFTERIMAGE = re.compile(r"(mi_dir|hh|hphp)_|dst_[0-9_]+new_")


@dataclass(frozen=True)
class Parts:
    words: str
    who: str | None
    what: str | None
    pace: str | None


def parts_of(info: FieldInfo) -> Parts:
    """Nothing is guessed of a field that no schema describes."""
    key = name_key(info.name)
    from_packets = _AFTERIMAGE.match(key)
    if info.words == info.name and not (from_packets or info.meaning):
        return Parts(info.words, None, None, None)
    text = key if from_packets else info.words.lower()
    who, what, pace = (
        next((words for pattern, words in knowledge("parts")[part] if re.search(pattern, text)), None)
        for part in ("who", "what", "pace")
    )
    return Parts(f"{what} for {who} {pace}" if from_packets and what else info.words, who, what, pace)
