"""What a learner is given, and what it returns."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from dp.display import BAD, MAIN, axes, frame, html_facts
from dp.errors import InputError
from dp.goals import Goals, OneBound
from dp.numerics.arrays import Floats
from dp.policy import Policy
from dp.version import __version__
from refcvar.learners.aim import Aim
from refcvar.learners.risk import RiskBound
from refcvar.simulators.base import Cut, Episode, Simulator
from refcvar.simulators.compiled import CompiledSimulator, Dynamics
from refcvar.simulators.playing import Played

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

CHECKPOINTS = 40
_CHECKPOINT_GROWTH = 1.5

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


class RiskEstimate(NamedTuple):
    """What `episodes` closing episodes of a run's policy say of one `constraint`. It is an estimate, and proves
    nothing.

    `value` and its 95% interval are in the user's units, and None if no episodes fitted. The `verdict` is "met" or
    "broken" if the whole interval lies on one side of the bound, and otherwise "undecided".
    """

    constraint: str
    verdict: str
    episodes: int
    value: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.constraint} has no estimate: too few steps were left to play the policy"
        seems = "is too close to tell" if self.verdict == "undecided" else f"seems {self.verdict}"
        interval = f"95% interval [{self.low:.5g}, {self.high:.5g}]"
        return f"{self.constraint} {seems}: estimated {self.value:.5g}, {interval}, from {self.episodes:,} episodes"


class BoundWarning(UserWarning):
    """A run's closing episodes say that its policy breaks a bound.

    Examples:
        >>> import refcvar
        >>> import warnings
        >>> with warnings.catch_warnings(record=True, action="always", category=refcvar.BoundWarning) as caught:
        ...     goal = refcvar.CVaR(confidence=0.8, bound=1)  # No policy meets it.
        ...     run = refcvar.learn(refcvar.load("two-arm"), goal, algorithm="pg-cvar", steps=1e5)
        >>> run.verdict, caught[-1].category.__name__
        ('broken', 'BoundWarning')
    """


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run:
    """What `learn` returns. It can be pickled, if any function given as `features` can.

    A run with a bound closes by playing its policy, for 5% of its steps and 200,000 at most, or uses the episodes of
    its assurance. That gives `estimates`, which prove nothing; on a model, `grade` is exact. A good policy lies nearer
    to its bound than the interval is wide, so "undecided" is usual.

    Attributes:
        algorithm: The learner's name.
        goal: What it pursued. A risk-neutral learner drops the bound.
        policy: The last iterate.
        nu: Its level, if it has one.
        lam: Its multiplier, if it has one.
        steps: The simulator steps taken.
        seed: The seed.
        settings: Every choice that was made. Passing them back to `learn` repeats the run.
        history: The checkpoints, each with `steps`, `nu`, `lam` and `policy`.
        estimates: For each `constraint`: its `value` and 95% interval from `low` to `high`, the `episodes` played, and
            a `verdict` of "met" or "broken" if the whole interval is on one side of the bound. With under 1,000 steps,
            or no room for two episodes, the figures are None.
        attainable: False if the samples say that no policy meets the bound. `policy` is then the safest found. The
            paper's learners cannot tell, and give None.
        assurance: None unless it was asked for. With probability `level`, the true risk is no worse than `risk_bound`,
            by a check of `episodes`. The goal's bound is `shown` if that is within it; if not, `reason` says why.
        critic: An actor-critic's weights `v[knot, feature]`.

    Examples:
        >>> import refcvar
        >>> run = refcvar.learn(refcvar.load("two-arm"), refcvar.Neutral(), algorithm="pg", steps=1e5)
        >>> run.algorithm, run.steps <= 1e5, run.history[-1].policy is run.policy
        ('pg', True, True)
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
    estimates: tuple[RiskEstimate, ...] = ()
    version: str = __version__

    @property
    def verdict(self) -> str | None:
        """The worst verdict of the `estimates`: "broken", "undecided" or "met". None for a goal without a bound."""
        verdicts = {one.verdict for one in self.estimates}
        return next((one for one in ("broken", "undecided", "met") if one in verdicts), None)

    def __repr__(self) -> str:
        seems = "".join(f"; {one}" for one in self.estimates)
        return f"<Run of {self.algorithm}: seed {self.seed}, {self.steps:,} steps, refcvar {self.version}{seems}>"

    def _repr_html_(self) -> str:
        facts: dict[str, object] = {"goal": self.goal, "steps": f"{self.steps:,}", "seed": self.seed}
        facts |= {"nu": self.nu, "lam": self.lam, "attainable": self.attainable, "assurance": self.assurance}
        known = [(name, fact) for name, fact in facts.items() if fact is not None]
        return html_facts(f"Run of {self.algorithm}", [*known, *(("estimate", one) for one in self.estimates)])

    def to_frame(self) -> "DataFrame":
        """The checkpoints as a table. `compare` grades them too.

        Returns:
            A row for each, with `steps`, `nu` and `lam`. What a learner lacks is NaN.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> list(refcvar.learn(refcvar.load("two-arm"), algorithm="pg-cvar", steps=1e5).to_frame())
            ['steps', 'nu', 'lam']
        """
        rows = ({"steps": one.steps, "nu": one.nu, "lam": one.lam} for one in self.history)
        return frame(rows).astype({"nu": float, "lam": float})

    def plot(self, ax: "Axes | None" = None, of: Literal["lam", "nu"] = "lam") -> "Axes":
        """Draw `lam` or `nu` at each checkpoint, with its running average over the checkpoints.

        Args:
            ax: The axes to draw on. By default, those of a new pyplot figure.
            of: "lam" or "nu".

        Returns:
            The axes.

        Raises:
            InputError: The run has no such variable.

        Examples:
            >>> import refcvar
            >>> refcvar.learn(refcvar.load("two-arm"), algorithm="pg-cvar", steps=1e5).plot(of="nu").get_ylabel()
            'nu'
        """
        if of not in ("lam", "nu"):
            raise InputError(f"of is {of!r}; choose from lam, nu")
        known = [(one.steps, getattr(one, of)) for one in self.history if getattr(one, of) is not None]
        if not known:
            raise InputError(f"this run of {self.algorithm} has no {of}; compare() draws a learner's regret")
        ax, (steps, values) = axes(ax), np.array(known).T
        ax.plot(steps, values, ".-", color=MAIN, alpha=0.5, label=f"{self.algorithm}: checkpoints")
        ax.plot(steps, values.cumsum() / np.arange(1, len(values) + 1), color=BAD, label="running average")
        ax.set(xlabel="simulator steps", ylabel=of)
        ax.legend()
        return ax


