"""Changes values in YAML text, and leaves the comments and the layout of all the rest."""

import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import indent
from typing import Any

import yaml

from rulegen.core.errors import BadInput
from rulegen.rules.plain_yaml import yaml_text
from rulegen.rules.sigma_yaml import read_documents

_Splice = tuple[int, int, str]


def edited(text: str, documents: Sequence[Any]) -> str:
    """The text, made to hold these documents in place of those that `read_documents` finds in it."""
    text = text if text.endswith("\n") else text + "\n"
    dumped = "---\n".join(map(yaml_text, documents))
    wanted = read_documents(dumped)
    nodes = [node for node in yaml.compose_all(text, yaml.SafeLoader) if not node.tag.endswith(":null")]
    splices = [
        splice
        for node, *values in zip(nodes, read_documents(text), wanted, documents, strict=True)
        if _is_block(node)
        for splice in _splices(text, node, *values)
    ]
    result = text
    splices.sort(key=lambda splice: splice[:2])
    for start, end, new in reversed(splices):
        result = result[:start] + new + result[end:]
    try:
        if read_documents(result) == wanted:
            return result
    except BadInput:
        pass
    # Anchors, or a whole document in braces, leave no line that can be changed alone.
    return "".join(f"{comment}\n" for comment in _comments(text, 0, len(text), nodes)) + dumped


def _splices(text: str, node: yaml.Node, old: Mapping[Any, Any], new: Any, styled: Any) -> Iterator[_Splice]:
    """`styled` is `new` with the types that say how to write it. A new key follows the one before it in `new`."""
    entries = dict(zip(old, node.value, strict=False))
    margin = " " * node.value[0][0].start_mark.column
    spans = {key: _lines(text, *entry) for key, entry in entries.items()}
    place = min(start for start, _ in spans.values())
    for key in new:
        if key in spans:
            place = spans[key][1]
        else:
            yield place, place, indent(yaml_text({key: styled[key]}), margin)
    for key, (name, value) in entries.items():
        if key in new and new[key] == old[key]:
            continue
        if _is_block(value) and isinstance(new.get(key), Mapping) and new[key]:
            yield from _splices(text, value, old[key], new[key], styled[key])
            continue
        start, end = spans[key]
        lines = yaml_text({key: styled[key]}).splitlines() if key in new else []
        comments = _comments(text, start, end, [name, value])
        if len(lines) == len(comments) == text.count("\n", start, end) == 1:
            lines, comments = [f"{lines[0]}  {comments[0]}"], []
        yield start, end, "".join(f"{margin}{line}\n" for line in comments + lines)


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.MappingNode) and not node.flow_style


def _lines(text: str, key: yaml.Node, value: yaml.Node) -> tuple[int, int]:
    """A block's own end lies beyond the comments that follow it, so its last value is looked for."""
    while isinstance(value, yaml.CollectionNode) and not value.flow_style:
        value = value.value[-1][1] if isinstance(value, yaml.MappingNode) else value.value[-1]
    end = max(value.end_mark.index, key.end_mark.index)
    return text.rfind("\n", 0, key.start_mark.index) + 1, text.index("\n", end - 1) + 1


def _comments(text: str, start: int, end: int, nodes: Sequence[yaml.Node]) -> list[str]:
    outside, seen, waiting = list(text), set(), list(nodes)
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            first, last = node.start_mark.index, node.end_mark.index
            outside[first:last] = " " * (last - first)
        elif id(node) not in seen:
            seen.add(id(node))
            waiting += [part for item in node.value for part in (item if isinstance(item, tuple) else [item])]
    return re.findall(r"#.*", "".join(outside[start:end]))
