"""Renews the part of reference.md that comes from `--help`: `make reference`."""

from collections.abc import Iterator
from pathlib import Path

import click

from rulegen.cli.main import rulegen

PAGE = Path(__file__).with_name("reference.md")
_HEADING = "## Commands\n"


def renewed() -> str:
    root = click.Context(rulegen, info_name="rulegen", terminal_width=116, **rulegen.context_settings)
    return PAGE.read_text().split(_HEADING)[0] + _HEADING + "".join(_sections(root))


def _sections(context: click.Context) -> Iterator[str]:
    if not isinstance(group := context.command, click.Group):
        yield f"\n### {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
        return
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        assert command is not None
        yield from _sections(click.Context(command, context, name))


if __name__ == "__main__":
    PAGE.write_text(renewed())
