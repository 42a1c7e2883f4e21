"""The environment that plays a model, and the way back from its agents to policies."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Bools, Floats, Ints
from dp.policy import FunctionPolicy, Policy
from dp.relabel import labels_of
from refcvar.simulators.compiled import draw
from refcvar.simulators.from_model import simulator_of
from refcvar.simulators.observed import ObservedModel

_BUDGET_DIGITS = 12
# Our own keys of `info`, and the one that Gymnasium and Stable-Baselines3 keep for their statistics.
_TAKEN = ("cost", "action_mask", "replaced", "episode")


class ModelEnv(gymnasium.Env):
    """Make one with `refcvar.to_gym`. Rewards and costs are undiscounted, so give the agent `discount`."""

    def __init__(self, model: Model, observe_step: bool, budget: float | None, illegal: str) -> None:
        self.model, self.discount = model, float(model.discount)
        self._observe_step, self._budget, self._illegal = observe_step, budget, illegal
        self._simulator = simulator_of(model)
        self._points = model.points if isinstance(model, ObservedModel) else None
        self._copies = 1 if self._points is None else self._points.shape[1]
        self._limit, self._stand_in = self._simulator.episode_limit, model.legal.argmax(axis=1)
        # A shortest path stays put in a dead end, or an agent would take that for a way out.
        self._is_stuck = model.ends & ~model.true_ends & model.is_shortest_path
        self._largest_cost = float(np.abs(model.constraint_cost.floats).max()) or 1.0
        self._totals = {"total:" * (name in _TAKEN) + name: model.costs(name, 1).floats for name in model.totals}
        if (model.constraint_name, model.constraint_sign) == ("cost", 1):
            del self._totals["total:cost"]
        self._state, self._steps, self._spent, self._over = int(model.start_states[0]), 0, 0.0, True
        self.action_space, self.observation_space = spaces.Discrete(len(model.actions)), self._space()
        arguments = {"model": model, "observe_step": observe_step, "budget": budget, "illegal": illegal}
        self.spec = EnvSpec("refcvar/Model-v0", entry_point=f"{__name__}:ModelEnv", kwargs=arguments)

    def _space(self) -> spaces.Space:
        parts: dict[str, spaces.Space] = {"state": spaces.Discrete(len(self.model.states))}
        if self._points is not None:
            low, high = self._points.min(axis=(0, 1)), self._points.max(axis=(0, 1))
            parts = {"features": spaces.Box(low, high, dtype=np.float64)}
        if self._observe_step:
            parts["step"] = spaces.Discrete(self._limit + 1)
        if self._budget is not None:
            reach = self._largest_cost * (self._limit + 1)
            parts["budget"] = spaces.Box(self._budget - reach, self._budget + reach, (1,), np.float64)
        return spaces.Dict(parts) if len(parts) > 1 else next(iter(parts.values()))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps, self._spent, self._over = self._simulator.reset(self.np_random), 0, 0.0, False
        return self._observation(), {"action_mask": self.action_masks().astype(np.int8)}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        played = self._played(action)
        reward, cost, ended, totals = 0.0, 0.0, True, dict.fromkeys(self._totals, 0.0)
        if self._is_stuck[self._state]:
            ended = False
        elif not self.model.ends[self._state]:  # `reset` cannot report a start that is an end, so this step does.
            model, pair = self.model, self._state * len(self.model.actions) + played
            outcome = draw(*self._simulator.dynamics[:2], pair, self.np_random.random())
            reward, cost = 0.0 - model.cost.floats.item(outcome), 0.0 + model.constraint_cost.floats.item(outcome)
            totals = {name: amounts.item(outcome) for name, amounts in self._totals.items()}
            self._state = model.transitions.next_state.item(outcome)
            ended = bool(model.ends[self._state] and not self._is_stuck[self._state])
        truncated = not ended and self._steps + 1 >= self._limit
        self._spent += self.discount**self._steps * cost
        if self.model.horizon == 1:  # A single decision has no later step to be cut off from.
            ended, truncated = True, False
        self._steps, self._over = self._steps + 1, ended or truncated
        # An agent that sees the step must not bootstrap past the horizon.
        terminated = ended or (truncated and self._observe_step and self._simulator.horizon is not None)
        info = {"cost": cost, "action_mask": self.action_masks().astype(np.int8), "replaced": played != int(action)}
        return self._observation(), reward, bool(terminated), bool(truncated), totals | info

    def _played(self, action: Any) -> int:
        if self._over:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset()")
        if not self.action_space.contains(action):
            raise InputError(f"the action is {action!r}; give a whole number from 0 to {len(self.model.actions) - 1}")
        if self.action_masks()[int(action)]:
            return int(action)
        if self._illegal == "raise":
            raise InputError(f"state {self._state} has no action {action}; choose one that action_masks() allows")
        return int(self._stand_in[self._state])

    def action_masks(self) -> Bools:
        """Which actions are legal now."""
        return self.model.legal[self._state] | (self.model.ends[self._state] and not self._over)

    def _observation(self) -> Any:
        copy = int(self.np_random.integers(self._copies)) if self._copies > 1 else 0
        batch = self._observations(self._steps, np.array([self._state]), np.array([self._spent]), copy)
        if isinstance(batch, dict):
            return {name: part[0] for name, part in batch.items()}
        return int(batch[0]) if self._points is None else batch[0]

    def _observations(self, step: int, state: Ints, cost: Floats, copy: int) -> Any:
        parts: dict[str, Any] = {"state": state} if self._points is None else {"features": self._points[state, copy]}
        if self._observe_step:
            parts["step"] = np.full(len(state), min(step, self._limit))
        if self._budget is not None:
            # Rounded, so that 0.3 - 0.1 - 0.2 shows as 0 both in play and in exact evaluation.
            places = _BUDGET_DIGITS - math.ceil(math.log10(self._largest_cost))
            parts["budget"] = np.round(self._budget - cost, places)[:, None] + 0.0
        return parts if len(parts) > 1 else next(iter(parts.values()))

    def policy(self, function: Callable[..., Any], *, masked: bool = False) -> Policy:
        """The policy of an agent on this environment, for `refcvar.grade`.

        `function` maps a batch of observations (an array, or a dict of arrays) to rows of action probabilities, or to
        one action each. If `masked`, it also gets their action masks. Illegal actions go as they do in `step`.
        """
        probabilities = partial(self._probabilities, function, masked)  # Unlike a closure, this can be pickled.
        policy = FunctionPolicy(probabilities, reads_step=self._observe_step, reads_spent=self._budget is not None)
        return policy.labelled(labels_of(self.model))

    def _probabilities(
        self, function: Callable[..., Any], masked: bool, step: int, state: Ints, spent: Floats
    ) -> Floats:
        state = np.array(state, np.int64, ndmin=1)
        cost = self.model.constraint_sign * np.broadcast_to(spent, len(state))
        total = np.zeros((len(state), len(self.model.actions)))
        for copy in range(self._copies):
            seen = self._observations(step, state.copy(), cost, copy)
            answer = function(seen, self.model.legal[state]) if masked else function(seen)
            total += self._as_played(state, _rows(np.asarray(answer), *total.shape))
        return total / self._copies

    def _as_played(self, state: Ints, rows: Floats) -> Floats:
        if self._illegal == "raise":
            return rows
        played = rows * self.model.legal[state]
        played[np.arange(len(state)), self._stand_in[state]] += (rows - played).sum(axis=1)
        return played


def _rows(answer: np.ndarray, count: int, actions: int) -> Floats:
    if answer.shape == (count,) and answer.dtype.kind in "iu":
        answer = answer[:, None] == np.arange(actions)
    # The tolerance is for a softmax in single precision.
    if answer.shape != (count, actions) or not ((answer >= 0).all() and np.allclose(answer.sum(axis=1), 1, 0, 1e-5)):
        raise InputError(
            f"the agent's answer for {count} observations is unusable; return an action from 0 to {actions - 1} "
            f"for each, or a row of {actions} probabilities that sum to 1"
        )
    return answer / answer.sum(axis=1, keepdims=True, dtype=float)
