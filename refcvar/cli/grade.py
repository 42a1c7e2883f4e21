"""Grade a policy file against the optimum, and show where it loses most."""

from argparse import ArgumentParser, Namespace

import refcvar
from dp.errors import InputError
from refcvar.cli.options import (
    add_features,
    add_limits,
    add_problem,
    affordable_episodes,
    read_environment,
    read_goal,
    read_limits,
    read_model,
)
from refcvar.cli.output import print_facts, print_json, progress_line


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    add_features(parser)
    add_limits(parser)
    parser.add_argument("--policy", metavar="FILE", required=True, help="a file from --save, or a CSV of your own")


def run(options: Namespace) -> int:
    from refcvar.gym.audit import NoTableError
    from refcvar.policies.observed import ObservedPolicy
    from refcvar.report.grades import grade_facts, grade_record
    from refcvar.simulators.observed import has_jitter

    goal, limits = read_goal(options), read_limits(options)
    try:
        model = read_model(options)
    except NoTableError as refusal:
        return _run_on_environment(options, refusal.cause)
    with progress_line("Grading") as progress:
        policy = refcvar.load_policy(model, options.policy)
        if has_jitter(model) and not isinstance(policy, ObservedPolicy):
            raise InputError("the policy reads the state, so jitter would not reach it; leave out --jitter")
        best = refcvar.solve(model, goal, progress=progress, **limits)
        marks = refcvar.grade(model, goal, policy, optimum=best, **limits)
    if options.json:
        print_json(grade_record(best, marks))
    else:
        print_facts(grade_facts(best, marks))
    return 0 if marks.feasible else 1


def _run_on_environment(options: Namespace, unsolved: str) -> int:
    """An environment without a true table has no optimum, and the policy is estimated by playing it."""
    from refcvar.report.grades import estimate_facts, estimate_record

    simulator = read_environment(options, unsolved)
    with progress_line("Estimating"):
        figures = refcvar.estimate(
            simulator, read_goal(options), options.policy, episodes=affordable_episodes(simulator)
        )
    if options.json:
        print_json(estimate_record(simulator, figures))
    else:
        print_facts(estimate_facts(simulator, figures, unsolved))
    return 0 if figures.feasible else 1
