"""Refuses a detection that a few lines would make enormous, before pySigma expands it."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from rulegen.core.errors import Unsupported

MAX_TESTS = 200_000
MAX_CHARACTERS = 32 << 20
MAX_CONDITION_WORDS = 2000
MAX_MODIFIERS = 8
MAX_STARS = 4  # in the pattern of a `1 of`, which pySigma matches by backtracking
_LONGEST_NAME = 120
_DASH = re.compile(r"\B[-/]\b")  # `windash` spells each in five ways
_GROWTH = {"base64": 2, "base64offset": 2, "wide": 2, "utf16le": 2, "utf16be": 2}


def check_size(detection: Mapping[Any, Any]) -> None:
    """A selection counts each time that the condition uses it."""
    sizes = {str(name): _size(body, []) for name, body in detection.items() if name != "condition"}
    words = re.findall(r"[\w*-]+", str(detection.get("condition")))
    if len(words) > MAX_CONDITION_WORDS or len(sizes) > MAX_CONDITION_WORDS:
        raise Unsupported(f"it has over {MAX_CONDITION_WORDS:,} selections, or words in its condition. Split the rule.")
    used = [sizes[word] for word in words if word in sizes]
    for pattern in (word for word in words if "*" in word or word == "them"):
        if pattern.count("*") > (MAX_STARS if max(map(len, sizes), default=0) <= _LONGEST_NAME else 1):
            raise Unsupported(f"`{pattern[:60]}` in its condition has too many stars. Name the selections by a prefix.")
        used += [size for name, size in sizes.items() if pattern == "them" or fnmatchcase(name, pattern)]
    for tests, characters in (_total(used), _total(list(sizes.values()))):
        if tests > MAX_TESTS or characters > MAX_CHARACTERS:
            raise Unsupported(
                f"it expands to over {MAX_TESTS:,} tests or {MAX_CHARACTERS >> 20} MB. Split the rule or, under "
                "`windash`, give each flag as a value of its own."
            )


def _size(body: Any, modifiers: list[str]) -> tuple[int, int]:
    """The number of tests, and of their characters."""
    if len(modifiers) > MAX_MODIFIERS:
        raise Unsupported(f"a field has over {MAX_MODIFIERS} modifiers. Remove those that repeat.")
    if isinstance(body, Mapping):
        return _total([_size(value, str(key).split("|")[1:]) for key, value in body.items()])
    if isinstance(body, list):
        return _total([_size(item, modifiers) for item in body])
    tests, length = 1, len(str(body))
    for modifier in modifiers:
        tests *= 5 ** min(len(_DASH.findall(str(body))), 20) if modifier == "windash" else 1
        tests *= 3 if modifier == "base64offset" else 1
        length *= _GROWTH.get(modifier, 1)
    return tests, tests * length


def _total(sizes: list[tuple[int, int]]) -> tuple[int, int]:
    return sum(tests for tests, _ in sizes), sum(characters for _, characters in sizes)
