"""Score against simulator steps: every learner on every problem, with a run for each budget and seed."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dp.errors import InputError
from dp.goals import Goals, Neutral, PaperGoal
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.exact import Number, whole
from dp.solve import TOLERANCE, solve
from refcvar.experiments.choices import learner_names, pursuits
from refcvar.experiments.goals import as_written, compared_goals, paper_goals
from refcvar.experiments.parallel import run_trials
from refcvar.experiments.user_code import Learner, Learners, ours_and_theirs
from refcvar.grading.scoring import NoScoreError, Yardstick
from refcvar.learners.run import Progress
from refcvar.progress_bar import as_progress
from refcvar.readers.loading import load
from refcvar.report.runs import Trial
from refcvar.report.scoreboard import Scoreboard

WITH_A_TRADE_OFF = "two-arm", "stopping", "betting", "gridworld", "ads"
WITH_FEATURES = "stopping", "gridworld", "ads"
BUDGETS = 200_000, 1_000_000, 5_000_000, 20_000_000
THEIR_BUDGETS = 10_000, 50_000, 200_000
SEEDS = 5

ModelSource = Model | str | os.PathLike[str]


def scores(
    problems: ModelSource | Sequence[ModelSource] | None = None,
    goal: Goals | None = None,
    *,
    algorithms: str | Sequence[str] | None = None,
    learners: Learners | None = None,
    seeds: Number | None = None,
    steps: Number | Sequence[Number] | None = None,
    jobs: Number | None = None,
    store: str | Path | None = None,
    progress: Progress | bool | None = None,
    tolerance: Number = TOLERANCE,
    max_size: Number = MAX_SIZE,
) -> Scoreboard:
    """Run each learner with its defaults at each budget of `steps`, and score it under the CVaR and the chance goal.

    Args:
        problems: Models, files or built-ins. By default, the built-ins with a trade-off.
        goal: As in `compare`. By default, each problem's own.
        algorithms: As in `compare`.
        learners: Your own, as in `compare`. A run is stopped 10% past its budget, and its last checkpoint is scored.
        seeds: How many runs each learner has at each budget. The default is 5.
        steps: The budgets. By default 2e5, 1e6, 5e6 and 2e7, or with a learner of yours 1e4, 5e4 and 2e5.
        jobs: As in `compare`.
        store: As in `compare`.
        progress: As in `compare`.
        tolerance: As in `solve`.
        max_size: As in `solve`.

    Returns:
        The scores, which print as a table for each problem and goal.

    Raises:
        InputError: A learner or an option is unusable, or a problem has no trade-off to score by.

    Examples:
        >>> import refcvar
        >>> board = refcvar.scores("two-arm", algorithms="plug-in", steps=1000, seeds=1)
        >>> [line.name for line in board.panels[0].lines]
        ['plug-in']
    """
    shown = as_progress(progress, "Scoring")
    count, workers = whole(SEEDS if seeds is None else seeds, "seeds"), None if jobs is None else whole(jobs, "jobs")
    ours, theirs = ours_and_theirs(algorithms, learners)
    budgets = tuple(
        sorted({whole(one, "steps") for one in _several(steps, THEIR_BUDGETS if theirs else BUDGETS, "steps")})
    )
    models = [one if isinstance(one, Model) else load(one) for one in _several(problems, WITH_A_TRADE_OFF, "problems")]
    names = {model: learner_names(model, ours) for model in models}
    origins: dict[Yardstick, str] = {}
    trials: list[Trial] = []
    left_out: list[str] = []
    for model in dict.fromkeys(models):  # One without a score is refused before any learning.
        own, reasons = _yardsticks(model, goal, tolerance, max_size, complete=bool(names[model]))
        origins, left_out = origins | own, left_out + reasons
        asked = _their_trials(list(own), theirs, model, goal) + _trials(list(own), names[model])
        if not asked:
            raise InputError("none of these learners pursues a goal that has a score here; choose other `algorithms=`")
        trials += [replace(one, steps=size, seed=seed) for one in asked for size in budgets for seed in range(count)]
    with shown as tell:
        records = run_trials(trials, store, workers, tell, insist=False)
    return Scoreboard(origins, records, budgets, count, tuple(left_out))


def _several(given: Any, default: Sequence[Any], name: str) -> Sequence[Any]:
    if given is None:
        return default
    items = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    if not items:
        raise InputError(f"{name} is empty; give one or more, or leave it out")
    return items


def _yardsticks(
    model: Model, goal: Goals | None, tolerance: Number, max_size: Number, *, complete: bool
) -> tuple[dict[Yardstick, str], list[str]]:
    """A yardstick for each goal that has a score, with the goal's origin, and why the other goals have none."""
    model, asked = paper_goals(model, goal, "scores")
    solver = functools.cache(functools.partial(solve, model, tolerance=tolerance, max_size=max_size))
    neutral, *risky = compared_goals(model, asked, solver, complete=complete).items()
    origins, left_out = {}, []
    for one, origin in risky or [neutral]:
        try:
            origins[Yardstick.of(model, one, tolerance=tolerance, max_size=max_size, solver=solver)] = origin
        except NoScoreError as error:
            left_out.append(error)
    if not origins:
        raise left_out[0]
    return origins, list(map(str, left_out))


def _trials(yardsticks: Sequence[Yardstick], names: Sequence[str]) -> list[Trial]:
    """For one problem, with no seed or budget yet. A risk-neutral learner's one run serves both goals."""
    model, effort = yardsticks[0].model, min(one.effort for one in yardsticks)
    goals = tuple(one.goal for one in yardsticks if isinstance(one.goal, PaperGoal))
    return [
        Trial(model, name, goal, 0, 0, {}, (goal,) if goal in goals else goals, effort, brief=True)
        for name, pursued in pursuits(names, [Neutral(), *goals], insist=False).items()
        for goal in pursued
    ]


def _their_trials(
    yardsticks: Sequence[Yardstick], learners: Mapping[str, Learner], model: Model, goal: Goals | None
) -> list[Trial]:
    """The same for the user's learners, under the goals that the user gave for `model`."""
    sticks: dict[PaperGoal, Yardstick] = {one.goal: one for one in yardsticks if isinstance(one.goal, PaperGoal)}
    return [
        Trial(sticks[own].model, name, own, 0, 0, {}, (own,), sticks[own].effort, True, (function, written))
        for name, function in learners.items()
        for own, written in as_written(model, goal, list(sticks)).items()
    ]
