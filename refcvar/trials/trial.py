"""One run of one learner, and the record that exact evaluation makes of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dp.evaluate import Walk
from dp.goals import Goal, Neutral
from dp.law import Law
from dp.model import Model
from dp.policy import Policy
from refcvar.buying import Buying, buying
from refcvar.grading import measure
from refcvar.learners.run import Progress, Run
from refcvar.learning import learn

# The transitions that one run's learning curve may push mass along. A count, unlike a time, gives the same curve twice.
CURVE_TRANSITIONS = 20_000_000
FEWEST_CURVE_POINTS = 4


@dataclass(frozen=True, eq=False)
class Trial:
    """A run that is yet to be made. `settings` holds only the changes to the learner's defaults."""

    algorithm: str
    goal: Goal
    seed: int
    steps: int
    settings: Mapping[str, Any]
    with_law: bool


class Point(NamedTuple):
    """A checkpoint of a run, with the exact mean and risk of its policy."""

    steps: int
    mean: float
    risk: float | None
    nu: float | None
    lam: float | None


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
    """All that a report needs of a run. `policy` is None once the record has been through a file."""

    run: RunSummary
    mean: float
    std: float
    law: Law | None
    curve: tuple[Point, ...]
    buying: Buying | None
    policy: Policy | None = None


def carry_out(model: Model, trial: Trial, progress: Progress | None = None) -> Finished:
    run = learn(
        model, trial.goal, algorithm=trial.algorithm, steps=trial.steps, seed=trial.seed, progress=progress,
        **trial.settings,
    )  # fmt: skip
    summary = RunSummary(*(getattr(run, name) for name in RunSummary._fields))
    mean, std, law = measure(model, run.policy, with_law=trial.with_law)
    return Finished(summary, mean, std, law, _curve(model, run), buying(model, run.policy), run.policy)


def _curve(model: Model, run: Run) -> tuple[Point, ...]:
    """Evenly spaced checkpoints, from the first to the last: fewer where each is costly to evaluate."""
    risk_of = None if isinstance(run.goal, Neutral) else run.goal.risk
    outcomes = np.diff(model.state_first_outcome)
    visits = Walk(model, run.policy, spend=risk_of is not None or run.policy.reads_spent)
    work = sum(int(outcomes[visit.situations.state].sum()) for visit in visits)
    count = min(len(run.history), max(FEWEST_CURVE_POINTS, CURVE_TRANSITIONS // work))
    points = []
    for index in np.linspace(0, len(run.history) - 1, count).round().astype(int):
        steps, nu, lam, policy = run.history[index]
        mean, _, law = measure(model, policy, with_law=risk_of is not None)
        points.append(Point(steps, mean, risk_of(law) if risk_of and law else None, nu, lam))
    return tuple(points)
