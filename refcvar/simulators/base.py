"""The interface between a learner and a problem."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from dp.clock import Clock
from dp.errors import InputError
from dp.numerics.arrays import Bools
from dp.numerics.exact import as_float, whole

# An endless episode stops once the rest of it could add no more than this share of the largest possible total.
CUT_OFF_TOLERANCE = 1e-4
_LONGEST_EPISODE = 100_000


class Step(NamedTuple):
    """What one action of a `Simulator` brought, in the user's units and signs.

    Attributes:
        observation: The next observation.
        cost: The objective's amount: a reward if the simulator's `objective_sign` is -1.
        constraint_cost: The constraint total's amount.
        ended: Whether the episode has come to its end.
        cut_off: Whether it was stopped before its end.

    Examples:
        >>> import refcvar
        >>> refcvar.Step([0.5], cost=1, constraint_cost=0, ended=False).cut_off
        False
    """

    observation: Any
    cost: float
    constraint_cost: float
    ended: bool
    cut_off: bool = False


class Simulator(ABC):
    """A problem that is known only by playing it. Subclass this, set `actions`, and write `reset` and `step`.

    With no `horizon` and no `discount`, it is a shortest path. It has only its two costs, so a goal names no totals.

    Attributes:
        actions: The number of actions.
        states: Set it if observations are integers below this number. Otherwise they are other discrete states or
            vectors of reals, and `learn` plays up to 1,000 steps to see which.
        discount: Step `k` counts `discount ** k`.
        horizon: The most decisions in an episode.
        episode_limit: On a shortest path, the steps after which an episode is cut. The default is 100,000.
        objective_sign: -1 if a step's `cost` is a reward.
        constraint_sign: -1 if its `constraint_cost` is a reward.
        constraint_bounds: The least and greatest constraint cost of one step. Assurance of a CVaR or a mean needs them.
        stationary: True promises that `step` does not depend on the time, and never reports the horizon as `ended`.
            `plug-in` and `q-learning` then share samples between steps.
        features_only: If True, a learner may use a state's number only to look up its `coordinates`.

    Examples:
        >>> import refcvar
        >>> class Toll(refcvar.Simulator):
        ...     actions, states, horizon = 2, 1, 3
        ...     def reset(self, rng):
        ...         return 0
        ...     def step(self, action):
        ...         return refcvar.Step(0, cost=action, constraint_cost=0, ended=False)
        >>> refcvar.estimate(Toll(), None, [1], episodes=10).mean.value
        3.0
    """

    actions: int
    states: int | None = None
    discount: float = 1.0
    horizon: int | None = None
    objective_sign: int = 1
    constraint_sign: int = 1
    constraint_bounds: tuple[float, float] | None = None
    stationary: bool = False
    features_only: bool = False

    @abstractmethod
    def reset(self, rng: np.random.Generator) -> Any:
        """Start an episode.

        Args:
            rng: Draw all of the episode's randomness from this, so that a seed repeats a run.

        Returns:
            The first observation.
        """

    @abstractmethod
    def step(self, action: int) -> Step:
        """Play an action.

        Args:
            action: One of `range(actions)`.

        Returns:
            What it brought.
        """

    def legal(self) -> Bools:
        """Which actions may be played now. Override this if some may not.

        Returns:
            A flag for each action, and one at least that is True.

        Examples:
            >>> import refcvar
            >>> class Stay(refcvar.Simulator):
            ...     actions, reset, step = 2, None, None
            >>> Stay().legal().tolist()
            [True, True]
        """
        return np.array([True] * self.actions)

    @property
    def clocked(self) -> bool:
        """Whether a policy needs the step count beside the observation."""
        return self.horizon is not None

    @property
    def endless(self) -> bool:
        return self.horizon is None and self.discount < 1

    @property
    def is_shortest_path(self) -> bool:
        """Whether nothing but the policy makes an episode end. One that reaches the `episode_limit` is then cut."""
        return self.horizon is None and self.discount == 1

    @property
    def episode_limit(self) -> int:
        """The most steps that an episode is given."""
        if self.endless:
            return Clock(self.discount, None).steps(CUT_OFF_TOLERANCE)
        return self.horizon or _LONGEST_EPISODE


def checked_simulator(simulator: object) -> Simulator:
    if isinstance(simulator, type):
        raise InputError(f"{simulator.__name__} is a class; give an instance, as in {simulator.__name__}()")
    if not isinstance(simulator, Simulator):
        raise InputError(f"cannot simulate a {type(simulator).__name__}; give a model or a refcvar.Simulator")
    whole(getattr(simulator, "actions", "not set"), "the simulator's `actions`")
    if simulator.horizon is not None:
        whole(simulator.horizon, "the simulator's horizon")
    if not 0 < simulator.discount <= 1:
        raise InputError(f"the simulator's discount is {simulator.discount}; give a number above 0 and at most 1")
    whole(simulator.episode_limit, "the simulator's episode_limit")
    # These must read a float32 as the steps do, or a cost of 0.7 would lie outside its own bound.
    if isinstance(simulator.discount, np.float32):
        simulator.discount = as_float(simulator.discount)
    bounds = simulator.constraint_bounds
    if bounds is not None and any(isinstance(end, np.float32) for end in bounds):
        simulator.constraint_bounds = as_float(bounds[0]), as_float(bounds[1])
    return simulator


class Cut(NamedTuple):
    """An episode stops after `limit` steps. If a shortest path has not ended by then, it pays these two costs more."""

    limit: int
    forfeit: tuple[float, float] = (0.0, 0.0)


class Episode:
    """One episode of any simulator, with costs turned so that less is better and totals kept.

    A shortest path that is stopped before its end is `unfinished`.
    """

    def __init__(self, simulator: Simulator, rng: np.random.Generator, cut: Cut | None = None) -> None:
        self.simulator = simulator
        self.observation = simulator.reset(rng)
        self.steps, self.weight, self.cost, self.spent = 0, 1.0, 0.0, 0.0
        self.terminal = self.ended = self.over = self.unfinished = False
        self._limit, self._forfeit = cut or Cut(simulator.episode_limit)

    def legal(self) -> Bools:
        legal = np.asarray(self.simulator.legal(), np.bool_)
        if legal.shape != (self.simulator.actions,) or not any(legal.tolist()):
            raise InputError(
                f"at step {self.steps} the simulator's legal() gave {legal}; flag each action, one at least"
            )
        return legal

    def play(self, action: int) -> tuple[float, float]:
        """Take a step, and return its cost and its constraint cost."""
        simulator = self.simulator
        self.observation, cost, constraint, ended, cut_off = Step(*simulator.step(action))
        cost, constraint = as_float(cost), as_float(constraint)
        if not (math.isfinite(cost) and math.isfinite(constraint)):
            raise InputError(f"at step {self.steps} the simulator gave costs {cost} and {constraint}; keep them finite")
        cost, constraint = simulator.objective_sign * cost, simulator.constraint_sign * constraint
        if self.steps + 1 == self._limit and simulator.is_shortest_path and not ended:
            self.unfinished, cost, constraint = True, cost + self._forfeit[0], constraint + self._forfeit[1]
        self.cost += self.weight * cost
        self.spent += self.weight * constraint
        self.weight *= simulator.discount
        self.steps += 1
        self.over = bool(ended or cut_off or self.steps == self._limit)
        self.terminal = bool(ended)
        self.ended = self.terminal or (self.over and not simulator.endless)
        return cost, constraint
