"""What a model's single and vector environments share: their spaces, observations and endings."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Number, exact
from refcvar.simulators.from_model import simulator_of
from refcvar.simulators.observed import ObservedModel

_BUDGET_DIGITS = 12
# Our own keys of `info`, and those that Gymnasium and Stable-Baselines3 keep for themselves.
_TAKEN = ("cost", "action_mask", "replaced", "episode", "final_obs", "final_info")


class Rules:
    """`budget` is None unless it is observed. `totals` has each outcome's amounts, by their keys in `info`."""

    def __init__(self, model: Model, observe_step: bool, budget: float | None, illegal: str) -> None:
        self.model, self.observe_step, self.budget, self.illegal = model, observe_step, budget, illegal
        self.simulator = simulator_of(model)
        self.points = model.points if isinstance(model, ObservedModel) else None
        self.copies = 1 if self.points is None else self.points.shape[1]
        self.limit, self.stand_in = self.simulator.episode_limit, model.legal.argmax(axis=1)
        # A shortest path stays put in a dead end, or an agent would take that for a way out.
        self.is_stuck = model.ends & ~model.true_ends & model.is_shortest_path
        self.totals = {"total:" * (name in _TAKEN) + name: model.costs(name, 1).floats for name in model.totals}
        if (model.constraint_name, model.constraint_sign) == ("cost", 1):
            del self.totals["total:cost"]
        # A single decision has no later step to be cut off from, and an agent that sees the step must not bootstrap
        # past the horizon.
        self.limit_truncates = model.horizon != 1
        self.limit_terminates = model.horizon == 1 or (observe_step and self.simulator.horizon is not None)
        self._largest_cost = float(np.abs(model.constraint_cost.floats).max()) or 1.0

    def observation_space(self) -> spaces.Space:
        parts: dict[str, spaces.Space] = {"state": spaces.Discrete(len(self.model.states))}
        if self.points is not None:
            low, high = self.points.min(axis=(0, 1)), self.points.max(axis=(0, 1))
            parts = {"features": spaces.Box(low, high, dtype=np.float64)}
        if self.observe_step:
            parts["step"] = spaces.Discrete(self.limit + 1)
        if self.budget is not None:
            reach = self._largest_cost * (self.limit + 1)
            parts["budget"] = spaces.Box(self.budget - reach, self.budget + reach, (1,), np.float64)
        return spaces.Dict(parts) if len(parts) > 1 else next(iter(parts.values()))

    def observations(self, step: int | Ints, state: Ints, cost: Floats, copy: int | Ints) -> Any:
        parts: dict[str, Any] = {"state": state} if self.points is None else {"features": self.points[state, copy]}
        if self.observe_step:
            parts["step"] = np.full(len(state), np.minimum(step, self.limit))
        if self.budget is not None:
            # Rounded, so that 0.3 - 0.1 - 0.2 shows as 0 both in play and in exact evaluation.
            places = _BUDGET_DIGITS - math.ceil(math.log10(self._largest_cost))
            parts["budget"] = np.round(self.budget - cost, places)[:, None] + 0.0
        return parts if len(parts) > 1 else next(iter(parts.values()))


def observed_budget(observe_budget: bool, budget: Number) -> float | None:
    first = float(exact(budget, "budget"))
    if first and not observe_budget:
        raise InputError("a budget only changes what is observed; set `observe_budget=` to True, or leave it out")
    return first if observe_budget else None
