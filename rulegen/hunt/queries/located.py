"""YAML values that know their line, so that every complaint can point to one."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from dataclasses import dataclass

import yaml

from rulegen.core.errors import BadInput
from rulegen.core.wording import listed, shortened

MAX_DEPTH = 12
MAX_VALUES = 50_000  # counting an alias each time that it is used
_CURLY_QUOTES = ("\u2018", "\u2019", "\u201c", "\u201d")


@dataclass(frozen=True)
class Located:
    """Every scalar is text until it is asked for as something else, so `no` and `010` are never misread."""

    value: str | list[Located] | dict[str, Located]
    line: int
    key: str = "the query"

    def fault(self, complaint: str) -> BadInput:
        return BadInput(f"line {self.line}: {complaint}")

    def entries(self) -> dict[str, Located]:
        if not isinstance(self.value, dict) or not self.value:
            raise self.fault(f"{self.key} needs lines of `key: value`, indented under it.")
        return self.value

    def fields(self, known: Collection[str], needed: Collection[str] = ()) -> dict[str, Located]:
        entries = self.entries()
        for key, entry in entries.items():
            entry.choice(key, known, f"key of {self.key}")
        for key in needed:
            if key not in entries:
                raise self.fault(f"{self.key} lacks the key `{key}`.")
        return entries

    def items(self) -> list[Located]:
        """A single value counts as a list of one."""
        if self.value == []:
            raise self.fault(f"{self.key} is an empty list. Fill it, or take it out.")
        return self.value if isinstance(self.value, list) else [self]

    def text(self, *, may_be_empty: bool = False) -> str:
        if not isinstance(self.value, str) or not (self.value or may_be_empty):
            raise self.fault(f"{self.key} needs one value. Put quotes around text with a colon or a bracket.")
        return self.value

    def number(self, least: int, most: int) -> int:
        text = self.text()
        if not (text.isascii() and text.isdigit() and len(text) < 10 and least <= int(text) <= most):
            raise self.fault(f"{self.key} needs a whole number from {least} to {most:,}.")
        return int(text)

    def choice(self, word: str, known: Collection[str], what: str) -> str:
        if word in known:
            return word
        close = difflib.get_close_matches(word.lower(), known, 1)
        advice = f"Did you mean `{close[0]}`?" if close else f"Write {listed(list(known), 'or')}."
        raise self.fault(f"`{shortened(word, 60)}` is no {what}. {advice}")


def read_located(content: bytes | str) -> Located:
    try:
        depth = 0
        for event in yaml.parse(content, yaml.CSafeLoader):  # composing recurses, so the depth is checked first
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise BadInput(f"it nests more than {MAX_DEPTH} levels deep, which no query does.")
        root = yaml.compose(content, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise BadInput(
            f"line {mark.line + 1 if mark else 1}: the YAML is broken ({error.problem}). Indent with spaces, and put "
            "single quotes around text that starts with * or holds a backslash or a colon."
        ) from error
    except yaml.YAMLError as error:
        raise BadInput("it is not YAML in UTF-8 or UTF-16. Save it as UTF-8.") from error
    if root is None:
        raise BadInput("it is empty.")
    room = iter(range(MAX_VALUES))

    def locate(node: yaml.Node, line: int, key: str, depth: int) -> Located:
        if depth > MAX_DEPTH or next(room, None) is None:
            raise BadInput(f"it holds more than {MAX_VALUES:,} values or {MAX_DEPTH} levels, with aliases expanded.")
        if isinstance(node, yaml.SequenceNode):
            return Located([locate(one, one.start_mark.line + 1, key, depth + 1) for one in node.value], line, key)
        if isinstance(node, yaml.ScalarNode):
            if node.style == '"' and not node.value.isprintable():
                raise BadInput(
                    f"line {line}: in double quotes, a backslash changes the next letter. Use single quotes."
                )
            if not node.style and node.value.startswith(_CURLY_QUOTES) and node.value.endswith(_CURLY_QUOTES):
                raise BadInput(
                    f"line {line}: curly quotes would count as part of the text. Use straight single quotes."
                )
            return Located(node.value, line, key)
        entries: dict[str, Located] = {}
        for name, value in node.value:
            at = name.start_mark.line + 1
            if not isinstance(name.value, str):
                raise BadInput(f"line {at}: a key must be plain text.")
            if name.value in entries:
                raise BadInput(f"line {at}: the key `{name.value}` is repeated, so one of the two would be lost.")
            entries[name.value] = locate(value, at, f"`{shortened(name.value, 60)}`", depth + 1)
        return Located(entries, line, key)

    return locate(root, root.start_mark.line + 1, "the query", 0)
