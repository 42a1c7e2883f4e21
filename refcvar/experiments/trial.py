"""One run of one learner, and the record that evaluation makes of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dp.evaluate import Walk
from dp.goals import Goal, Neutral
from dp.model import Model
from dp.policy import Policy
from refcvar.experiments.buying import Buying, buying
from refcvar.experiments.learning import learn
from refcvar.grading.figure import Method, weakest
from refcvar.grading.measuring import Effort, Measurement, measure
from refcvar.learners.run import Checkpoint, Progress, Run

# The transitions that one run's learning curve may push mass along. A count, unlike a time, gives the same curve twice.
CURVE_TRANSITIONS = 20_000_000
FEWEST_CURVE_POINTS = 4
# Discounted totals share no small unit, so each of their transitions counts as several.
_DISCOUNTED_WEIGHT = 10


@dataclass(frozen=True, eq=False)
class Trial:
    """A run that is yet to be made. `settings` holds only the changes to the learner's defaults.

    Its policy is measured under all of `goals`, and its checkpoints under `goal`. A `brief` one has no curve or map.
    """

    algorithm: str
    goal: Goal
    seed: int
    steps: int
    settings: Mapping[str, Any]
    goals: tuple[Goal, ...]
    effort: Effort
    brief: bool = False


class Point(NamedTuple):
    """A checkpoint of a run, with the mean and risk of its policy, and the weaker of their methods."""

    steps: int
    mean: float
    risk: float | None
    nu: float | None
    lam: float | None
    method: Method


class RunSummary(NamedTuple):
    """A run without its policies."""

    algorithm: str
    seed: int
    steps: int
    nu: float | None
    lam: float | None
    settings: Mapping[str, Any]
    version: str


class Finished(NamedTuple):
    """All that a report needs of a run. `policy` is None for a brief trial, and after a trip through a file."""

    run: RunSummary
    measured: Measurement
    curve: tuple[Point, ...]
    buying: Buying | None
    policy: Policy | None = None


def carry_out(model: Model, trial: Trial, progress: Progress | None = None) -> Finished:
    run = learn(
        model, trial.goal, algorithm=trial.algorithm, steps=trial.steps, seed=trial.seed, progress=progress,
        **trial.settings,
    )  # fmt: skip
    summary = RunSummary(*(getattr(run, name) for name in RunSummary._fields))
    measured = measure(model, run.policy, trial.goals, trial.effort)
    if trial.brief:
        return Finished(summary, measured, (), None)
    return Finished(
        summary, measured, _curve(model, run, measured, trial.effort), buying(model, run.policy), run.policy
    )


def _curve(model: Model, run: Run, last: Measurement, effort: Effort) -> tuple[Point, ...]:
    """Evenly spaced checkpoints, from the first to the last: fewer where each is costly to evaluate."""
    exact = last.method == "exact" and not model.endless
    count = min(len(run.history), _affordable(model, run, effort) if exact else FEWEST_CURVE_POINTS)
    *earlier, final = (run.history[index] for index in np.linspace(0, len(run.history) - 1, count).round().astype(int))
    effort = effort if exact else effort.rough()
    points = (
        _point(checkpoint, run.goal, measure(model, checkpoint.policy, [run.goal], effort)) for checkpoint in earlier
    )
    return *points, _point(final, run.goal, last)


def _affordable(model: Model, run: Run, effort: Effort) -> int:
    outcomes, work = np.diff(model.state_first_outcome), 0
    spend = not isinstance(run.goal, Neutral) or run.policy.reads_spent
    weight = _DISCOUNTED_WEIGHT if spend and model.discount != 1 else 1
    for visit in Walk(model, run.policy, spend=spend, limit=effort.transitions):
        work += weight * int(outcomes[visit.situations.state].sum())
        if work * FEWEST_CURVE_POINTS > CURVE_TRANSITIONS:
            return FEWEST_CURVE_POINTS
    return CURVE_TRANSITIONS // work


def _point(checkpoint: Checkpoint, goal: Goal, measured: Measurement) -> Point:
    mean, risk = measured.mean, None if isinstance(goal, Neutral) else measured.risk(goal)
    method = weakest((mean.method, (risk or mean).method))
    return Point(checkpoint.steps, mean.value, risk.value if risk else None, checkpoint.nu, checkpoint.lam, method)
