"""Showing how many of a known number of steps are done."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from dp.errors import InputError


def as_progress(
    given: Callable[[int, int], None] | bool | None, activity: str
) -> AbstractContextManager[Callable[[int, int], None] | None]:
    """A user's `progress`: True for a bar, False or None for nothing, or their own function."""
    if given is True:
        return progress_bar(activity)
    if given is None or given is False:
        return nullcontext()
    if not callable(given):
        raise InputError(f"progress is a {type(given).__name__}; give True, False or a function of (done, total)")
    return nullcontext(given)


@contextmanager
def progress_bar(activity: str) -> Iterator[Callable[[int, int], None]]:
    """A bar that shows on a terminal only, and leaves nothing behind."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    if not console.is_interactive:
        yield lambda done, total: None
        return
    columns = *Progress.get_default_columns()[:-1], TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(activity, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
