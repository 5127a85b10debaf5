"""Analysts' verdicts on alerts, as true, false or undecided."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.core.features import level_key
from rulegen.core.schemas import name_key
from rulegen.core.table import Lists, Table
from rulegen.data.field_names import name_tokens
from rulegen.data.labels import find_field, says_benign
from rulegen.data.levels import as_codes

TRUE, FALSE, UNDECIDED = 1, 0, -1
_UNPLACED = -2

# By `name_key`, the likeliest first.
VERDICT_FIELDS = (
    "verdict",
    "analyst_verdict",
    "disposition_label",
    "disposition",
    "kibana_alert_workflow_tags",
    "kibana_alert_workflow_reason",
    "workflow_tags",
    "determination",
    "resolution",
    "label",
    "classification",
)
_TAG_FIELDS = ("tags", "tag")
# Enterprise Security's own: undisposed, true, benign, two kinds of false, other, undetermined.
_DISPOSITIONS = dict(enumerate((UNDECIDED, TRUE, FALSE, FALSE, FALSE, UNDECIDED, UNDECIDED)))
_UNDECIDED = re.compile(
    r"|un(decided|determined|known|assigned|label+ed|reviewed|clear|sure|set)|no (label|verdict)|n a|nan|null|none"
    r"|empty|other|new|open|pending|in progress|inconclusive|duplicate|further investigation required|tbd"
    r"|not (reviewed|available|set)|needs review|automated closure"
)
_FALSE = re.compile(r"(fp|bp|btp|false ?(positive|alarm|alert)|benign ?positive|true ?positive benign)( .*)?|expected")
_TRUE = re.compile(r"(tp|true ?positive)( .*)?|attack|malicious|malware|threat|intrusion|anomaly|incident|confirmed")
_HEDGED = re.compile(r"\b(not|no|non|maybe|possibl[ey]|probabl[ey]|likely|unsure)\b")
_YES_NO = {"1": TRUE, "true": TRUE, "t": TRUE, "yes": TRUE, "y": TRUE}
_YES_NO |= {"0": FALSE, "false": FALSE, "f": FALSE, "no": FALSE, "n": FALSE}
_YES_IS_TRUE = {"label", "verdict", "attack", "malicious", "tp", "true", "threat", "class", "truth", "anomaly"}
_YES_IS_FALSE = {"fp", "false", "benign", "normal"}


@dataclass(frozen=True, eq=False)
class Verdicts:
    field: str
    values: np.ndarray  # TRUE, FALSE or UNDECIDED for each row
    notes: list[str]


def find_verdict_field(table: Table) -> str | None:
    """The first field with one of the usual names. The column is not read."""
    names = {name_key(name): name for name in table.columns}
    return next((names[key] for key in VERDICT_FIELDS if key in names), None)


def read_verdicts(table: Table, field: str | None = None, benign: Sequence[str] = ()) -> Verdicts:
    """A benign positive is false. Where `benign` names the false ones, words that say nothing else are true."""
    field = find_verdict_field(table) if field is None else find_field(table, field, "label")
    if field is None:
        raise BadInput(
            "No field is named like a verdict (verdict, disposition, label or Kibana's workflow tags). "
            "Name the one that says which alerts were false with --label FIELD."
        )
    column = table.columns[field]
    codes, values = as_codes(column.items if isinstance(column, Lists) else column)
    texts = [str(value) for value in values]
    are_tags = isinstance(column, Lists) or name_key(field).split("_")[-1] in _TAG_FIELDS
    placed = np.array([_place_tags(text, field, benign) if are_tags else _place(text, field, benign) for text in texts])
    notes = [
        f"--benign {value} matches no value of {field!r}."
        for value in benign
        if not any(_matches(part, value) for text in texts for part in (text, *_tags(text)))
    ]
    if unplaced := sorted(text for text, verdict in zip(texts, placed, strict=True) if verdict == _UNPLACED):
        shown = ", ".join(repr(text[:60]) for text in unplaced[:12]) + (", ..." if len(unplaced) > 12 else "")
        if not (are_tags or benign or _names_attacks(texts)):
            raise BadInput(
                f"{field!r} holds {shown}, and it is unclear whether those alerts were true or false. Name each value "
                "that means false with --benign VALUE, and the others count as true. Leave undecided ones empty."
            )
        placed[placed == _UNPLACED] = UNDECIDED if are_tags else TRUE
        notes.append(f"In {field!r}, these {'are no verdicts' if are_tags else 'count as true'}: {shown}.")
    missing = FALSE if any(value.strip() in ("", "-") for value in benign) else UNDECIDED
    verdicts = np.append(placed, missing).astype(np.int8)[codes]
    if isinstance(column, Lists):  # true outweighs false, and false an undecided tag
        rows = np.repeat(np.arange(table.rows), np.diff(column.offsets))
        of_items, verdicts = verdicts, np.full(table.rows, UNDECIDED, np.int8)
        np.maximum.at(verdicts, rows, of_items)
    return Verdicts(field, verdicts, notes)


def is_verdict(text: str) -> bool:
    """Whether the words say true or false, whatever field holds them."""
    return _by_words(text) in (TRUE, FALSE)


def _place(text: str, field: str, benign: Sequence[str]) -> int:
    if any(_matches(text, value) for value in benign):
        return FALSE
    if _words(text) not in _YES_NO or text.startswith("-"):
        return _by_words(text)
    name = set(name_tokens(field))
    if any(_words(value) in _YES_NO for value in benign) or not name & (_YES_IS_TRUE | _YES_IS_FALSE):
        return _UNPLACED
    return 1 - _YES_NO[_words(text)] if name & _YES_IS_FALSE else _YES_NO[_words(text)]


def _by_words(text: str) -> int:
    words = _words(text)
    if numbered := re.fullmatch(r"disposition (\d{1,9})", words):
        return _DISPOSITIONS.get(int(numbered[1]), _UNPLACED)
    if _UNDECIDED.fullmatch(words) or text.rstrip().endswith("?"):
        return UNDECIDED
    if _FALSE.fullmatch(words):
        return FALSE
    if _TRUE.fullmatch(words):
        return TRUE
    hedged = _HEDGED.search(words) and words.endswith(" benign")
    return FALSE if says_benign(words) and not hedged else _UNPLACED


def _place_tags(text: str, field: str, benign: Sequence[str]) -> int:
    """A CSV export holds an alert's tags in one cell."""
    return max(_place(tag, field, benign) for tag in _tags(text))


def _tags(text: str) -> list[str]:
    return [tag.strip(" []\"'") for tag in re.split(r"[,;\n]", text)]


def _names_attacks(texts: Sequence[str]) -> bool:
    """Labels such as benign, ddos and scan, as against analysts' words, among which a stray one may mean anything."""
    analysts = any(re.match(r"(tp|fp|bp|disposition)\b|\w+ ?positive", _words(text)) for text in texts)
    return not analysts and any(map(says_benign, texts))


def _words(text: str) -> str:
    return name_key(text).replace("_", " ")


def _matches(text: str, benign: str) -> bool:
    same = level_key(text.strip()) == level_key(benign.strip())
    return same or ("*" in benign and fnmatchcase(text.lower(), benign.lower()))
