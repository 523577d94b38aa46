"""Show on stderr that work is going on."""

import contextlib
from collections.abc import Iterator

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from jaxbss.solvers import loop


@contextlib.contextmanager
def progress_bar(label: str, *, measured: bool = False) -> Iterator[loop.Progress | None]:
    """Draw a bar in a terminal. It pulses, or if `measured` follows the yielded callback."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield None
        return
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        console.show_cursor()  # Ctrl-C leaves no chance to bring it back
        task = bar.add_task(label, total=None)

        def report(done: float) -> None:
            # The last hundredth stands for writing out the sources.
            bar.update(task, total=1, completed=max(0.99 * done, bar.tasks[0].completed))

        yield report if measured else None
