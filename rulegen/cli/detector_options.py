"""What the commands that take a user's own detector share."""

from collections.abc import Callable
from typing import Any

import click


def detector_options(command: Callable[..., Any]) -> Callable[..., Any]:
    inputs = click.option(
        "--inputs",
        default="",
        metavar="FIELD,...",
        callback=lambda _context, _parameter, text: [name.strip() for name in text.split(",") if name.strip()],
        help="The fields that the ONNX model reads, in its order.",
    )
    threshold = click.option("--threshold", default=0.5, show_default=True, help="The ONNX model alerts above this.")
    return inputs(threshold(command))
