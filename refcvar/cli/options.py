"""The options that commands share. Numbers stay strings, so that they mean exactly what was typed."""

import os
from argparse import ArgumentParser, Namespace, _ArgumentGroup
from pathlib import Path
from typing import TYPE_CHECKING, Any

import refcvar
from dp.errors import InputError

if TYPE_CHECKING:
    from dp.goals import Goal
    from dp.model import Model

_STORM_OPTIONS = {
    "cost": ("NAME", "the reward structure to minimise ('' if it has no name)"),
    "reward": ("NAME", "the reward structure to maximise"),
    "constraint_cost": ("NAME", "another one, whose risk is bounded"),
    "target": ("LABEL", "states with this label end the episode"),
    "constants": ("N=3,p=0.1", "values for undefined constants"),
}


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_model_options(parser: ArgumentParser, model: _ArgumentGroup) -> None:
    model.add_argument("--start", metavar="S", help="the start state (default: that of the first row)")
    model.add_argument("--horizon", metavar="T", help="the most decisions in an episode")
    model.add_argument("--discount", metavar="G", help="above 0 and at most 1 (default for a file: 1)")
    storm = parser.add_argument_group("PRISM and DRN files", "Reward structures act as the columns of a CSV file do.")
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
    kinds = "a CSV, PRISM or DRN file, gym:ID, or one of `refcvar problems`"
    if several:
        model.add_argument("model", metavar="PROBLEM", nargs="*", help=f"{kinds} (default: those with a trade-off)")
    else:
        model.add_argument("model", metavar="MODEL", help=kinds)
    add_model_options(parser, model)
    goal = parser.add_argument_group(
        "goal", "A bound means 'no worse than'. With no goal, a file is risk-neutral and a built-in has its own."
    )
    goal.add_argument("--cvar", metavar="BOUND", help="bound the CVaR; needs --confidence")
    goal.add_argument("--confidence", metavar="A", help="0.95 averages the worst 5%% of episodes")
    goal.add_argument("--chance", metavar="BOUND", help="bound the probability of a bad total; needs --threshold")
    goal.add_argument("--threshold", metavar="T", help="a total is bad if it is this or worse")
    goal.add_argument("--best-cvar", action="store_true", help="optimise the CVaR itself; needs --confidence")
    goal.add_argument("--neutral", action="store_true", help="optimise the mean with no constraint")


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
    model: Model = refcvar.load(options.model, **read_model_options(options))
    return model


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


def read_goal(options: Namespace) -> "Goal | None":
    """The goal, if one was given."""
    goals = _goals_by_option(options)
    if len(goals) > 1:
        raise InputError(f"{' and '.join(goals)} are different goals; give one")
    return next(iter(goals.values()), None)


def read_goals(options: Namespace) -> "list[Goal] | None":
    """The same, but a chance goal may stand beside a CVaR goal."""
    goals = _goals_by_option(options)
    if len(goals) > 1 and ("--neutral" in goals or len(goals.keys() - {"--chance"}) > 1):
        raise InputError(f"{' and '.join(goals)} do not go together; give a CVaR goal, a chance goal or one of each")
    return list(goals.values()) or None


def _goals_by_option(options: Namespace) -> "dict[str, Goal]":
    _check_pairs(options)
    goals = {}
    if options.cvar is not None:
        goals["--cvar"] = refcvar.CVaR(confidence=options.confidence, bound=options.cvar)
    if options.chance is not None:
        goals["--chance"] = refcvar.Chance(threshold=options.threshold, bound=options.chance)
    if options.best_cvar:
        goals["--best-cvar"] = refcvar.BestCVaR(confidence=options.confidence)
    if options.neutral:
        goals["--neutral"] = refcvar.Neutral()
    return goals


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
