"""`rulegen enrich`."""

import json
from typing import TYPE_CHECKING, Any

import click

from rulegen.cli.exit_codes import SIEM_FAILED
from rulegen.cli.progress import progress_bars
from rulegen.core.printable import printable

if TYPE_CHECKING:
    from addon.enrich.sweep import SweepResult


@click.command("enrich", short_help="Put explanations on Splunk's notables or Kibana's alerts.")
@click.option("--on", metavar="PROFILE", required=True, help="The SIEM.")
@click.option("--pack", metavar="PACK", help="Whose model explains. [default: the profile's, else the one in Splunk]")
@click.option("--model", metavar="NAME", help="Which of the models in Splunk's KV store, in place of a pack.")
@click.option("--follow", "keep_on", is_flag=True, help="Keep sweeping, through outages too.")
@click.option("--every", metavar="SPAN", default="1m", show_default=True, help="The pause between sweeps.")
@click.option("--since", metavar="TIME", help="Start from then. [default: where the last run ended, or 24h at first]")
@click.option("--index", metavar="NAME", help="Where the flows are; several with commas. [default: the profile's]")
@click.option("--schema", metavar="cim|ecs|FILE", help="The SIEM's fields. [default: the profile's, else recognised]")
@click.option("--state", metavar="FOLDER", help="For the checkpoint. [default: `enrich`, beside the profiles]")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each alert.")
def command(on: str, pack: str | None, keep_on: bool, every: str, as_json: bool, **options: Any) -> int:
    """Write one note on each new alert, with the explanation of the flow behind it.

    It can be stopped at any time: the next run goes on from there, and no alert gets a second note.

    Exit codes: 2 bad input, 3 the SIEM failed, or refused a note.
    """
    from addon.enrich.run import enrich, follow

    if keep_on:
        for result in follow(on, pack, every=every, **options):
            _show(result, as_json, quiet=True)
    with progress_bars() as progress:
        result = enrich(on, pack, progress=progress, **options)
    _show(result, as_json, quiet=False)
    return SIEM_FAILED if result.failure else 0


def _show(result: "SweepResult", as_json: bool, quiet: bool) -> None:
    for one in result.outcomes:
        entry = {"alert": one.alert, "outcome": one.state, "detail": one.detail}
        click.echo(json.dumps(entry) if as_json else printable(f"{one.state:<15}{one.alert}  {one.detail}".rstrip()))
    if result.outcomes or not (quiet or result.error):
        counts = ", ".join(f"{count:,} {state}" for state, count in result.counts.items()) or "No new alerts"
        click.echo(f"{counts}." + f" {result.pending:,} will be tried again." * bool(result.pending), err=True)
    if result.failure:
        click.echo(printable(f"Error: {result.failure}"), err=True)
