"""Flags that every command which reads events shares."""

import functools
from collections.abc import Callable
from typing import Any

import click

from rulegen.data.options import ReadOptions

_FLAGS = (
    click.option(
        "--encoding", metavar="NAME", help="Text encoding, such as cp1252. [default: UTF-8, or UTF-16 by BOM]"
    ),
    click.option("--delimiter", metavar="CHAR", help="What separates fields: a character, or 'tab'. [default: found]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark. [default: found]"),
    click.option(
        "--time-format", metavar="FORMAT", help="Such as '%d/%m/%Y %H:%M', or an epoch's unit: s, ms, us, ns."
    ),
    click.option("--time-zone", metavar="ZONE", help="For times that name none, such as Europe/Prague. [default: UTC]"),
)


def comma_lists(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def read_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reading flags to a command, which gets them as the one keyword `read_options`."""

    @functools.wraps(command)
    def gathered(*arguments: Any, **keywords: Any) -> Any:
        flags = {name: keywords.pop(name) for name in ("encoding", "delimiter", "decimal", "time_format", "time_zone")}
        if flags["delimiter"] in ("tab", r"\t"):
            flags["delimiter"] = "\t"
        return command(*arguments, read_options=ReadOptions(**flags), **keywords)

    for flag in reversed(_FLAGS):
        flag(gathered)
    return gathered
