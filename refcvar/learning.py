"""Running one learner on a model or a simulator."""

from typing import Any

import numpy as np

from dp.errors import InputError
from dp.exact import Number, whole
from dp.goals import Goal, Neutral
from dp.model import Model
from refcvar.learners import ALGORITHMS, Algorithm
from refcvar.learners.run import Progress, Run, Task
from refcvar.simulators.base import Simulator
from refcvar.simulators.from_model import as_simulator

DEFAULT_ALGORITHM = "plug-in"
# A simulator written in Python is about this many times slower than a compiled one.
_PYTHON_SLOWDOWN = 100


def learn(
    model: Model | Simulator,
    goal: Goal | None = None,
    *,
    algorithm: str | None = None,
    steps: int | float | str | None = None,
    seed: int = 0,
    assurance: Number | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Train on simulated episodes, for `steps` simulator steps at most. The same seed gives the same run.

    A risk-neutral learner ignores the goal's constraint. `settings` change the algorithm's defaults by name.
    With `assurance`, such as 0.95, some of the steps go to showing that the policy meets the bound: see `Assurance`.
    """
    goal = goal or (model.default_goal if isinstance(model, Model) else Neutral())
    name = algorithm or default_algorithm(goal)
    chosen = _algorithm(name)
    if chosen.goals == (Neutral,):
        goal = Neutral()
    elif not isinstance(goal, chosen.goals):
        kinds = " or ".join(kind.__name__ for kind in chosen.goals)
        raise InputError(f"the algorithm {name} needs a {kinds} goal; give one, or use {default_algorithm(goal)}")
    budget = planned_steps(model, name) if steps is None else whole(steps, "steps")
    seed = whole(seed, "seed", least=0)
    task = Task(as_simulator(model), goal, budget, np.random.default_rng(seed), progress)
    if assurance is not None:
        settings["assurance"] = assurance
    used = chosen.train(task, chosen.settings.changed(settings))
    _, nu, lam, policy = task.history[-1]
    return Run(
        algorithm=name, goal=goal, policy=policy, steps=task.steps, seed=seed,
        settings={"steps": budget, **used.as_json()}, nu=nu, lam=lam, history=task.history, critic=task.critic,
        attainable=task.attainable, assurance=task.assurance,
    )  # fmt: skip


def planned_steps(model: Model | Simulator, algorithm: str) -> int:
    """The budget that `learn` uses unless it is given one."""
    return _algorithm(algorithm).steps // (1 if isinstance(model, Model) else _PYTHON_SLOWDOWN)


def default_algorithm(goal: Goal) -> str:
    if isinstance(goal, ALGORITHMS[DEFAULT_ALGORITHM].goals):
        return DEFAULT_ALGORITHM
    raise InputError(f"no learner pursues the goal {goal!r}; give a CVaR bound, a chance bound or no constraint")


def _algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise InputError(f"there is no algorithm {name!r}; choose from {', '.join(ALGORITHMS)}")
    return ALGORITHMS[name]
