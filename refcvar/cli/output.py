"""Answers go to standard output, and progress to standard error."""

from typing import TYPE_CHECKING, Any

from dp.progress import progress_line as progress_line
from refcvar.cli.advice import in_shell_words
from refcvar.progress_bar import progress_bar as progress_bar

if TYPE_CHECKING:
    from dp.solution import Solution


def print_json(record: dict[str, Any]) -> None:
    from refcvar.report.records import json_text

    print(json_text(record))


def print_facts(facts: list[tuple[str, str]]) -> None:
    from refcvar.report.text import facts_text

    print(facts_text([(name, in_shell_words(text)) for name, text in facts]))


def exit_status(*optima: "Solution") -> int:
    """1 if no policy is known to meet a goal. A learner that misses a goal that can be met is still an answer."""
    return int(any(optimum.status in ("infeasible", "undecided") for optimum in optima))
