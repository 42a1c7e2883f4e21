"""Score every learner against simulator steps, with a table and a figure."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

from refcvar.cli.compare import add_algorithms, check_folder, deliver, listed, read_learners
from refcvar.cli.options import (
    add_features,
    add_limits,
    add_problem,
    features_only,
    read_goals,
    read_limits,
    read_model,
)
from refcvar.cli.output import progress_bar


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser, several=True)
    add_features(parser)
    add_limits(parser)
    add_algorithms(parser)
    parser.add_argument("--seeds", metavar="N", help="run each learner with N seeds (default: 5)")
    parser.add_argument(
        "--steps",
        metavar="A,B",
        action="append",
        help="the budgets (default: 2e5,1e6,5e6,2e7, or 1e4,5e4,2e5 with a learner of your own)",
    )
    parser.add_argument("--jobs", metavar="N", help="how many runs go at once (default: one on each core)")
    parser.add_argument(
        "--out", metavar="DIR", type=Path, default="results/scores", help="where the files go (default: %(default)s)"
    )


def run(options: Namespace) -> int:
    from refcvar.experiments.scoreboard import WITH_A_TRADE_OFF, WITH_FEATURES, scores
    from refcvar.report.score_folder import FILES, write_scores
    from refcvar.report.score_records import scoreboard_record

    goals, folder = read_goals(options), options.out
    names = options.model or (WITH_FEATURES if features_only(options) else WITH_A_TRADE_OFF)
    models = [read_model(Namespace(**vars(options) | {"model": name})) for name in names]
    check_folder(folder, FILES, options.model)
    with progress_bar("Scoring") as progress, redirect_stdout(sys.stderr):  # A user's learner may print.
        board = scores(
            models, goals, **read_learners(options), seeds=options.seeds, steps=listed(options.steps),
            jobs=options.jobs, store=folder / "runs", progress=progress, **read_limits(options),
        )  # fmt: skip
    deliver(options, board, folder, write_scores, scoreboard_record)
    return 0
