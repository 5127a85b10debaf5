"""What the commands that take Sigma rules share."""

from collections.abc import Iterable

import click

from rulegen.core.printable import printable

skip_unsupported_option = click.option(
    "--skip-unsupported", is_flag=True, help="Name the rules that cannot be used, and go on with the others."
)


def warn(warnings: Iterable[str], skipped: Iterable[object], notes: Iterable[str] = ()) -> None:
    for kind, texts in (("Note", notes), ("Skipped", skipped), ("Warning", warnings)):
        for text in texts:
            click.echo(printable(f"{kind}: {text}"), err=True)
