"""YAML from other people, loaded within limits. An error says what is wrong; the caller adds where."""

from pathlib import Path
from typing import Any

import yaml

from rulegen.core.errors import BadInput

MAX_BYTES = 16 << 20
MAX_DEPTH = 50
MAX_VALUES = 500_000
_USUAL_BYTES = 1 << 16
_LONGEST_NUMBER = 5000  # characters


class Loader(yaml.CSafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            if node.tag.endswith((":int", ":float")) and len(node.value) > _LONGEST_NUMBER:
                raise ValueError("too long to convert quickly")
            return super().construct_object(node, deep)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            kind, line = node.tag.rpartition(":")[2], node.start_mark.line + 1
            raise BadInput(f"the value at line {line} is no valid {kind}. Mend it, or put it in quotes.") from None


def file_start(path: Path) -> bytes:
    """The whole of a file that is within the limit, and of another just enough to refuse it."""
    with path.open("rb") as file:
        start = file.read(_USUAL_BYTES)  # a read reserves all that it asks for, which adds up over thousands of rules
        return start + file.read(MAX_BYTES + 1 - len(start)) if len(start) == _USUAL_BYTES else start


def load_documents(text: str | bytes, loader: type[Loader] = Loader) -> list[Any]:
    """The documents that are not empty. Errors quote no value, as it may be a secret."""
    try:
        _check_size(text)
        return [document for document in yaml.load_all(text, loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = "it has a tag that is not plain YAML" if "the tag" in str(error.problem) else error.problem
        raise BadInput(f"the YAML is broken{line}: {problem}.") from None
    except (yaml.YAMLError, UnicodeError):
        raise BadInput("it is not YAML in UTF-8 or UTF-16. Save it as UTF-8.") from None


def load_file(path: Path) -> Any:
    """The file's one document, or None."""
    first, *others = load_documents(file_start(path)) or [None]
    if others:
        raise BadInput("it holds several YAML documents. Remove the `---` between them.")
    return first


def _check_size(text: str | bytes) -> None:
    """Goes through the parser's events, as building the values recurses. An alias counts as all that it stands for."""
    too_large = f"it holds over {MAX_BYTES >> 20} MB or {MAX_VALUES:,} values, with any aliases written out. Split it."
    if len(text) > MAX_BYTES:
        raise BadInput(too_large)
    values = characters = 0
    anchored: dict[str, tuple[int, int, int]] = {}  # values, characters and levels
    opened: list[tuple[str | None, int, int]] = []  # anchor, and the values and characters before it
    deepest = [0]  # the level reached within each open collection
    for event in yaml.parse(text, Loader):
        if isinstance(event, yaml.ScalarEvent):
            values, characters = values + 1, characters + len(event.value)
            if event.anchor:
                anchored[event.anchor] = 1, len(event.value), 0
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            deepest.append(len(opened))
            values += 1
            if event.anchor:
                anchored[event.anchor] = 0, 0, MAX_DEPTH  # an alias inside its own anchor has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, values_before, characters_before), level = opened.pop(), deepest.pop()
            deepest[-1] = max(deepest[-1], level)
            if anchor:
                anchored[anchor] = values - values_before, characters - characters_before, level - len(opened)
        elif isinstance(event, yaml.AliasEvent):
            more_values, more_characters, levels = anchored.get(event.anchor or "", (0, 0, 0))
            values, characters = values + more_values, characters + more_characters
            deepest[-1] = max(deepest[-1], len(opened) + levels)
        if deepest[-1] > MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise BadInput(f"line {line} is nested over {MAX_DEPTH} levels deep. Flatten it.")
        if values > MAX_VALUES or characters > MAX_BYTES:
            raise BadInput(too_large)
