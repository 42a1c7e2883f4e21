"""Whether an environment's table describes what its `step` does."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dp.errors import InputError
from refcvar.gym.library import gymnasium, name_of, take_step, wrappers_of

if TYPE_CHECKING:
    from gymnasium import Env

_HARMLESS_WRAPPERS = (
    "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection",
    "HumanRendering",
)  # fmt: skip
_STEPS, _EPISODE_STEPS = 20_000, 200
# By Chernoff's bound, a true probability gives a count this surprising with a chance below 2 exp(-30).
_MOST_SURPRISE = 30
_RESET = "reset()"


class Row(NamedTuple):
    state: int
    action: int
    next_state: int
    probability: Fraction
    reward: float
    ends: bool


class NoTableError(InputError):
    """The environment cannot be a model, though it can be simulated."""

    @property
    def cause(self) -> str:
        """The message without its remedy."""
        return str(self).rpartition("; ")[0]


def no_table(env: "Env", cause: str, remedy: str = "use learn or estimate, which simulate it") -> NoTableError:
    return NoTableError(f"{name_of(env)} {cause}; {remedy}")


def audit(env: "Env", rows: list[Row], start: Mapping[int, Fraction] | None) -> None:
    """Gymnasium's own tables are known to be true. Any other is tried against its environment."""
    harmless = [getattr(gymnasium().wrappers, name) for name in _HARMLESS_WRAPPERS]
    for wrapper in wrappers_of(env):
        if type(wrapper) not in harmless:
            raise no_table(env, f"is wrapped in {type(wrapper).__name__}, which its table does not describe")
    if getattr(env.unwrapped, "fickle_passenger", False):
        raise no_table(env, "has a fickle passenger, whom its table does not describe")
    if not type(env.unwrapped).__module__.startswith("gymnasium.envs.toy_text."):
        _compare(env, rows, start)


def _compare(env: "Env", rows: list[Row], start: Mapping[int, Fraction] | None) -> None:
    laws: dict[Any, dict[Any, float]] = defaultdict(lambda: defaultdict(float))
    for row in rows:
        laws[row.state, row.action][row.next_state, row.reward, row.ends] += float(row.probability)
    seen: dict[Any, Counter[Any]] = defaultdict(Counter)
    # A step may widen the table's float32 0.7 to 0.699999988.
    rewards = {row.reward for row in rows}
    widened = {float(np.float32(reward)): reward for reward in rewards if abs(reward) < 1e38}
    for cause, effect in _trials(env, list(laws)):
        if cause != _RESET and effect[1] not in rewards:
            effect = effect[0], widened.get(effect[1], effect[1]), effect[2]
        seen[cause][effect] += 1
    starts = seen.pop(_RESET)
    if start is not None and not _fits(starts, {state: float(p) for state, p in start.items()}):
        raise no_table(env, "does not start as its initial_state_distrib says")
    for (state, action), counts in seen.items():
        if not _fits(counts, laws[state, action]):
            raise no_table(env, f"does not step as its table says in state {state} under action {action}")


def _trials(env: "Env", pairs: list[tuple[int, int]]) -> Iterator[tuple[Any, Any]]:
    """Random play on a copy, and then each pair once if the state can be set through `s`, as in Gymnasium's own."""
    twin: Any = copy.deepcopy(env.unwrapped)
    twin.render_mode, rng, steps = None, np.random.default_rng(0), 0
    twin.reset(seed=0)
    while steps < _STEPS:
        state = int(twin.reset()[0])
        yield _RESET, state
        for action in (twin.action_space.start + rng.integers(twin.action_space.n, size=_EPISODE_STEPS)).tolist():
            effect = _effect(twin, action)
            yield (state, action), effect
            state, steps = effect[0], steps + 1
            if effect[2]:
                break
    if np.array_equal(np.asarray(getattr(twin, "s", None)), state):
        for state, action in pairs:
            twin.reset()
            twin.s = state
            yield (state, action), _effect(twin, action)


def _effect(env: "Env", action: int) -> tuple[int, float, bool]:
    state, reward, terminated, truncated, info = take_step(env, action)
    if truncated or "cost" in info:
        raise no_table(env, 'truncates episodes or gives info["cost"], which its table does not describe')
    return int(state), reward, terminated


def _fits(counts: Counter[Any], law: Mapping[Any, float]) -> bool:
    total = counts.total()
    return counts.keys() <= law.keys() and all(
        _surprise(counts[effect], total * p) + _surprise(total - counts[effect], total * (1 - p)) <= _MOST_SURPRISE
        for effect, p in law.items()
    )


def _surprise(count: int, expected: float) -> float:
    return count * math.log(count / max(expected, 1e-300)) if count else 0.0
