"""Whether a dataclass that was built from a file holds what its annotations say."""

from __future__ import annotations

import ast
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin


def has_declared_types(instance: Any) -> bool:
    module = type(instance).__module__
    return all(_fits(getattr(instance, one.name), _hint(str(one.type), module)) for one in fields(instance))


class _Unions(ast.NodeTransformer):
    """Python 3.9 cannot evaluate `a | b` on types."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        sides = ast.Tuple([self.visit(node.left), self.visit(node.right)], ast.Load())
        return ast.Subscript(ast.Name("Union", ast.Load()), sides, ast.Load())


@cache
def _hint(annotation: str, module: str) -> Any:
    """The annotation is this project's own source text, and never from a file."""
    return eval(ast.unparse(_Unions().visit(ast.parse(annotation))), {**vars(sys.modules[module]), "Union": Union})


def _fits(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Union:
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin is Mapping:
        return isinstance(value, dict) and all(_fits(item, parts[1]) for item in value.values())
    if origin is not None:
        if not isinstance(value, (list, tuple)):
            return False
        each = parts[:1] * len(value) if origin is not tuple or parts[-1] is ... else parts
        return len(each) == len(value) and all(map(_fits, value, each))
    if hint is float:
        return isinstance(value, (int, float)) and abs(value) <= sys.float_info.max
    return isinstance(value, hint) and (not is_dataclass(value) or has_declared_types(value))
