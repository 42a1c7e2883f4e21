"""Grade a policy file against the optimum, and show where it loses most."""

import math
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import refcvar
from refcvar.cli.options import add_limits, add_problem, read_goal, read_limits, read_model
from refcvar.cli.output import print_facts, print_json, progress_line

if TYPE_CHECKING:
    from dp.solution import Solution
    from refcvar.grading import Grade

_FIGURES = ("mean", "std", "var", "risk", "feasible", "optimum", "gap", "best_risk", "stopped_short")
_METHODS = ("method", "optimum_method", "gap_method")
_BOUNDS = ("mean_bounds", "risk_bounds", "optimum_bounds", "gap_bounds")


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    add_limits(parser)
    parser.add_argument(
        "--policy", metavar="FILE", required=True, help="a CSV of state, action, probability, and perhaps step, spent"
    )


def run(options: Namespace) -> int:
    from refcvar.report.text import problem_facts

    goal, model, limits = read_goal(options), read_model(options), read_limits(options)
    with progress_line("Grading") as progress:
        policy = refcvar.load_policy(model, options.policy)
        best = refcvar.solve(model, goal, progress=progress, **limits)
        marks = refcvar.grade(model, goal, policy, optimum=best, **limits)
    if options.json:
        print_json(_record(best, marks))
    else:
        print_facts([*problem_facts(best), *marks.report()])
    return 0 if marks.feasible else 1


def _record(best: "Solution", marks: "Grade") -> dict[str, Any]:
    from refcvar.losses import SHOWN

    model, losses = best.model, marks.losses
    record = {name: getattr(marks, name) for name in _FIGURES + _METHODS}
    for name in _BOUNDS:
        bounds = getattr(marks, name)
        record[name] = bounds and [end if math.isfinite(end) else None for end in bounds]
    labels = "state", "action", "better"
    places = [one._asdict() | {name: str(getattr(one, name)) for name in labels} for one in losses.places[:SHOWN]]
    return record | {
        "losses": losses._asdict() | {"places": places},
        "goal": best.goal.describe(model.constraint_sign),
        "model": model.describe(),
        "fingerprint": model.fingerprint,
        "version": refcvar.__version__,
    }
