"""YAML documents, read so that no key or digit of a rule is lost in silence."""

import re
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import yaml

from rulegen.core.errors import BadInput
from rulegen.data.bounded_yaml import Loader, load_documents

_NUMERIC_KEY = re.compile(r"[^|]*(\|(gte?|lte?|neq|all))*")
# YAML 1.1 takes these for text, although JSON and Python write numbers so.
_EXPONENT = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?[eE][-+][0-9]{1,2}")


class _Loader(Loader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                raise BadInput(
                    f"line {key.start_mark.line + 1} repeats the key '{key.value}', so one of the two would be lost. "
                    "Put the second in a selection of its own."
                )
            seen.add(key.value)
            if _NUMERIC_KEY.fullmatch(key.value):
                for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(item, yaml.ScalarNode) and not item.style and _EXPONENT.fullmatch(item.value):
                        item.tag = "tag:yaml.org,2002:float"
        return super().construct_mapping(node, deep)

    def construct_whole_number(self, node: yaml.ScalarNode) -> int | str:
        """A number with more digits than a double holds stays text, so that it is never rounded."""
        number = self.construct_yaml_int(node)
        fits = number.bit_length() < 1000 and number in (float(number), Decimal(repr(float(number))))
        return number if fits else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole_number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_documents(text: str | bytes) -> list[Any]:
    """The documents that are not empty. An error says what is wrong; the caller adds where."""
    return load_documents(text, _Loader)
