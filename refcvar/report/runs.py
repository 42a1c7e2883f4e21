"""The record of a run. A comparison and a scoreboard are two views of a list of these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dp.goals import OneBound, PaperGoal
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.policy import Policy
from dp.programme import Programme
from refcvar.grading.figure import Method
from refcvar.grading.measuring import Effort, Measurement


@dataclass(frozen=True, eq=False)
class Trial:
    """A run as it is asked for. `settings` holds only the changes to the learner's defaults.

    Its policy is measured under all of `goals`, and its checkpoints under `goal`. A `brief` one has no curve or map.
    `learner` is the user's own function, with the goal as the user wrote it. `algorithm` is then any text.
    """

    model: Model
    algorithm: str
    goal: PaperGoal
    seed: int
    steps: int
    settings: Mapping[str, Any]
    goals: tuple[PaperGoal, ...]
    effort: Effort
    brief: bool = False
    learner: tuple[Callable[..., object], PaperGoal] | None = None


class CurvePoint(NamedTuple):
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


class RunRecord(NamedTuple):
    """All that a report needs of a run. `policy` is None for a brief trial, and after a trip through a file.

    A user's learner may take more steps than its budget, and may leave no `policy` and no `map`.
    """

    trial: Trial
    run: RunSummary
    measured: Measurement
    curve: tuple[CurvePoint, ...] = ()
    map: Floats | None = None
    policy: Policy | None = None


class RefusedRun(NamedTuple):
    """A trial with no result: our learner refused it, as it does a budget too small, or the user's learner failed."""

    trial: Trial
    reason: str


def goal_text(model: Model, goal: PaperGoal | OneBound) -> str:
    """The totals are named where they are not the model's own."""
    return str(Programme.of(model, goal)) if model.viewing else goal.describe(model.constraint_sign)
