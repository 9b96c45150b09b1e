"""Long steps say what they are doing. Only a terminal listens, so scripts and CI logs stay quiet."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def step(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that counts work done towards `total`."""
    display = _display.get()
    if display is None:
        yield lambda _: None
        return
    task = display.add_task(description, total=total)
    try:
        yield lambda amount: display.advance(task, amount)
    finally:
        display.remove_task(task)


@contextmanager
def shown_on_stderr() -> Iterator[None]:
    """Shows the steps that run inside it as progress bars."""
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(show_speed=True),
        progress.TimeElapsedColumn(),
    )
    # A descriptor of its own, since stderr is held back while TensorFlow loads.
    with (
        os.fdopen(os.dup(2), "w") as terminal,
        progress.Progress(*columns, console=console.Console(file=terminal), transient=True) as display,
    ):
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)
