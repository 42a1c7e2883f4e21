"""Find the exact optimum of a model and a goal."""

from argparse import ArgumentParser, Namespace

import refcvar
from refcvar.cli.options import add_problem, read_goal, read_model
from refcvar.cli.output import exit_status, print_facts, print_json


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    parser.add_argument("--route", default="auto", help="auto (the default), bellman, or lp for a slower cross-check")


def run(options: Namespace) -> int:
    from refcvar.report.records import solution_record
    from refcvar.report.text import solution_facts

    goal = read_goal(options)
    solution = refcvar.solve(read_model(options), goal, route=options.route)
    if options.json:
        print_json(solution_record(solution))
    else:
        print_facts(solution_facts(solution))
    return exit_status(solution)
