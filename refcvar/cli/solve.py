"""Find the exact optimum of a model and a goal."""

from argparse import ArgumentParser, Namespace

import refcvar
from refcvar.cli.options import add_problem, check_outputs, read_goal, read_model
from refcvar.cli.output import exit_status, print_facts, print_json


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    parser.add_argument("--route", default="auto", help="auto (the default), bellman, or lp for a slower cross-check")
    parser.add_argument("--certificate", metavar="FILE", help="also prove the optimum, for `refcvar verify`")


def run(options: Namespace) -> int:
    from refcvar.report.records import solution_record
    from refcvar.report.text import solution_facts

    goal = read_goal(options)
    model = read_model(options)
    check_outputs(options, options.certificate)
    solution = refcvar.solve(model, goal, route=options.route)
    written = {}
    if options.certificate:
        refcvar.certify(model, goal, options.certificate)
        written["certificate"] = options.certificate
    if options.json:
        print_json(solution_record(solution) | written)
    else:
        print_facts([*solution_facts(solution), *written.items()])
    return exit_status(solution)
