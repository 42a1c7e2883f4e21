"""What a learner is given, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dp.goals import Goals, PaperGoal
from dp.numerics.arrays import Floats
from dp.policy import Policy
from refcvar.learners.risk import RiskBound
from refcvar.simulators.base import Cut, Episode, Simulator
from refcvar.simulators.compiled import CompiledSimulator, Dynamics
from refcvar.version import __version__

CHECKPOINTS = 40

Progress = Callable[[int, int], None]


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
    goal: Goals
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
    goal: PaperGoal
    budget: int
    rng: np.random.Generator
    progress: Progress | None = None
    steps: int = 0
    history: list[Checkpoint] = field(default_factory=list)
    critic: Floats | None = None
    attainable: bool | None = None
    assurance: Assurance | None = None

    def __post_init__(self) -> None:
        self.risk = RiskBound.of(self.goal, self.simulator.constraint_sign, self.simulator.constraint_bounds)
        self.cut = Cut(self.simulator.episode_limit)

    def episode(self) -> Episode:
        return Episode(self.simulator, self.rng, self.cut)

    @property
    def dynamics(self) -> Dynamics:
        assert isinstance(self.simulator, CompiledSimulator)
        return self.simulator.dynamics._replace(limit=self.cut.limit, forfeit=self.cut.forfeit)

    def forfeit(self, totals: Floats) -> tuple[float, float]:
        """What makes a shortest path that never ends worse than any of these rows of (G, J), and past the bound."""
        cost, constraint = np.abs(totals).max(axis=0).tolist()
        level = self.risk.bound if self.risk.free_level else self.risk.level
        return 2 * cost or 1.0, 2 * max(constraint, abs(level)) or 1.0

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
        shown_nu = float(self.simulator.constraint_sign * nu) if nu is not None and self.risk.free_level else None
        shown_lam = float(lam) if lam is not None and self.risk.active else None
        self.history.append(Checkpoint(self.steps, shown_nu, shown_lam, policy))
