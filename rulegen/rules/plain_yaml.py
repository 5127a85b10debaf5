"""YAML as people write it for Sigma: indented lists, plain decimals, and no folded lines."""

import math
from typing import Any

import yaml

from rulegen.core.quantities import decimal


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
