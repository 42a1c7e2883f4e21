"""Grade every learner beside the optima, with a table and figures."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from dp.errors import InputError
from refcvar.cli.advice import in_shell_words
from refcvar.cli.options import (
    add_features,
    add_limits,
    add_problem,
    add_settings,
    read_goals,
    read_limits,
    read_model,
    read_settings,
)
from refcvar.cli.output import exit_status, print_facts, print_json, progress_bar


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    add_features(parser)
    add_limits(parser)
    add_algorithms(parser)
    parser.add_argument("--seeds", metavar="N", help="run each learner with N seeds (default: 1, or 5 with --paper)")
    parser.add_argument("--steps", metavar="N", help="the budget of each run in simulator steps, such as 2e7")
    add_settings(parser, "change a setting of every learner that has it, or of one as ALGORITHM.NAME=VALUE; repeatable")
    parser.add_argument("--paper", action="store_true", help="the paper's learners at its sizes, for stopping or ads")
    parser.add_argument("--jobs", metavar="N", help="how many runs go at once (default: one on each core)")
    parser.add_argument("--out", metavar="DIR", type=Path, help="where the files go (default: results/<model name>)")


def add_algorithms(parser: ArgumentParser) -> None:
    explanation = "the learners to run (default: all that fit, or only those of --learner)"
    parser.add_argument("--algorithms", "--algorithm", metavar="A,B", action="append", help=explanation)
    explanation = "your own learner, as module:function or file.py:function; repeatable"
    parser.add_argument("--learner", "--learners", metavar="[NAME=]MODULE:FUNCTION", action="append", help=explanation)


def read_learners(options: Namespace) -> dict[str, Any]:
    """The keywords `algorithms` and `learners`. A learner with no name of its own goes by its text."""
    names, learners = listed(options.algorithms), dict[str, str]()
    for text in [*(listed(options.learner) or ()), *(name for name in names or () if ":" in name)]:
        name, source = text.split("=", 1) if "=" in text else (text, text)
        if learners.setdefault(name, source) != source:
            raise InputError(f"two learners are named {name!r}; give each a name of its own")
    return {"algorithms": names and [name for name in names if ":" not in name], "learners": learners}


def listed(texts: list[str] | None) -> list[str] | None:
    """The items of an option that may be repeated, or hold commas."""
    return texts and [item.strip() for item in ",".join(texts).split(",")]


def check_folder(folder: Path, files: Iterable[str], models: Iterable[str]) -> None:
    from refcvar.files import check_writable

    check_writable(folder)
    written = [(folder / name).resolve() for name in files]
    for model in models:
        if Path(model).resolve() in written:
            raise InputError(f"the results would replace the model file {model!r}; choose another --out")


def deliver(
    options: Namespace, view: Any, folder: Path, write: Callable[..., list[Path]], record: Callable[..., dict[str, Any]]
) -> None:
    """Print a comparison or a scoreboard, and write its files."""
    try:
        if not options.json:
            print(in_shell_words(str(view)), end="\n\n", flush=True)  # The table comes first, in case the disk is full.
    finally:
        files = write(view, folder)  # And the files are written even if the pipe has closed.
    if options.json:
        print_json(record(view) | {"files": [str(file) for file in files]})
    else:
        print_facts([("folder", str(folder)), ("files", ", ".join(file.name for file in files))])


def run(options: Namespace) -> int:
    from refcvar.experiments.comparison import compare
    from refcvar.report.comparison_records import comparison_record
    from refcvar.report.folder import FILES, write_report

    goals, model = read_goals(options), read_model(options)
    folder = options.out or Path("results", Path(model.name).stem)
    check_folder(folder, FILES, [options.model])
    with progress_bar("Comparing") as progress, redirect_stdout(sys.stderr):  # A user's learner may print.
        comparison = compare(
            model, goals, **read_learners(options), seeds=options.seeds, steps=options.steps,
            settings=read_settings(options), paper=options.paper, jobs=options.jobs, store=folder / "runs",
            progress=progress, **read_limits(options),
        )  # fmt: skip
    deliver(options, comparison, folder, write_report, comparison_record)
    return exit_status(*(group.optimum for group in comparison.groups))
