"""What a learner is given, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dp.goals import Chance, CVaR, Goal
from dp.law import tail_mass
from dp.numerics.arrays import Bools, Floats
from dp.numerics.exact import exact
from dp.numerics.jit import inlined
from dp.policy import Policy
from refcvar.simulators.base import Simulator
from refcvar.version import __version__

NEUTRAL, CVAR, CHANCE = range(3)
CHECKPOINTS = 40
# Simulators add costs in floats, so a total this close to a threshold, relative to its size, is on it.
ROUNDING = 1e-12
_CANCELLATION = 1e-14

Progress = Callable[[int, int], None]


class Aim(NamedTuple):
    """A goal as kernels read it, in costs. `bound` is beta or delta, and `tail` is `1 - alpha`."""

    kind: int
    bound: float = 0.0
    tail: float = 1.0
    threshold: float = 0.0

    @classmethod
    def of(cls, goal: Goal, sign: int, step_bounds: tuple[float, float] | None = None) -> "Aim":
        """`step_bounds` are the least and the greatest constraint cost of one step, where they are known."""
        if isinstance(goal, CVaR):
            return cls(CVAR, sign * float(exact(goal.bound)), tail_mass(goal.confidence))
        if isinstance(goal, Chance):
            # Costs of both signs cancel, and leave rounding of their own size: 0.7 + 0.1 - 0.8 must reach 0.
            cancelling = max(0.0, min(-step_bounds[0], step_bounds[1])) if step_bounds else 0.0
            threshold = sign * float(exact(goal.threshold)) - _CANCELLATION * cancelling
            return cls(CHANCE, float(exact(goal.bound)), threshold=threshold)
        return cls(NEUTRAL)


@inlined
def reaches(total: float, level: float) -> bool:
    """`total >= level`, where 0.7 + 0.1 reaches 0.8."""
    return total >= level - ROUNDING * abs(level)


def reaching(totals: Floats, level: float) -> Bools:
    distinct, index = np.unique(totals, return_inverse=True)
    return np.array([reaches(total, level) for total in distinct.tolist()])[index]


class Checkpoint(NamedTuple):
    """The iterate after `steps` simulator steps, with `nu` in the user's units."""

    steps: int
    nu: float | None
    lam: float | None
    policy: Policy


class Proposal(NamedTuple):
    """A policy, with `nu` as a cost. If the samples say that the bound is not `attainable`, it is the safest found."""

    policy: Policy
    nu: float | None
    lam: float | None
    attainable: bool


class Assurance(NamedTuple):
    """What a check of `episodes` fresh episodes says of a run's policy.

    With probability `level` or more, the true risk is no worse than `risk_bound`, which is in the user's units. The
    goal's bound is `shown` if that is within it; if not, `reason` says why. An unfinished check has no `risk_bound`.
    """

    shown: bool
    level: float
    risk_bound: float | None
    episodes: int
    reason: str | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run:
    """A finished run. `goal` is what it pursued, and `policy`, `nu` and `lam` are its last iterate.

    `critic` holds an actor-critic's weights `v[knot, feature]`. `attainable` is False if the samples say that no
    policy meets the bound, and `policy` is then the safest found; the paper's learners cannot tell. `assurance` is None
    unless it was asked for.
    """

    algorithm: str
    goal: Goal
    policy: Policy
    steps: int
    seed: int
    settings: Mapping[str, Any]
    nu: float | None
    lam: float | None
    history: list[Checkpoint]
    critic: Floats | None = None
    attainable: bool | None = None
    assurance: Assurance | None = None
    version: str = __version__

    def __repr__(self) -> str:
        return f"<Run of {self.algorithm}: seed {self.seed}, {self.steps:,} steps, refcvar {self.version}>"


@dataclass(eq=False)
class Task:
    """One run in progress: the simulator, the goal, and the account of steps, which `budget` caps."""

    simulator: Simulator
    goal: Goal
    budget: int
    rng: np.random.Generator
    progress: Progress | None = None
    steps: int = 0
    history: list[Checkpoint] = field(default_factory=list)
    critic: Floats | None = None
    attainable: bool | None = None
    assurance: Assurance | None = None

    def __post_init__(self) -> None:
        self.aim = Aim.of(self.goal, self.simulator.constraint_sign, self.simulator.constraint_bounds)

    @property
    def left(self) -> int:
        return self.budget - self.steps

    @property
    def checkpoint_due(self) -> bool:
        return self.steps * CHECKPOINTS >= len(self.history) * self.budget

    def spend(self, steps: int) -> None:
        self.steps += int(steps)
        if self.progress:
            self.progress(self.steps, self.budget)

    def record(self, policy: Policy, nu: float | None, lam: float | None) -> None:
        """Keep an iterate. `nu` is given as a cost."""
        shown_nu = float(self.simulator.constraint_sign * nu) if nu is not None and self.aim.kind == CVAR else None
        shown_lam = float(lam) if lam is not None and self.aim.kind != NEUTRAL else None
        self.history.append(Checkpoint(self.steps, shown_nu, shown_lam, policy))
