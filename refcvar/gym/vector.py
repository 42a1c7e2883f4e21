"""Many episodes of a model side by side, as a Gymnasium vector environment."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from dp.errors import InputError
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.exact import whole
from dp.numerics.jit import kernel
from dp.policy import Policy, as_numpy
from refcvar.gym.agents import agent_policy
from refcvar.gym.meter import Meter
from refcvar.gym.rules import Rules
from refcvar.simulators.compiled import draw

_GOING, _ENDED, _CUT = range(3)


class ModelVectorEnv(VectorEnv):
    """Copies of a model's environment. Make one with `refcvar.to_gym(model).vector(n)` or `gymnasium.make_vec`.

    It gives what `SyncVectorEnv` would, but all copies draw on one random generator, and `info` keeps keys that no copy
    fills. A step that only resets a copy is not counted. With autoreset "Disabled", a finished copy waits uncounted,
    with its flags up and a reward of 0, so that a batch of whole episodes is played until all flags are up.

    Attributes:
        model: The model that it plays.
        discount: The model's discount. Rewards and costs are undiscounted.

    Examples:
        >>> import refcvar
        >>> envs = refcvar.to_gym(refcvar.load("two-arm")).vector(4)
        >>> observations, infos = envs.reset(seed=0)
        >>> infos["action_mask"].shape
        (4, 2)
    """

    def __init__(self, rules: Rules, num_envs: int, autoreset_mode: AutoresetMode | str, meter: Meter) -> None:
        if autoreset_mode not in (*AutoresetMode, *(modes := [mode.value for mode in AutoresetMode])):
            raise InputError(f"autoreset_mode is {autoreset_mode!r}; choose from {', '.join(modes)}")
        model, count = rules.model, whole(num_envs, "num_envs")
        self.model, self.discount, self.num_envs = model, float(model.discount), count
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.single_action_space = spaces.Discrete(len(model.actions))
        self.single_observation_space = rules.observation_space()
        self.action_space = batch_space(self.single_action_space, count)
        self.observation_space = batch_space(self.single_observation_space, count)
        self._rules, self._meter, self._started = rules, meter, False
        # The last column is for a step that draws no outcome.
        amounts = [0.0 - model.cost.floats, 0.0 + model.constraint_cost.floats, *rules.totals.values()]
        self._amounts, self._keys = np.pad(amounts, ((0, 0), (0, 1))), ["cost", *rules.totals]
        self._masks = np.array([model.legal | model.ends[:, None], model.legal, model.legal], np.int8)  # By status.
        self._flags = np.array([[False, True, rules.limit_terminates], [False, False, rules.limit_truncates]])
        self._stops = model.ends & ~rules.is_stuck
        self._state, self._steps, self._status, self._copy = (np.zeros(count, np.int64) for _ in range(4))
        self._spent = np.zeros(count)
        meter.seed(self)

    @property
    def steps_taken(self) -> int:
        """The same count as that of the environment that it was made from."""
        return self._meter.steps

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode in each copy, or in those of `options["reset_mask"]`, as `VectorEnv.reset` does."""
        if seed is not None:
            super().reset(seed=int(np.random.SeedSequence(seed).generate_state(1)[0] if np.ndim(seed) else seed))  # type: ignore[arg-type]
        chosen = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool or not (self._started or chosen.all()):
            raise InputError(f"reset_mask takes {self.num_envs} booleans, and the first reset is of every copy")
        self._started = True
        self._restart(chosen)
        return self._observations(), {"action_mask": self._mask(), "_action_mask": chosen}

    def step(self, actions: ArrayLike) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        """Play an action in each copy, as `VectorEnv.step` does. `refcvar.to_gym` says what `info` holds."""
        rules, moving = self._rules, self._status == _GOING
        played, replaced = self._played(actions)
        moves = int(np.count_nonzero(moving))
        self._meter.take(moves)
        outcome = _advance(
            *rules.simulator.dynamics[:2], self._amounts[1], self.model.ends, self._stops, len(self.model.actions),
            self.discount, rules.limit, played, self.np_random.random(self.num_envs),
            self._state, self._steps, self._spent, self._status,
        )  # fmt: skip
        self._look(moving)
        if self.autoreset_mode is AutoresetMode.NEXT_STEP and moves < self.num_envs:
            self._restart(~moving)
        rewards, *amounts = self._amounts.take(outcome, axis=1)
        terminated, truncated = self._flags.take(self._status, axis=1)
        info: dict[str, Any] = {"action_mask": self._mask(), "_action_mask": np.ones(self.num_envs, bool)}
        for key, values in zip((*self._keys, "replaced"), (*amounts, replaced), strict=True):
            info[key], info[f"_{key}"] = values, moving.copy()
        if self.autoreset_mode is AutoresetMode.SAME_STEP and (over := self._status != _GOING).any():
            info |= self._final(info, over)
            self._restart(over)
            info["action_mask"] = self._mask()
        return self._observations(), rewards, terminated, truncated, info

    def action_masks(self) -> Bools:
        """Which actions are legal now, as `[copy, action]`."""
        return self._mask().astype(bool)

    def policy(self, function: Callable[..., ArrayLike], *, masked: bool = False) -> Policy:
        """The policy of an agent on these observations. See `ModelEnv.policy`."""
        return agent_policy(self._rules, function, masked)

    def _played(self, actions: ArrayLike) -> tuple[Ints, Bools]:
        if not self._started:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset()")
        given = as_numpy(actions)
        if given.shape == (self.num_envs,) and given.dtype.kind in "iu":
            played = given.astype(np.int64)
            usable, replaced = _replace(played, self._masks[_GOING], self._rules.stand_in, self._state, self._status)
            if usable and self._rules.illegal == "raise" and replaced.any():
                state, action = self._state[replaced][0], given[replaced][0]
                raise InputError(f"state {state} has no action {action}; choose one that action_masks() allows")
            if usable:
                return played, replaced
        most = len(self.model.actions) - 1
        raise InputError(f"the actions are {given!r:.60}; give {self.num_envs} whole numbers from 0 to {most}")

    def _restart(self, chosen: Bools) -> None:
        draws = self.np_random.random(self.num_envs)
        _start(*self._rules.simulator.dynamics[:2], chosen, draws, self._state, self._steps, self._spent, self._status)
        self._look(chosen)

    def _look(self, chosen: Bools) -> None:
        """Draw the noise of new observations."""
        if self._rules.copies > 1:
            self._copy[chosen] = self.np_random.integers(self._rules.copies, size=np.count_nonzero(chosen))

    def _mask(self) -> np.ndarray:
        return self._masks[self._status, self._state]

    def _observations(self) -> Any:
        return self._rules.observations(self._steps, self._state.copy(), self._spent, self._copy)

    def _final(self, info: dict[str, Any], over: Bools) -> dict[str, Any]:
        """Gymnasium moves the last step of an episode out of `info`, if the same step restarts it."""
        seen, last = self._observations(), np.full(self.num_envs, None)
        for index in np.flatnonzero(over).tolist():
            last[index] = {name: part[index] for name, part in seen.items()} if isinstance(seen, dict) else seen[index]
        final: dict[str, Any] = {}
        for key in "action_mask", "replaced", *self._keys:
            final[key], final[f"_{key}"] = info[key].copy(), over.copy()
            final[key][~over], info[key][over], info[f"_{key}"][over] = 0, 0, key == "action_mask"
        return {"final_obs": last, "_final_obs": over.copy(), "final_info": final, "_final_info": over.copy()}


