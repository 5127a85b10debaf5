"""Has the shell complete file names in parameters that take a path or something else, such as `-` or siem://."""

import re

import click
from click.shell_completion import CompletionItem

_MAY_BE_A_PATH = re.compile(r"\b(ALERTS|BENIGN|CAPTURE|DATA|FILE|FOLDER|MODEL|PACK|RULES?|WEIGHTS)\b")


class _TextOrPath(click.types.StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="file")]


def completing_paths(command: click.Command) -> click.Command:
    """Goes by the name that the command's help shows for each value."""
    for parameter in command.params:
        shown = parameter.metavar or (parameter.human_readable_name if isinstance(parameter, click.Argument) else "")
        if parameter.type is click.STRING and _MAY_BE_A_PATH.search(shown):
            parameter.type = _TextOrPath()
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        completing_paths(inner)
    return command
