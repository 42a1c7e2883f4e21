"""Answers go to standard output, and progress to standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from refcvar.progress_bar import progress_bar as progress_bar

if TYPE_CHECKING:
    from dp.solution import Solution


def print_json(record: dict[str, Any]) -> None:
    from refcvar.report.records import json_text

    print(json_text(record))


def print_facts(facts: list[tuple[str, str]]) -> None:
    from refcvar.report.text import facts_text

    print(facts_text(facts))


def exit_status(*optima: "Solution") -> int:
    """1 if no policy is known to meet a goal. A learner that misses a goal that can be met is still an answer."""
    return int(any(optimum.status in ("infeasible", "undecided") for optimum in optima))


@contextmanager
def progress_line(activity: str) -> Iterator[Callable[[str], None]]:
    """The latest message of work whose length is unknown. It shows on a terminal only, and leaves nothing behind."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if not console.is_interactive:
        yield lambda message: None
        return
    columns = TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as line:
        task = line.add_task(activity, total=None)
        yield lambda message: line.update(task, description=f"{activity}: {message}")
