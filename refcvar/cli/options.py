"""The options that commands share. Numbers stay strings, so that they mean exactly what was typed."""

import os
from argparse import ArgumentParser, Namespace, _ArgumentGroup
from pathlib import Path
from typing import TYPE_CHECKING, Any

import refcvar
from dp.errors import InputError, NoObjectiveError

if TYPE_CHECKING:
    from dp.goals import Goal, Goals
    from dp.model import Model
    from refcvar.gym.simulator import GymSimulator

_ESTIMATE_STEPS = 250_000
_STORM_OPTIONS = {
    "cost": ("NAME", "the reward structure to minimise ('' if it has no name), or steps"),
    "reward": ("NAME", "the reward structure to maximise"),
    "constraint_cost": ("NAME", "another one, whose risk is bounded"),
    "target": ("LABEL", "states with this label, or where a condition such as 'x=3 & y<2' holds, end the episode"),
    "constants": ("N=3,p=0.1", "values for undefined constants"),
    "max_states": ("N", "refuse a file with more states (default: 3e6)"),
}


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_model_options(parser: ArgumentParser, model: _ArgumentGroup) -> None:
    model.add_argument("--start", metavar="S", help="the start state (default: that of the first row)")
    model.add_argument("--horizon", metavar="T", help="the most decisions in an episode")
    model.add_argument("--discount", metavar="G", help="above 0 and at most 1 (default for a file: 1)")
    storm = parser.add_argument_group(
        "PRISM, JANI and DRN files", "Reward structures act as the columns of a CSV file do."
    )
    for name, (metavar, explanation) in _STORM_OPTIONS.items():
        storm.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=explanation)


def read_model_options(options: Namespace) -> dict[str, Any]:
    """Those that were given, as keywords of `load`."""
    return _given(options, "start", "horizon", "discount", *_STORM_OPTIONS)


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def add_problem(parser: ArgumentParser, *, several: bool = False) -> None:
    """The model, the goal and `--json`."""
    add_json(parser)
    model = parser.add_argument_group("model")
    kinds = "a CSV, PRISM, JANI or DRN file, gym:ID, or one of `refcvar problems`"
    if several:
        model.add_argument("model", metavar="PROBLEM", nargs="*", help=f"{kinds} (default: those with a trade-off)")
    else:
        model.add_argument("model", metavar="MODEL", help=kinds)
    add_model_options(parser, model)
    goal = parser.add_argument_group(
        "goal", "A bound means 'no worse than'. With no goal, a file is risk-neutral and a built-in has its own."
    )
    terms = "mean(NAME), cvar(NAME, 0.9), prob(NAME >= T), quantile(NAME, 0.9) or a weighted sum"
    repeated: dict[str, Any] = {"metavar": "TEXT", "action": "append", "default": []}
    goal.add_argument("--minimise", "--minimize", **repeated, help=f"the objective: {terms}")
    goal.add_argument("--maximise", "--maximize", **repeated, help="the same, where more is better")
    goal.add_argument("--require", **repeated, help='a constraint, such as "mean(fuel) <= 7"; repeatable')
    goal.add_argument("--cvar", metavar="BOUND", help="bound the CVaR; needs --confidence")
    goal.add_argument("--confidence", metavar="A", help="0.95 averages the worst 5%% of episodes")
    goal.add_argument("--chance", metavar="BOUND", help="bound the probability of a bad total; needs --threshold")
    goal.add_argument("--threshold", metavar="T", help="a total is bad if it is this or worse")
    goal.add_argument("--best-cvar", action="store_true", help="optimise the CVaR itself; needs --confidence")
    goal.add_argument("--neutral", action="store_true", help="optimise the mean with no constraint")


def add_features(parser: ArgumentParser) -> None:
    features = parser.add_argument_group("features", "The optimum is still that of a policy that sees the state.")
    features.add_argument("--features-only", action="store_true", help="hide the state, and show only its features")
    features.add_argument("--jitter", metavar="J", help="the same, with noise of J standard deviations of each feature")


def features_only(options: Namespace) -> bool:
    return bool(getattr(options, "features_only", False) or _given(options, "jitter"))


def add_limits(parser: ArgumentParser) -> None:
    limits = parser.add_argument_group("limits", "Where an exact answer is out of reach, the optimum is bracketed.")
    limits.add_argument("--tolerance", metavar="R", help="the bracket's relative width (default: 0.001; 0 refuses)")
    limits.add_argument("--max-size", metavar="N", help="the most (step, state, budget) triples (default: 3e8)")


def read_limits(options: Namespace) -> dict[str, Any]:
    """Those that were given, as keywords of `solve`."""
    return _given(options, "tolerance", "max_size")


def add_settings(parser: ArgumentParser, explanation: str) -> None:
    parser.add_argument("--set", metavar="NAME=VALUE", action="append", default=[], help=explanation)


def read_settings(options: Namespace) -> dict[str, str]:
    settings = {}
    for text in options.set:
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value):
            raise InputError(f"--set got {text!r}; write NAME=VALUE, such as --set theta_max=10")
        settings[name] = value
    return settings


