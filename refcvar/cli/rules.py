"""Print a policy as rules: that of a file, or else the optimum."""

from argparse import ArgumentParser, Namespace

import refcvar
from refcvar.cli.advice import in_shell_words
from refcvar.cli.options import add_limits, add_problem, read_goal, read_limits, read_model
from refcvar.cli.output import exit_status, print_facts, print_json, progress_line


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    add_limits(parser)
    parser.add_argument("--policy", metavar="FILE", help="a policy file (default: solve the goal)")
    parser.add_argument("--step", metavar="K", help="every rule of this step, counted from 0, or of `all` steps")


def run(options: Namespace) -> int:
    from dp.numerics.exact import whole
    from refcvar.report.records import solution_record
    from refcvar.report.text import solution_facts

    goal, model, solution = read_goal(options), read_model(options), None
    if options.step not in (None, "all"):
        whole(options.step, "--step", least=0)  # Refused before the long work.
    if options.policy is None:
        with progress_line("Solving") as progress:
            solution = refcvar.solve(model, goal, progress=progress, **read_limits(options))
    text = in_shell_words(refcvar.rules(model, solution.policy if solution else options.policy, options.step))
    if options.json:
        print_json((solution_record(solution) if solution else {}) | {"rules": text.split("\n")})
    else:
        print_facts(solution_facts(solution) if solution else [("model", model.describe())])
        print(f"\n{text}")
    return exit_status(solution) if solution else 0
