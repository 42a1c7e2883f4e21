"""Train one learner and grade its policy against the optimum."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import refcvar
from refcvar.cli.options import add_limits, add_problem, add_settings, read_goal, read_limits, read_model, read_settings
from refcvar.cli.output import exit_status, print_facts, print_json, progress_bar, progress_line

if TYPE_CHECKING:
    from dp.goals import Goal
    from dp.model import Model


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    add_limits(parser)
    parser.add_argument("--algorithm", metavar="NAME", help="from `refcvar problems` (default: one that fits the goal)")
    parser.add_argument("--steps", metavar="N", help="the budget in simulator steps, such as 2e7")
    parser.add_argument("--seed", metavar="N", default="0", help="default: 0")
    add_settings(parser, "change a setting, such as batch=1000 or features=table; repeatable")


def run(options: Namespace) -> int:
    from dp.exact import whole
    from refcvar.grading import grade
    from refcvar.learning import default_algorithm, learn
    from refcvar.report.records import run_record
    from refcvar.report.text import run_facts
    from refcvar.trials.choices import shared_out

    seed = whole(options.seed, "--seed", least=0)
    budget = {} if options.steps is None else {"steps": whole(options.steps, "--steps")}
    given, model = read_goal(options), read_model(options)
    goal = given or _own_goal(model, options.algorithm)
    name = options.algorithm or default_algorithm(goal)
    steps, settings = shared_out(model, [name], budget | read_settings(options), paper=False)[name]
    limits = read_limits(options)
    with progress_line("Solving") as tell:  # First, so that a model that is too large is refused before the long work.
        best = refcvar.solve(model, goal, progress=tell, **limits)
    with progress_bar("Learning") as progress:
        learned = learn(model, goal, algorithm=name, steps=steps, seed=seed, progress=progress, **settings)
        marks = grade(model, goal, learned.policy, optimum=best, **limits)
    if options.json:
        print_json(run_record(best, learned, marks))
    else:
        print_facts(run_facts(best, learned, marks))
    return exit_status(best)


def _own_goal(model: "Model", algorithm: str | None) -> "Goal":
    """The model's default goal, unless the learner was named and pursues another of the model's own."""
    from refcvar.learners import ALGORITHMS
    from refcvar.lineup import own_goals

    kinds = ALGORITHMS[algorithm].goals if algorithm in ALGORITHMS else ()
    goals: list[Goal] = [refcvar.Neutral(), *own_goals(model)]
    return next((goal for goal in goals if isinstance(goal, kinds)), model.default_goal)
