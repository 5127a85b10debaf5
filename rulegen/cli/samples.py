"""`rulegen samples`."""

import click

from rulegen.core.printable import printable


@click.command("samples", short_help="Write made-up flows, alerts, host logs and packets to try things on.")
@click.argument("folder")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(min=0), help="Other seeds give other data.")
def command(folder: str, seed: int) -> int:
    """Write synthetic files for every command into FOLDER. No file is replaced."""
    from rulegen.samples import CONTENTS, write_samples

    for path in write_samples(folder, seed):
        click.echo(printable(f"{path}: {CONTENTS[path.name]}"))
    return 0
