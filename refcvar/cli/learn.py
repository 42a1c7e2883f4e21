"""Train one learner and grade its policy against the optimum."""

import warnings
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import refcvar
from dp.errors import TooLargeError
from refcvar.cli.options import (
    add_features,
    add_limits,
    add_problem,
    add_settings,
    affordable_episodes,
    check_outputs,
    read_environment,
    read_goal,
    read_limits,
    read_model,
    read_settings,
)
from refcvar.cli.output import exit_status, print_facts, print_json, progress_bar, progress_line

if TYPE_CHECKING:
    from dp.goals import Goals
    from dp.model import Model
    from refcvar.experiments.pursuit import Pursuit
    from refcvar.gym.simulator import GymSimulator
    from refcvar.learners.run import Run
    from refcvar.simulators.base import Simulator


def add_options(parser: ArgumentParser) -> None:
    add_problem(parser)
    add_features(parser)
    add_limits(parser)
    parser.add_argument(
        "--algorithm", metavar="NAME", help="from `refcvar problems` (default: plug-in, or fitted-q without tables)"
    )
    parser.add_argument("--steps", metavar="N", help="the budget in simulator steps, such as 2e7")
    parser.add_argument("--seed", metavar="N", default="0", help="default: 0")
    parser.add_argument("--assurance", metavar="P", help="show the bound on fresh episodes at this level, such as 0.95")
    parser.add_argument("--save", metavar="FILE", help="write the policy, for `refcvar grade`")
    add_settings(parser, "change a setting, such as batch=1000 or features=table; repeatable")


def run(options: Namespace) -> int:
    from refcvar.experiments.pursuit import Pursuit
    from refcvar.grading.grade import grade
    from refcvar.gym.audit import NoTableError
    from refcvar.report.grades import run_facts, run_record

    given = read_goal(options)
    check_outputs(options, options.save)
    try:
        model = read_model(options)
    except NoTableError as refusal:
        return _run_on_environment(options, given or refcvar.Neutral(), refusal.cause)
    goal = given or _own_goal(model, options.algorithm)
    pursuit = Pursuit.of(model, goal)
    view, limits, choices = pursuit.problem, read_limits(options), _choices(options, pursuit)
    try:
        with progress_line("Solving") as tell:
            best = refcvar.solve(model, goal, progress=tell, **limits)
    except TooLargeError as refusal:
        learned = _learn(model, goal, choices)
        _print_estimated(model, goal, learned, str(refusal), as_json=options.json)
        _save(view, learned, options.save)
        return 0
    learned = _learn(model, goal, choices)
    with progress_line("Grading"):
        marks = grade(model, goal, learned.policy, optimum=best, **limits)
    if options.json:
        print_json(run_record(best, learned, marks))
    else:
        print_facts([*run_facts(best, learned, marks), best.quotation()])
    _save(view, learned, options.save)
    return exit_status(best)


def _save(model: "Model | Simulator", learned: "Run", path: str | None) -> None:
    """After the figures are printed, so that a file that cannot be written does not cost them."""
    if path:
        refcvar.save_policy(model, learned.policy, path)


def _run_on_environment(options: Namespace, goal: "Goals", unsolved: str) -> int:
    """An environment without a true table is learned on and estimated, by playing it."""
    from refcvar.experiments.pursuit import Pursuit

    simulator = read_environment(options, unsolved)
    pursuit = Pursuit.of(simulator, goal)
    goal = pursuit.goal
    learned = _learn(simulator, goal, _choices(options, pursuit))
    _print_estimated(simulator, goal, learned, unsolved, as_json=options.json, episodes=affordable_episodes(simulator))
    _save(simulator, learned, options.save)
    return 0


def _choices(options: Namespace, pursuit: "Pursuit") -> dict[str, Any]:
    """The keywords of `learn`."""
    from dp.numerics.exact import whole
    from refcvar.experiments.choices import shared_out
    from refcvar.experiments.learning import default_algorithm, pursued_by
    from refcvar.learners import ALGORITHMS

    seed = whole(options.seed, "--seed", least=0)
    budget = {} if options.steps is None else {"steps": whole(options.steps, "--steps")}
    name = options.algorithm or default_algorithm(pursuit)
    steps, settings = shared_out(pursuit.problem, [name], budget | read_settings(options), paper=False)[name]
    pursued_by(name, pursuit)  # Refused before the long work.
    if options.assurance is not None:
        settings["assurance"] = options.assurance
        ALGORITHMS[name].settings.changed(settings)
    return {"algorithm": options.algorithm, "steps": steps, "seed": seed, **settings}


def _learn(model: "Model | GymSimulator", goal: "Goals", choices: dict[str, Any]) -> "Run":
    from refcvar.experiments.learning import learn

    # The report says what the warning would.
    with progress_bar("Learning") as progress, warnings.catch_warnings(action="ignore", category=refcvar.BoundWarning):
        return learn(model, goal, progress=progress, **choices)


def _print_estimated(
    model: "Model | GymSimulator", goal: "Goals", learned: "Run", unsolved: str, *, as_json: bool, **sizes: int
) -> None:
    from dp.solution import quotation
    from refcvar.report.grades import estimated_run_facts, estimated_run_record

    with progress_line("Estimating"):
        figures = refcvar.estimate(model, goal, learned.policy, seed=learned.seed, **sizes)
    if as_json:
        print_json(estimated_run_record(model, learned, figures))
    else:
        quote = [quotation(model)] if isinstance(model, refcvar.Model) else []
        print_facts([*estimated_run_facts(model, learned, figures, unsolved), *quote])


def _own_goal(model: "Model", algorithm: str | None) -> "Goals":
    """The model's default goal, unless the learner was named and pursues another of the model's own."""
    from refcvar.experiments.goals import own_goals
    from refcvar.learners import ALGORITHMS

    kinds = ALGORITHMS[algorithm].goals if algorithm in ALGORITHMS else ()
    goals: list[Goals] = [refcvar.Neutral(), *own_goals(model)]
    return next((goal for goal in goals if isinstance(goal, kinds)), model.default_goal)
