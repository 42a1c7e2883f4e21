"""Running one learner on a model or a simulator."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from dp.errors import InputError
from dp.goals import Goal, Goals, Neutral, PaperGoal
from dp.model import Model
from dp.numerics.exact import Number, whole
from dp.programme import checked_goal, is_plain, listed, paper_goal
from dp.relabel import labels_of
from refcvar.experiments.features_only import check_reads_no_states, shows_features_only
from refcvar.gym.simulator import GymSimulator
from refcvar.gym.wrapping import as_problem, labelling_model
from refcvar.learners import ALGORITHMS, Algorithm
from refcvar.learners.assurance import check_showable
from refcvar.learners.run import Progress, Run, Task
from refcvar.learners.warm_up import probe_for_reals
from refcvar.policies.observed import on_states
from refcvar.progress_bar import as_progress
from refcvar.simulators.base import Simulator
from refcvar.simulators.from_model import as_simulator
from refcvar.simulators.observed import has_jitter

if TYPE_CHECKING:
    from gymnasium import Env

DEFAULT_ALGORITHM = "plug-in"
# A simulator written in Python is about this many times slower than a compiled one.
_PYTHON_SLOWDOWN = 100
# Observations that never come twice need a learner with features.
_WITH_FEATURES = ("pg", "pg-cvar", "pg-cc")
_MOST_ENVIRONMENT_STEPS = 200_000


def learn(
    model: "Model | Simulator | Env",
    goal: Goals | None = None,
    *,
    algorithm: str | None = None,
    steps: int | float | str | None = None,
    seed: int = 0,
    assurance: Number | None = None,
    discount: Number | None = None,
    progress: Progress | bool | None = None,
    **settings: Any,
) -> Run:
    """Train on simulated episodes, for `steps` simulator steps at most. The same seed gives the same run.

    The goal is the best mean under one CVaR or chance bound at most. On a model, it may name any totals.
    A risk-neutral learner ignores the goal's constraint. `settings` change the algorithm's defaults by name.
    With `assurance`, such as 0.95, some of the steps go to showing that the policy meets the bound: see `Assurance`.
    `discount` is for a Gymnasium environment, which has none of its own.
    `progress` is True for a bar, or a function of the steps done and the steps in all.
    """
    model, shown = as_problem(model, discount), as_progress(progress, "Learning")
    asked = listed(checked_goal(model, goal)) if isinstance(model, Model) else []
    model, goal = paper_goal(model, asked, "learn") if isinstance(model, Model) else (model, simulator_goal(goal))
    given, seed = None if steps is None else whole(steps, "steps"), whole(seed, "seed", least=0)
    simulator, rng = as_simulator(model), np.random.default_rng(seed)
    if assurance is not None:  # What cannot be shown is refused before the probe takes a step.
        _algorithm(algorithm or DEFAULT_ALGORITHM).settings.changed({"assurance": assurance})
        check_showable(simulator, goal)
        settings["assurance"] = assurance
    real, probed = _has_real_observations(model, algorithm, rng, given or math.inf)
    name = algorithm or default_algorithm(goal, real=real)
    chosen = _algorithm(name)
    check_reads_no_states(model, name, settings)
    if chosen.goals == (Neutral,):
        goal, asked = Neutral(), [one for one in asked if isinstance(one, Neutral)]
    elif not isinstance(goal, chosen.goals):
        kinds = " or ".join(kind.__name__ for kind in chosen.goals)
        fitting = default_algorithm(goal, real=real)
        raise InputError(f"the algorithm {name} needs a {kinds} goal; give one, or use {fitting}")
    if real and not chosen.from_paper:
        raise InputError(f"{name} needs discrete observations; use {default_algorithm(goal, real=real)}")
    if real and assurance is not None:
        raise InputError("assurance needs discrete observations, and these are real; leave out `assurance=`")
    budget = given or planned_steps(model, name)
    with shown as tell:
        task = Task(simulator, goal, budget, rng, tell, steps=probed)
        used = chosen.train(task, chosen.settings.changed(settings))
    labels = labels_of(labelled) if (labelled := labelling_model(model)) else None
    history = [one._replace(policy=on_states(model, one.policy).labelled(labels)) for one in task.history]
    _, nu, lam, policy = history[-1]
    return Run(
        algorithm=name, goal=checked_goal(model, asked) if isinstance(model, Model) else goal,
        policy=policy, steps=task.steps, seed=seed,
        settings={"steps": budget, **used.as_json()}, nu=nu, lam=lam, history=history, critic=task.critic,
        attainable=task.attainable, assurance=task.assurance,
    )  # fmt: skip


def simulator_goal(goal: Goals | None) -> PaperGoal:
    goals = list(goal) if isinstance(goal, list | tuple) else [goal or Neutral()]
    chosen, *others = [one for one in goals if one != Neutral()] or [Neutral()]
    if others or not (isinstance(chosen, PaperGoal) and is_plain(chosen)):
        raise InputError(f"on a simulator, learn takes a Neutral, a CVaR or a Chance that names no total, not {goal!r}")
    return chosen


def planned_steps(model: Model | Simulator, algorithm: str) -> int:
    """The budget that `learn` uses unless it is given one."""
    steps = _algorithm(algorithm).steps // (
        1 if isinstance(model, Model) and not has_jitter(model) else _PYTHON_SLOWDOWN
    )
    return min(steps, _MOST_ENVIRONMENT_STEPS) if isinstance(model, GymSimulator) else steps


def default_algorithm(goal: Goal, model: Model | Simulator | None = None, *, real: bool = False) -> str:
    for name in _WITH_FEATURES if real or _declared_real(model) else (DEFAULT_ALGORITHM,):
        if isinstance(goal, ALGORITHMS[name].goals):
            return name
    raise InputError("no learner pursues this goal; give a CVaR bound, a chance bound or no constraint")


def _has_real_observations(
    model: Model | Simulator, algorithm: str | None, rng: np.random.Generator, budget: float
) -> tuple[bool, int]:
    """With the steps that it took to find out.

    A learner that could be the default is probed for when it is named too, so that naming it repeats the run.
    """
    declared = isinstance(model, Model | GymSimulator) or model.features_only or model.states is not None
    if declared or (algorithm and _algorithm(algorithm).from_paper and algorithm not in _WITH_FEATURES):
        return _declared_real(model), 0
    return probe_for_reals(as_simulator(model), rng, budget)


def _declared_real(model: Model | Simulator | None) -> bool:
    return shows_features_only(model) or (isinstance(model, GymSimulator) and not model.discrete)


def _algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise InputError(f"there is no algorithm {name!r}; choose from {', '.join(ALGORITHMS)}")
    return ALGORITHMS[name]
