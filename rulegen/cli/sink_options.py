"""What the commands that send alerts to a SIEM share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from rulegen.core.errors import BadInput

if TYPE_CHECKING:
    from rulegen.siem.sink import AlertSink


def sink_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command gets the keywords `to` and `index`, for `open_sink`."""
    to = click.option("--to", metavar="PROFILE", help="Also send alerts to this SIEM: Splunk's HEC, or Elastic.")
    index = click.option("--index", metavar="NAME", help="The index that takes the alerts.")
    return to(index(command))


def open_sink(to: str | None, index: str | None) -> "AlertSink | None":
    if to is None:
        if index is not None:
            raise BadInput("--index says where in a SIEM the alerts go. Name the SIEM too, with --to PROFILE.")
        return None
    from rulegen.siem.sink import AlertSink

    return AlertSink(to, index)
