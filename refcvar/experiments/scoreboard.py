"""Score against simulator steps: every learner on every problem, with a run for each budget and seed."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dp.errors import InputError
from dp.goals import Goals, Neutral, PaperGoal
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.exact import Number, whole
from dp.solve import TOLERANCE, solve
from refcvar.experiments.choices import learner_names, pursuits
from refcvar.experiments.goals import compared_goals, paper_goals
from refcvar.experiments.parallel import run_trials
from refcvar.grading.scoring import NoScoreError, Yardstick
from refcvar.learners.run import Progress
from refcvar.progress_bar import as_progress
from refcvar.readers.loading import load
from refcvar.report.runs import Trial
from refcvar.report.scoreboard import Scoreboard

WITH_A_TRADE_OFF = "two-arm", "stopping", "betting", "gridworld", "ads"
WITH_FEATURES = "stopping", "gridworld", "ads"
BUDGETS = 200_000, 1_000_000, 5_000_000, 20_000_000
SEEDS = 5

ModelSource = Model | str | os.PathLike[str]


def scores(
    problems: ModelSource | Sequence[ModelSource] | None = None,
    goal: Goals | None = None,
    *,
    algorithms: str | Sequence[str] | None = None,
    seeds: Number | None = None,
    steps: Number | Sequence[Number] | None = None,
    jobs: Number | None = None,
    store: str | Path | None = None,
    progress: Progress | bool | None = None,
    tolerance: Number = TOLERANCE,
    max_size: Number = MAX_SIZE,
) -> Scoreboard:
    """Run each learner with its defaults at each budget of `steps`, and score it under the CVaR and the chance goal.

    `problems` are models, files or built-ins: by default, the built-ins with a trade-off. The rest is as in `compare`.
    """
    shown = as_progress(progress, "Scoring")
    count, workers = whole(SEEDS if seeds is None else seeds, "seeds"), None if jobs is None else whole(jobs, "jobs")
    budgets = tuple(sorted({whole(one, "steps") for one in _several(steps, BUDGETS, "steps")}))
    models = [one if isinstance(one, Model) else load(one) for one in _several(problems, WITH_A_TRADE_OFF, "problems")]
    names = {model: learner_names(model, algorithms) for model in models}
    origins: dict[Yardstick, str] = {}
    trials: list[Trial] = []
    left_out: list[str] = []
    for model in dict.fromkeys(models):  # One without a score is refused before any learning.
        own, reasons = _yardsticks(model, goal, tolerance, max_size)
        origins, left_out = origins | own, left_out + reasons
        trials += _trials(list(own), names[model], budgets, count)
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
    model: Model, goal: Goals | None, tolerance: Number, max_size: Number
) -> tuple[dict[Yardstick, str], list[str]]:
    """A yardstick for each goal that has a score, with the goal's origin, and why the other goals have none."""
    model, asked = paper_goals(model, goal, "scores")
    solver = functools.cache(functools.partial(solve, model, tolerance=tolerance, max_size=max_size))
    neutral, *risky = compared_goals(model, asked, solver).items()
    origins, left_out = {}, []
    for one, origin in risky or [neutral]:
        try:
            origins[Yardstick.of(model, one, tolerance=tolerance, max_size=max_size, solver=solver)] = origin
        except NoScoreError as error:
            left_out.append(error)
    if not origins:
        raise left_out[0]
    return origins, list(map(str, left_out))


def _trials(yardsticks: Sequence[Yardstick], names: Sequence[str], budgets: Sequence[int], seeds: int) -> list[Trial]:
    """For one problem. A risk-neutral learner's one run serves both goals."""
    model, effort = yardsticks[0].model, min(one.effort for one in yardsticks)
    goals = tuple(one.goal for one in yardsticks if isinstance(one.goal, PaperGoal))
    if not (pursued := pursuits(names, [Neutral(), *goals], insist=False)):
        raise InputError("none of these learners pursues a goal that has a score here; choose other `algorithms=`")
    return [
        Trial(model, name, goal, seed, budget, {}, (goal,) if goal in goals else goals, effort, brief=True)
        for name in pursued
        for goal in pursued[name]
        for budget in budgets
        for seed in range(seeds)
    ]