@dataclass(eq=False)
class Task:
    """One run in progress: the simulator, the goal, and the account of steps, which `budget` caps.

    A goal that is more than one bound comes as the `aim`, and `goal` is then `Neutral`. `reserve` steps are kept from
    the learner for the closing episodes, unless the episodes of a check are `checked` in their place.
    """

    simulator: Simulator
    goal: OneBound
    budget: int
    rng: np.random.Generator
    progress: Progress | None = None
    steps: int = 0
    history: list[Checkpoint] = field(default_factory=list)
    critic: Floats | None = None
    attainable: bool | None = None
    assurance: Assurance | None = None
    aim: Aim | None = None
    reserve: int = 0
    checked: Played | None = None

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
        level = self.risk.bound if self.risk.free_level or self.risk.is_mean else self.risk.level
        return 2 * cost or 1.0, 2 * max(constraint, abs(level)) or 1.0

    @property
    def left(self) -> int:
        return max(self.budget - self.reserve - self.steps, 0)

    @contextlib.contextmanager
    def using_reserve(self) -> Iterator[None]:
        """For steps without which the run would fail."""
        reserve, self.reserve = self.reserve, 0
        try:
            yield
        finally:
            self.reserve = reserve

    @property
    def checkpoint_due(self) -> bool:
        """In each of `CHECKPOINTS` equal parts of the budget, and more often at first, for a logarithmic axis."""
        if not self.history:
            return True
        last = self.history[-1].steps
        in_a_new_part = self.steps * CHECKPOINTS // self.budget > last * CHECKPOINTS // self.budget
        return in_a_new_part or self.steps > _CHECKPOINT_GROWTH * last

    def spend(self, steps: int) -> None:
        self.steps += int(steps)
        if self.progress:
            self.progress(self.steps, self.budget)

    def record(self, policy: Policy, nu: float | None, lam: float | None) -> None:
        """Keep an iterate. `nu` is given as a cost."""
        has_nu, has_lam = self.aim or self.risk.free_level, self.aim or self.risk.active
        shown_nu = float(self.simulator.constraint_sign * nu) if nu is not None and has_nu else None
        shown_lam = float(lam) if lam is not None and has_lam else None
        self.history.append(Checkpoint(self.steps, shown_nu, shown_lam, policy))
