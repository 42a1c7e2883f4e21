"""Telling of work whose length is unknown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dp.errors import InputError

Tell = Callable[[str], None]


@contextmanager
def progress_line(activity: str, progress: Tell | bool | None = True) -> Iterator[Tell | None]:
    """What to call with each message. `True` shows the latest on a terminal, and leaves nothing behind."""
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        raise InputError(f"progress is {progress!r}; give True, or a function that takes a message")
    if progress is not True:
        yield progress or None
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if not (console.is_interactive or console.is_jupyter):
        yield None
        return
    columns = TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as line:
        task = line.add_task(activity, total=None)
        yield lambda message: line.update(task, description=f"{activity}: {message}")
