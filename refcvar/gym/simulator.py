"""An environment as a simulator, to learn on and to estimate with."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Bools
from dp.numerics.exact import Number, exact, whole
from refcvar.gym.library import check_environment, gymnasium, name_of, one_number, take_step, time_limit
from refcvar.simulators.base import Simulator, Step, checked_simulator
from refcvar.simulators.compiled import path_limit

if TYPE_CHECKING:
    from gymnasium import Env

_PROBE_STEPS = 200
_SEEDS = 2**31  # Many environments take no more than a signed 32-bit integer.
# An observation of more integers than this, such as an image, seldom comes twice.
_MOST_DISCRETE_ENTRIES = 32


class GymSimulator(Simulator):
    """A Gymnasium environment as a `Simulator`, whose objective is the reward.

    A policy's `state` is `encode(observation)`, and its actions count from 0.

    Args:
        env: An environment with discrete actions.
        discount: By default 1, or the model's if the environment is from `to_gym`.
        horizon: The most decisions in an episode. By default, the time limit.
        constraint: "cost" for `info["cost"]`, or "reward". By default it is the cost, if a short probe finds one.
        masked: Whether a policy is confined to `info["action_mask"]` or `action_masks()`.

    Raises:
        InputError: The environment is of another kind, or the horizon is past its time limit.

    Examples:
        >>> import refcvar
        >>> import gymnasium
        >>> simulator = refcvar.GymSimulator(gymnasium.make("FrozenLake-v1"), discount=0.99)
        >>> simulator.states, simulator.actions, simulator.horizon
        (16, 4, 100)
    """

    objective_sign, stationary = -1, True
    fingerprint = None  # An environment is code, which no hash pins down.

    def __init__(
        self, env: "Env", *, discount: Number | None = None, horizon: int | None = None,
        constraint: str | None = None, masked: bool = True,
    ) -> None:  # fmt: skip
        check_environment(env)
        if constraint not in (None, "cost", "reward"):
            raise InputError(f"constraint is {constraint!r}; give 'cost' or 'reward'")
        self.env: Any = env
        action_space: Any = env.action_space
        self.actions, self.first_action = int(action_space.n), int(action_space.start)
        self._masked, self._constraint, self._info = masked, constraint, dict[str, Any]()
        self._masks = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        self._set_clock(discount, horizon)
        self._read_space()
        self.constraint_sign = 1 if constraint == "cost" or (constraint is None and self._gives_cost()) else -1

    @property
    def shown_model(self) -> Model | None:
        """The model whose state numbers an environment from `to_gym` shows, with the constraint in our sign."""
        model = getattr(self.env.unwrapped, "model", None)
        shown = isinstance(model, Model) and (self.states, self.actions) == model.legal.shape
        if not (model and shown):
            return None
        if model.constraint_sign == self.constraint_sign:
            return model
        if model.viewing:
            raise InputError(f"the environment turns the sign of {model.constraint_name!r}; give the model itself")
        # Once turned, it is no longer the total that its name stands for.
        return dataclasses.replace(
            model, constraint_sign=self.constraint_sign, objective_name="cost", constraint_name="cost"
        )

    @property
    def episode_limit(self) -> int:
        """Where `to_gym` truncates a shortest path, it is cut and has not ended."""
        model = getattr(self.env.unwrapped, "model", None)
        is_ours = self.is_shortest_path and isinstance(model, Model) and model.is_shortest_path
        return path_limit(len(model.states)) if model and is_ours else super().episode_limit

    def _set_clock(self, discount: Number | None, horizon: int | None) -> None:
        limits = [time_limit(self.env), None if horizon is None else whole(horizon, "horizon")]
        if isinstance(model := getattr(self.env.unwrapped, "model", None), Model):
            self.discount = float(model.discount)
            limits.append(None if model.is_shortest_path else model.longest_episode)
        if discount is not None:
            self.discount = float(exact(discount, "discount"))
        self.horizon = min(filter(None, limits), default=None)
        if limits[1] not in (None, self.horizon):
            raise InputError(
                f"the environment stops after {self.horizon} steps; give a shorter `horizon=`, or raise its time limit"
            )
        checked_simulator(self)

    def _read_space(self) -> None:
        space = self.env.observation_space
        leaves = [leaf for leaf, _ in _leaves(space, space.sample())]
        whole_numbers = all(leaf.dtype.kind in "iub" for leaf in leaves)
        self.discrete = whole_numbers and sum(np.prod(leaf.shape) for leaf in leaves) <= _MOST_DISCRETE_ENTRIES
        self.states = int(space.n) if isinstance(space, gymnasium().spaces.Discrete) else None

    def _gives_cost(self) -> bool:
        rng = np.random.default_rng(0)
        self.reset(rng)
        for _ in range(_PROBE_STEPS):
            *_, terminated, truncated, self._info = take_step(self.env, self._any_action(rng))
            if "cost" in self._info:
                return True
            if terminated or truncated:
                self.reset(rng)
        return False

    def _any_action(self, rng: np.random.Generator) -> int:
        return self.first_action + int((self.legal() * (1 + rng.random(self.actions))).argmax())

    def encode(self, observation: Any) -> Any:
        """A Discrete observation as its index from 0, and any other as one flat vector of its numbers."""
        space = self.env.observation_space
        if self.states is not None:
            return int(observation) - int(space.start)
        parts = [np.ravel(part) for _, part in _leaves(space, observation)]
        return np.concatenate(parts).astype(np.int64 if self.discrete else float)

    def reset(self, rng: np.random.Generator) -> Any:
        observation, self._info = self.env.reset(seed=int(rng.integers(_SEEDS)))
        return self.encode(observation)

    def step(self, action: int) -> Step:
        observation, reward, terminated, truncated, self._info = take_step(self.env, self.first_action + int(action))
        if self.constraint_sign < 0 and self._constraint is None and "cost" in self._info:
            raise InputError('info["cost"] first came late; use refcvar.GymSimulator(env, constraint="cost")')
        constraint = one_number(self._info.get("cost", 0.0), "cost") if self.constraint_sign > 0 else reward
        return Step(self.encode(observation), reward, constraint, terminated, truncated)

    def legal(self) -> Bools:
        mask = self._masks() if self._masks else self._info.get("action_mask")
        return np.asarray(mask, np.bool_) if self._masked and mask is not None else super().legal()

    def describe(self) -> str:
        length = f"at most {self.horizon} decisions" if self.horizon else "no time limit"
        constrained = 'info["cost"]' if self.constraint_sign > 0 else "the same total"
        return (
            f"{name_of(self.env)}: simulated, {self.actions} actions, {length}, discount {self.discount:g}; "
            f"maximise reward, risk on {constrained}"
        )


def _leaves(space: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """Each array-like space inside `space`, with its part of `value`."""
    spaces = gymnasium().spaces
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in space.spaces if isinstance(space, spaces.Dict) else range(len(space)):
            yield from _leaves(space[key], value[key])
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield space, value
    else:
        raise InputError(f"{type(space).__name__} observations have no fixed size; wrap the environment to give a Box")
