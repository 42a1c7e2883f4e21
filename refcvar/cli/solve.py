"""Find the optimum of a model and a goal: exactly, or within guaranteed bounds."""

import math
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import refcvar
from dp.errors import InputError
from refcvar.cli.options import add_limits, add_problem, check_outputs, read_goal, read_limits, read_model
from refcvar.cli.output import exit_status, print_facts, print_json, progress_line
from refcvar.cli.rules import add_plot, check_plot, write_plot

if TYPE_CHECKING:
    from dp.solution import Solution
    from dp.terms import Term


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    add_limits(parser)
    parser.add_argument(
        "--route", default="auto", help="auto (the default); lattice, bellman or lp, which are exact; or rounded"
    )
    parser.add_argument("--certificate", metavar="FILE", help="also prove the optimum, for `refcvar verify`")
    parser.add_argument("--save", metavar="FILE", help="write the policy, for `refcvar grade` and `refcvar rules`")
    add_plot(parser)


def run(options: Namespace) -> int:
    from refcvar.report.records import solution_record
    from refcvar.report.text import solution_facts

    goal = read_goal(options)
    model = read_model(options)
    check_plot(options)
    check_outputs(options, options.certificate, options.save, options.plot)
    if options.certificate and options.route == "rounded":
        raise InputError("a certificate proves an exact optimum; leave out --route rounded or --certificate")
    written = {}
    with progress_line("Solving") as progress:
        if options.certificate:  # First, since it refuses models that a solve would work long to bracket.
            certificate = refcvar.certify(model, goal, options.certificate, progress=progress)
            written["certificate"] = options.certificate
        solution = refcvar.solve(model, goal, route=options.route, progress=progress, **read_limits(options))
    if options.certificate and solution.exact:
        _check_agreement(solution, certificate)
    if options.json:
        print_json(solution_record(solution) | written)
    else:
        print_facts([*solution_facts(solution), *written.items(), solution.quotation()])
    if options.save:  # Last, so that a file that cannot be written does not cost the answer.
        refcvar.save_policy(solution.programme.model, solution.policy, options.save)
    write_plot(options, solution.programme.model, solution.policy)
    return exit_status(solution)


def _check_agreement(solution: "Solution", certificate: dict[str, Any]) -> None:
    """A figure that the proof contradicts is never printed."""
    from proofs_check.checker import number

    programme = solution.programme

    def rounding(*terms: "Term") -> float:
        costs = programme.model.costs
        return 1e-12 * max((abs(costs(t.total, t.sign).floats).max() if t.has_unit else 1 for t in terms), default=0)

    mean, conflict = programme.tie_break or programme.mean, certificate["conflict"]
    found = {
        "optimum": (solution.value, rounding(*(term for _, term in programme.objective))),
        "mean": (solution.figure(mean), rounding(mean)),
        "best_risk": (solution.best_risk, rounding(*(programme.constraints[index].term for index in conflict[-1:]))),
    }
    if certificate["status"] != solution.status or not all(
        math.isclose(number(certificate[name]), figure or 0.0, rel_tol=1e-6, abs_tol=scale)
        for name, (figure, scale) in found.items()
        if certificate.get(name)
    ):
        raise ArithmeticError(f"the {solution.route} route disagrees with the certificate, which is right")