@kernel
def _replace(actions: Ints, allowed: np.ndarray, stand_in: Ints, state: Ints, status: Ints) -> tuple[bool, Bools]:
    """Put stand-ins for the illegal actions. Returns whether all were in range, and which were replaced."""
    replaced = np.zeros(len(actions), np.bool_)
    for i in range(len(actions)):
        if status[i] != _GOING:
            continue
        if not 0 <= actions[i] < allowed.shape[1]:
            return False, replaced
        if not allowed[state[i], actions[i]]:
            actions[i], replaced[i] = stand_in[state[i]], True
    return True, replaced


@kernel
def _start(
    spans: np.ndarray, outcomes: np.ndarray, chosen: Bools, draws: Floats,
    state: Ints, steps: Ints, spent: Floats, status: Ints,
) -> None:  # fmt: skip
    for i in range(len(state)):
        if chosen[i]:
            state[i], steps[i], spent[i], status[i] = outcomes[draw(spans, outcomes, -1, draws[i])].state, 0, 0, _GOING


@kernel
def _advance(
    spans: np.ndarray, outcomes: np.ndarray, cost: Floats, ends: Bools, stops: Bools, width: int,
    discount: float, limit: int, actions: Ints, draws: Floats, state: Ints, steps: Ints, spent: Floats, status: Ints,
) -> Ints:  # fmt: skip
    """`ModelEnv.step` for each copy that is going. Returns the outcomes drawn, or -1."""
    drawn = np.full(len(state), -1)
    for i in range(len(state)):
        if status[i] != _GOING:
            continue
        if not ends[state[i]]:
            drawn[i] = draw(spans, outcomes, state[i] * width + actions[i], draws[i])
            state[i] = outcomes[drawn[i]].state
            spent[i] += discount ** float(steps[i]) * cost[drawn[i]]
        steps[i] += 1
        status[i] = _ENDED if stops[state[i]] else _CUT if steps[i] >= limit else _GOING
    return drawn
