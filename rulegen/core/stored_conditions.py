"""Conditions as JSON values, and back."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any, get_args

from rulegen.core.conditions import Condition, Wildcard

_KINDS = {kind.__name__: kind for kind in (*get_args(Condition), Wildcard)}


def to_stored(value: Any) -> Any:
    """A node becomes `{kind: [arguments]}`."""
    if isinstance(value, Wildcard):
        return {"Wildcard": [value.value]}
    if is_dataclass(value):
        return {type(value).__name__: [to_stored(getattr(value, field.name)) for field in fields(value)]}
    return [to_stored(item) for item in value] if isinstance(value, tuple) else value


def from_stored(value: Any) -> Any:
    if isinstance(value, dict):
        ((kind, arguments),) = value.items()
        return _KINDS[kind](*map(from_stored, arguments))
    return tuple(map(from_stored, value)) if isinstance(value, list) else value
