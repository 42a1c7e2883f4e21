"""Running one learner on a model or a simulator."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dp.errors import InputError
from dp.exact import Number, whole
from dp.goals import Goal, Neutral
from dp.model import Model
from refcvar.gym.simulator import GymSimulator
from refcvar.learners import ALGORITHMS, Algorithm
from refcvar.learners.policy_gradient import PolicyGradientSettings
from refcvar.learners.run import Progress, Run, Task
from refcvar.simulators.base import Simulator
from refcvar.simulators.from_model import as_problem, as_simulator

if TYPE_CHECKING:
    from gymnasium import Env

DEFAULT_ALGORITHM = "plug-in"
# A simulator written in Python is about this many times slower than a compiled one.
_PYTHON_SLOWDOWN = 100
# Observations that never come twice need a learner with features.
_WITH_FEATURES = ("pg", "pg-cvar", "pg-cc")
_MOST_ENVIRONMENT_STEPS, _STEPS_A_BATCHED_EPISODE = 200_000, 20_000


def learn(
    model: "Model | Simulator | Env",
    goal: Goal | None = None,
    *,
    algorithm: str | None = None,
    steps: int | float | str | None = None,
    seed: int = 0,
    assurance: Number | None = None,
    discount: Number | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Train on simulated episodes, for `steps` simulator steps at most. The same seed gives the same run.

    A risk-neutral learner ignores the goal's constraint. `settings` change the algorithm's defaults by name.
    With `assurance`, such as 0.95, some of the steps go to showing that the policy meets the bound: see `Assurance`.
    `discount` is for a Gymnasium environment, which has none of its own.
    """
    model = as_problem(model, discount)
    goal = goal or (model.default_goal if isinstance(model, Model) else Neutral())
    name = algorithm or default_algorithm(goal, model)
    chosen = _algorithm(name)
    if chosen.goals == (Neutral,):
        goal = Neutral()
    elif not isinstance(goal, chosen.goals):
        kinds = " or ".join(kind.__name__ for kind in chosen.goals)
        fitting = default_algorithm(goal, model)
        raise InputError(f"the algorithm {name} needs a {kinds} goal; give one, or use {fitting}")
    if _continuous(model) and not chosen.from_paper:
        raise InputError(f"{name} needs discrete observations; use {default_algorithm(goal, model)}")
    budget = planned_steps(model, name) if steps is None else whole(steps, "steps")
    seed = whole(seed, "seed", least=0)
    task = Task(as_simulator(model), goal, budget, np.random.default_rng(seed), progress)
    if assurance is not None:
        settings["assurance"] = assurance
    if isinstance(model, GymSimulator) and isinstance(chosen.settings, PolicyGradientSettings):
        settings.setdefault("batch", min(max(1, budget // _STEPS_A_BATCHED_EPISODE), chosen.settings.batch))
    used = chosen.train(task, chosen.settings.changed(settings))
    _, nu, lam, policy = task.history[-1]
    return Run(
        algorithm=name, goal=goal, policy=policy, steps=task.steps, seed=seed,
        settings={"steps": budget, **used.as_json()}, nu=nu, lam=lam, history=task.history, critic=task.critic,
        attainable=task.attainable, assurance=task.assurance,
    )  # fmt: skip


def planned_steps(model: Model | Simulator, algorithm: str) -> int:
    """The budget that `learn` uses unless it is given one."""
    steps = _algorithm(algorithm).steps // (1 if isinstance(model, Model) else _PYTHON_SLOWDOWN)
    return min(steps, _MOST_ENVIRONMENT_STEPS) if isinstance(model, GymSimulator) else steps


def default_algorithm(goal: Goal, model: Model | Simulator | None = None) -> str:
    for name in _WITH_FEATURES if _continuous(model) else (DEFAULT_ALGORITHM,):
        if isinstance(goal, ALGORITHMS[name].goals):
            return name
    raise InputError("no learner pursues this goal; give a CVaR bound, a chance bound or no constraint")


def _continuous(model: Model | Simulator | None) -> bool:
    return isinstance(model, GymSimulator) and not model.discrete


def _algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise InputError(f"there is no algorithm {name!r}; choose from {', '.join(ALGORITHMS)}")
    return ALGORITHMS[name]
