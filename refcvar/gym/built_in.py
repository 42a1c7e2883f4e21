"""What `gymnasium.make` and `gymnasium.make_vec` call for a built-in problem."""

from typing import Any

from gymnasium.vector import AutoresetMode

from dp.errors import InputError
from refcvar.gym.environment import ModelEnv
from refcvar.gym.exporting import to_gym
from refcvar.gym.vector import ModelVectorEnv
from refcvar.problems import build


def single(problem: str, render_mode: str | None = None, **options: Any) -> ModelEnv:
    """`options` are those of `to_gym`, and those that `load` takes for the problem."""
    if render_mode is not None:  # Stable-Baselines3 tries one, and goes without after a TypeError.
        raise TypeError(f"{problem} cannot be rendered; leave out render_mode")
    shown = _taken(options, "observe_step", "observe_budget", "budget", "illegal")
    changed = _taken(options, "start", "discount")
    return to_gym(build(problem, **options).with_options(**changed), **shown)


def vector(
    problem: str, num_envs: int, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP, **options: Any
) -> ModelVectorEnv:
    if "max_episode_steps" in options:
        raise InputError("the vector environment takes no max_episode_steps; give horizon")
    return single(problem, **options).vector(num_envs, autoreset_mode=autoreset_mode)


def _taken(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}