def read_model(options: Namespace) -> "Model":
    """A file with no objective of its own takes it from the goal's text."""
    given: dict[str, Any] = {**read_model_options(options), "progress": True}
    try:
        model = refcvar.load(options.model, **given)
    except NoObjectiveError:
        from refcvar.cli.goal_text import leading_total

        objective = _objective(options)
        if not (objective and (total := leading_total(objective)).of is not None):
            raise
        given["reward" if total.more_is_better else "cost"] = total.of
        model = refcvar.load(options.model, **given)
    return refcvar.observed(model, **_given(options, "jitter")) if features_only(options) else model


def read_environment(options: Namespace, unsolved: str) -> "GymSimulator":
    """For `gym:ID` where it has no true table. `unsolved` says why."""
    from dp.numerics.exact import whole
    from refcvar.gym.library import make
    from refcvar.gym.simulator import GymSimulator

    if options.start is not None:
        raise InputError(f"{unsolved}, so it chooses its own start; leave out --start")
    if features_only(options):
        raise InputError(f"{unsolved}, so it has no states to hide; leave out --features-only and --jitter")
    limit = {} if options.horizon is None else {"max_episode_steps": whole(options.horizon, "--horizon")}
    return GymSimulator(make(options.model.removeprefix("gym:"), **limit), discount=options.discount)


def affordable_episodes(simulator: "GymSimulator") -> int:
    """For an estimate that takes seconds."""
    longest = simulator.episode_limit if simulator.horizon or simulator.endless else 1
    return min(max(_ESTIMATE_STEPS // longest, 100), 10_000)


def check_outputs(options: Namespace, *names: str | None) -> None:
    """Refuse, before the work, files that cannot be written or would replace the model or one another."""
    from refcvar.files import check_file_writable, is_stream

    paths = [Path(name) for name in names if name]
    for path in paths:
        check_file_writable(path)
    files = [Path(os.path.realpath(path)) for path in paths if not is_stream(path)]
    for path in files:
        is_model = path.exists() and Path(options.model).exists() and path.samefile(options.model)
        if is_model or files.count(path) > 1:
            raise InputError(f"{path.name!r} is the model or another output; give a new file name")


def read_goal(options: Namespace) -> "Goals | None":
    """The goal, if one was given. A list has the constraints in order, and then the objective."""
    constraints, objective = _constraints(options), _objective(options)
    if options.neutral and (options.cvar is not None or options.chance is not None):
        raise InputError("--neutral and a risk bound are different goals; give one")
    goals = constraints + ([objective] if objective else [])
    return goals[0] if len(goals) == 1 else goals or None


def read_goals(options: Namespace) -> "Goals | None":
    """For a comparison, where each constraint is a goal of its own, and `--best-cvar` can stand for `--cvar`."""
    goal, objective = read_goal(options), _objective(options)
    stands_in = options.best_cvar and options.cvar is None and not options.require
    if isinstance(goal, list) and objective and not (stands_in or isinstance(objective, refcvar.Neutral)):
        raise InputError(
            f"{options.command} takes a constraint only under a mean; give a CVaR goal, a chance goal or both"
        )
    return goal


def _constraints(options: Namespace) -> "list[Goal]":
    """Those of `--require` come first, so that their places are the ones typed."""
    _check_pairs(options)
    from refcvar.cli.goal_text import parse_requirement

    constraints = [parse_requirement(text) for text in options.require]
    if options.cvar is not None:
        constraints.append(refcvar.CVaR(confidence=options.confidence, bound=options.cvar))
    if options.chance is not None:
        constraints.append(refcvar.Chance(threshold=options.threshold, bound=options.chance))
    return constraints


def _objective(options: Namespace) -> "Goal | None":
    from refcvar.cli.goal_text import parse_objective

    given = [(f"--minimise {text!r}", parse_objective(text, maximise=False)) for text in options.minimise]
    given += [(f"--maximise {text!r}", parse_objective(text, maximise=True)) for text in options.maximise]
    if options.best_cvar:
        given.append(("--best-cvar", refcvar.BestCVaR(confidence=options.confidence)))
    if options.neutral:
        given.append(("--neutral", refcvar.Neutral()))
    if len(given) > 1:
        raise InputError(f"{given[0][0]} and {given[1][0]} are two objectives; keep one, or give a weighted sum")
    return given[0][1] if given else None


def _check_pairs(options: Namespace) -> None:
    about_cvar = options.cvar is not None or options.best_cvar
    if about_cvar and options.confidence is None:
        raise InputError("a CVaR needs its --confidence, such as --confidence 0.95 for the worst 5%")
    if options.confidence is not None and not about_cvar:
        raise InputError("--confidence belongs to a CVaR; add --cvar BOUND or --best-cvar, or leave it out")
    if options.chance is not None and options.threshold is None:
        raise InputError("--chance needs a --threshold: the total whose probability it bounds")
    if options.threshold is not None and options.chance is None:
        raise InputError("--threshold belongs to a chance constraint; add --chance BOUND, or leave it out")
