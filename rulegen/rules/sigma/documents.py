"""The YAML of Sigma files: read so that no key or digit is lost in silence, and written as people write it."""

import math
import re
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import yaml

from rulegen.core.errors import BadInput
from rulegen.core.wording import decimal
from rulegen.data.bounded_yaml import Loader, load_documents

# YAML documents, read so that no key or digit of a rule is lost in silence.


_NUMERIC_KEY = re.compile(r"[^|]*(\|(gte?|lte?|neq|all))*")
# YAML 1.1 takes these for text, although JSON and Python write numbers so.
_EXPONENT = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?[eE][-+][0-9]{1,2}")


class _Loader(Loader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        is_text = node.tag == "tag:yaml.org,2002:str" and isinstance(node, yaml.ScalarNode)  # as nearly all are
        return node.value if is_text else super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                raise BadInput(
                    f"line {key.start_mark.line + 1} repeats the key '{key.value}', so one of the two would be lost. "
                    "Keep one, or in a detection put the second in a selection of its own."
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


# YAML as people write it for Sigma: indented lists, plain decimals, and no folded lines.


class Quoted(str):
    """Text that no YAML reader, of any version, can take for something else."""


class OneLine(dict[str, Any]):
    """A mapping that is written between braces."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def serialize(self, node: yaml.Node) -> None:
        if isinstance(node, yaml.MappingNode):
            node.flow_style = False  # so that more keys can be appended
        super().serialize(node)

    def write_double_quoted(self, text: str, split: bool = True) -> None:
        """Direction marks and other unseen characters are spelled out, so that a reviewer sees what is there."""
        self.allow_unicode = False
        super().write_double_quoted(text, split)
        self.allow_unicode = True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = '"' if not text.isprintable() else "'" if isinstance(text, Quoted) else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)

    def represent_decimal(self, number: float) -> yaml.ScalarNode:
        if not math.isfinite(number):
            return self.represent_float(float(number))
        text = decimal(number)
        return self.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'int'}", text)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(OneLine, lambda dumper, items: dumper.represent_mapping("tag:yaml.org,2002:map", items, True))
_Dumper.add_representer(float, _Dumper.represent_decimal)
_Dumper.add_multi_representer(float, _Dumper.represent_decimal)


def yaml_text(document: Any, *, compact: bool = False) -> str:
    """Compact text has each innermost list or mapping on one line."""
    flow = None if compact else False
    return yaml.dump(
        document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf, default_flow_style=flow
    )
