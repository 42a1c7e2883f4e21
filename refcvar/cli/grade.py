"""Grade a policy file against the optimum, and show where it loses most."""

from argparse import ArgumentParser, Namespace

import refcvar
from refcvar.cli.options import add_limits, add_problem, read_goal, read_limits, read_model
from refcvar.cli.output import print_facts, print_json, progress_line


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    add_limits(parser)
    parser.add_argument(
        "--policy", metavar="FILE", required=True, help="a CSV of state, action, probability, and perhaps step, spent"
    )


def run(options: Namespace) -> int:
    from refcvar.report.grades import grade_facts, grade_record

    goal, model, limits = read_goal(options), read_model(options), read_limits(options)
    with progress_line("Grading") as progress:
        policy = refcvar.load_policy(model, options.policy)
        best = refcvar.solve(model, goal, progress=progress, **limits)
        marks = refcvar.grade(model, goal, policy, optimum=best, **limits)
    if options.json:
        print_json(grade_record(best, marks))
    else:
        print_facts(grade_facts(best, marks))
    return 0 if marks.feasible else 1
