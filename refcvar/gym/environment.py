"""The environment that plays a model."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Bools
from dp.numerics.exact import Number
from dp.policy import Policy
from refcvar.gym.agents import agent_policy
from refcvar.gym.meter import RUNNING, Meter
from refcvar.gym.rules import Rules, observed_budget
from refcvar.gym.vector import ModelVectorEnv
from refcvar.simulators.compiled import draw


class ModelEnv(gymnasium.Env):
    """A model in Gymnasium. Make one with `refcvar.to_gym`.

    Attributes:
        model: The model that it plays.
        discount: The model's discount. Rewards and costs are undiscounted, so give the agent this.

    Examples:
        >>> import refcvar
        >>> env = refcvar.to_gym(refcvar.load("two-arm"))
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(0)
        >>> terminated, env.steps_taken
        (True, 1)
    """

    def __init__(self, model: Model, observe_step: bool, budget: float | None, illegal: str) -> None:
        self.model, self.discount = model, float(model.discount)
        self._rules, self._meter = Rules(model, observe_step, budget, illegal), RUNNING.get() or Meter()
        self._state, self._steps, self._spent, self._over = int(model.start_states[0]), 0, 0.0, True
        self.action_space, self.observation_space = spaces.Discrete(len(model.actions)), self._rules.observation_space()
        self._meter.seed(self)
        arguments = {"model": model, "observe_step": observe_step, "budget": budget, "illegal": illegal}
        self.spec = EnvSpec("refcvar/Model-v0", entry_point=f"{__name__}:ModelEnv", kwargs=arguments)

    @property
    def steps_taken(self) -> int:
        """The steps of this environment and its `vector`s. In `compare` and `scores`, those of the whole run."""
        return self._meter.steps

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode, as `gymnasium.Env.reset` does."""
        super().reset(seed=seed)
        self._state, self._steps, self._spent, self._over = self._rules.simulator.reset(self.np_random), 0, 0.0, False
        return self._observation(), {"action_mask": self.action_masks().astype(np.int8)}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Play an action, as `gymnasium.Env.step` does. `refcvar.to_gym` says what `info` holds."""
        model, rules, played = self.model, self._rules, self._played(action)
        self._meter.take(1)
        reward, cost, totals = 0.0, 0.0, dict.fromkeys(rules.totals, 0.0)
        if not model.ends[self._state]:  # `reset` cannot report a start that is an end, so this step does.
            pair = self._state * len(model.actions) + played
            outcome = draw(*rules.simulator.dynamics[:2], pair, self.np_random.random())
            reward, cost = 0.0 - model.cost.floats.item(outcome), 0.0 + model.constraint_cost.floats.item(outcome)
            totals = {name: amounts.item(outcome) for name, amounts in rules.totals.items()}
            self._state = model.transitions.next_state.item(outcome)
        ended = bool(model.ends[self._state] and not rules.is_stuck[self._state])
        cut = not ended and self._steps + 1 >= rules.limit
        self._spent += self.discount**self._steps * cost
        self._steps, self._over = self._steps + 1, ended or cut
        terminated, truncated = ended or (cut and rules.limit_terminates), cut and rules.limit_truncates
        info = {"cost": cost, "action_mask": self.action_masks().astype(np.int8), "replaced": played != int(action)}
        return self._observation(), reward, bool(terminated), bool(truncated), totals | info

    def _played(self, action: Any) -> int:
        if self._over:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset()")
        if not self.action_space.contains(action):
            raise InputError(f"the action is {action!r}; give a whole number from 0 to {len(self.model.actions) - 1}")
        if self.action_masks()[int(action)]:
            return int(action)
        if self._rules.illegal == "raise":
            raise InputError(f"state {self._state} has no action {action}; choose one that action_masks() allows")
        return int(self._rules.stand_in[self._state])

    def action_masks(self) -> Bools:
        """Which actions are legal now.

        Returns:
            A flag for each action.

        Examples:
            >>> import refcvar
            >>> env = refcvar.to_gym(refcvar.load("two-arm"))
            >>> observation, info = env.reset(seed=0)
            >>> env.action_masks().tolist()
            [True, True]
        """
        return self.model.legal[self._state] | (self.model.ends[self._state] and not self._over)

    def _observation(self) -> Any:
        rules = self._rules
        copy = int(self.np_random.integers(rules.copies)) if rules.copies > 1 else 0
        batch = rules.observations(self._steps, np.array([self._state]), np.array([self._spent]), copy)
        if isinstance(batch, dict):
            return {name: part[0] for name, part in batch.items()}
        return int(batch[0]) if rules.points is None else batch[0]

    def vector(
        self, num_envs: int, *, observe_step: bool | None = None, observe_budget: bool | None = None,
        budget: Number | None = None, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> ModelVectorEnv:  # fmt: skip
        """Many copies of this environment that step in compiled code. Their steps count towards `steps_taken`.

        Args:
            num_envs: How many copies.
            observe_step: As in `refcvar.to_gym`. By default, as this environment has it.
            observe_budget: The same.
            budget: The same.
            autoreset_mode: Gymnasium's "NextStep", "SameStep" or "Disabled".

        Returns:
            A Gymnasium vector environment.

        Raises:
            InputError: An option is unusable.

        Examples:
            >>> import refcvar
            >>> envs = refcvar.to_gym(refcvar.load("two-arm")).vector(3)
            >>> observations, infos = envs.reset(seed=0)
            >>> envs.step([0, 1, 0])[2].tolist(), envs.steps_taken
            ([True, True, True], 3)
        """
        own = self._rules
        shows_step = own.observe_step if observe_step is None else observe_step
        shows_budget = own.budget is not None if observe_budget is None else observe_budget
        if budget is None:
            budget = own.budget or 0 if shows_budget else 0
        rules = Rules(self.model, shows_step, observed_budget(shows_budget, budget), own.illegal)
        return ModelVectorEnv(rules, num_envs, autoreset_mode, self._meter)

    def policy(self, function: Callable[..., ArrayLike], *, masked: bool = False) -> Policy:
        """The policy of an agent on this environment. Illegal actions go as they do in `step`.

        Args:
            function: Maps a batch of observations (an array, or a dict of arrays) to rows of action probabilities, or
                to one action each.
            masked: Whether `function` also gets their action masks.

        Returns:
            A policy for `refcvar.grade`, which raises `InputError` when the function's answer is unusable.

        Examples:
            >>> import refcvar
            >>> model = refcvar.load("two-arm")
            >>> policy = refcvar.to_gym(model).policy(lambda states: 0 * states)
            >>> refcvar.grade(model, None, policy).method
            'exact'
        """
        return agent_policy(self._rules, function, masked)
