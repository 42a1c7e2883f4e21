"""Trace the optimum against one bound, with its jumps and the Lagrangian dual."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import refcvar
from dp.errors import InputError
from refcvar.cli.options import add_limits, add_problem, read_goal, read_limits, read_model
from refcvar.cli.output import print_facts, print_json, progress_line


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    add_limits(parser)
    parser.add_argument("--points", metavar="N", help="how many bounds (default: 50, or 8 if each needs its own solve)")
    parser.add_argument("--vary", metavar="N", help="which of several constraints moves, counted from 1")
    parser.add_argument("--out", metavar="DIR", type=Path, help="where the files go (default: results/<model name>)")
    parser.epilog = "The bound is optional: --confidence or --threshold alone picks the risk. A given bound is marked."


def run(options: Namespace) -> int:
    from refcvar.files import check_writable
    from refcvar.report.frontier_folder import FILES
    from refcvar.report.frontier_records import frontier_facts, frontier_record

    kind, model = _read_kind(options), read_model(options)
    folder = options.out or Path("results", Path(model.name).stem)
    check_writable(folder)
    if Path(options.model).resolve() in [(folder / name).resolve() for name in FILES]:
        raise InputError(f"the results would replace the model file {options.model!r}; choose another --out")
    with progress_line("Tracing") as progress:
        frontier = refcvar.frontier(model, **kind, points=options.points, progress=progress, **read_limits(options))
    try:
        if not options.json:
            print_facts(frontier_facts(frontier))  # The figures come first, in case the disk is full.
    finally:
        files = [str(file) for file in frontier.save(folder)]
    if options.json:
        print_json(frontier_record(frontier) | {"files": files})
    else:
        print_facts([("files", ", ".join(files))])
    return 0


def _read_kind(options: Namespace) -> dict[str, Any]:
    from dp.numerics.exact import whole

    count = len(options.require) + (options.cvar is not None) + (options.chance is not None)
    number = whole(options.vary or 1, "--vary")
    if number > max(count, 1) or (count > 1 and options.vary is None):
        raise InputError(
            f"the goal has {count} constraint{'s' * (count != 1)}; choose the one that moves with --vary N"
        )
    if count or options.best_cvar or options.neutral or options.minimise or options.maximise:
        return {"goal": read_goal(options)} | ({"vary": number - 1} if count > 1 else {})
    return {"confidence": options.confidence, "threshold": options.threshold}
