"""Progress bars on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rulegen.core.progress import Progress, silent


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar per stage while stderr is a terminal; logs and pipes get nothing."""
    if not sys.stderr.isatty():
        yield silent
        return
    import rich.console
    import rich.progress

    bars = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(),
        console=rich.console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[str, rich.progress.TaskID] = {}

    def show(stage: str, done: float | None) -> None:
        if stage not in tasks:
            for earlier in tasks.values():
                bars.update(earlier, total=1, completed=1)
            tasks[stage] = bars.add_task(stage, total=None)
        if done is not None:
            bars.update(tasks[stage], total=1, completed=done)

    with bars:
        yield show
