"""Flags that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rulegen.core.errors import BadInput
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


def html_option(help: str) -> Callable[..., Any]:
    """The path is checked before the work, which may be long, and so that a slip overwrites no log."""

    def checked(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
        if path and (path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir()):
            raise BadInput(f"--html {path}: name a file that ends in .html, in a folder that exists.")
        return path

    return click.option("--html", type=click.Path(dir_okay=False, path_type=Path), callback=checked, help=help)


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
