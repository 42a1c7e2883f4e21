"""Print a policy as rules: that of a file, or else the optimum."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import refcvar
from refcvar.cli.advice import in_shell_words
from refcvar.cli.options import add_limits, add_problem, check_outputs, read_goal, read_limits, read_model
from refcvar.cli.output import exit_status, print_facts, print_json, progress_line

if TYPE_CHECKING:
    from dp.model import Model
    from refcvar.policies.forms import PolicyLike


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    add_limits(parser)
    parser.add_argument("--policy", metavar="FILE", help="a policy file (default: solve the goal)")
    parser.add_argument("--step", metavar="K", help="every rule of this step, counted from 0, or of `all` steps")
    add_plot(parser)


def add_plot(parser: ArgumentParser) -> None:
    parser.add_argument("--plot", metavar="FILE", help="draw the policy over state and budget, as .png, .pdf or .svg")


def check_plot(options: Namespace) -> None:
    if options.plot is not None:
        from refcvar.report.writing import picture_format

        picture_format(options.plot)


def write_plot(options: Namespace, model: "Model", policy: "PolicyLike", step: int | None = None) -> None:
    if options.plot is not None:
        from refcvar.report.policy_figure import write_policy_plot

        write_policy_plot(model, policy, options.plot, step)


def run(options: Namespace) -> int:
    from dp.numerics.exact import whole
    from refcvar.report.records import solution_record
    from refcvar.report.text import solution_facts

    goal, model, solution = read_goal(options), read_model(options), None
    # Refused before the long work.
    step = None if options.step in (None, "all") else whole(options.step, "--step", least=0)
    check_plot(options)
    check_outputs(options, options.plot)
    if options.policy is None:
        with progress_line("Solving") as progress:
            solution = refcvar.solve(model, goal, progress=progress, **read_limits(options))
    policy = solution.policy if solution else options.policy
    text = in_shell_words(refcvar.rules(model, policy, options.step))
    if options.json:
        print_json((solution_record(solution) if solution else {}) | {"rules": text.split("\n")})
    else:
        print_facts(solution_facts(solution) if solution else [("model", model.describe())])
        print(f"\n{text}")
    write_plot(options, model, policy, step)
    return exit_status(solution) if solution else 0
