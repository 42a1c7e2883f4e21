"""Running one learner on a model or a simulator."""

import dataclasses
import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.goals import Goals, Neutral
from dp.model import Model
from dp.numerics.exact import Number, whole
from dp.relabel import labels_of
from refcvar.experiments.closing import closing_estimates, closing_steps
from refcvar.experiments.features_only import check_reads_no_states, shows_features_only
from refcvar.experiments.pursuit import Pursuit
from refcvar.gym.simulator import GymSimulator
from refcvar.gym.wrapping import as_problem, labelling_model
from refcvar.learners import ALGORITHMS, Algorithm
from refcvar.learners.assurance import check_showable
from refcvar.learners.run import BoundWarning, Progress, Run, Task
from refcvar.learners.warm_up import probe_for_reals
from refcvar.policies.observed import on_states
from refcvar.progress_bar import as_progress
from refcvar.simulators.base import Simulator
from refcvar.simulators.from_model import as_simulator
from refcvar.simulators.observed import has_jitter

if TYPE_CHECKING:
    from gymnasium import Env

DEFAULT_ALGORITHM = "plug-in"
# The default where observations never come twice, or are too many for the tables.
WITHOUT_TABLES = "fitted-q"
# A simulator written in Python is about this many times slower than a compiled one.
_PYTHON_SLOWDOWN = 100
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
    """Train one of our learners, or one of the paper's, on simulated episodes.

    Args:
        model: A model, a `Simulator` or a Gymnasium environment. The learner only ever samples it.
        goal: `plug-in` takes any goal, and the others the best mean under one bound at most. A risk-neutral learner
            ignores the bound. Only on a model may it name totals. None is the model's own.
        algorithm: A name from the table in `refcvar.learners`. The default is `plug-in`, or `fitted-q` for real
            observations and for models too large for the tables. To repeat a run that `fitted-q` took over, name none.
        steps: A hard cap on simulator steps. By default, the algorithm's own.
        seed: The same seed gives the same run on any number of threads, though that of `fitted-q` may depend on the
            linear algebra library.
        assurance: A probability, such as 0.95. Some of the steps then go to showing that the policy meets the bound.
            The run's `nu` and `lam` are those of the tighter bound that it aimed at. The paper's learners give none.
        discount: For a Gymnasium environment, which has none of its own.
        progress: True for a bar, or a function of the steps done and the steps in all.
        **settings: Changes to the algorithm's defaults, as listed in `refcvar.learners.settings`.

    Returns:
        The policy, its checkpoints, and an estimate of whether it meets each bound.

    Raises:
        InputError: The algorithm cannot take this goal, problem or setting, or the assurance cannot be shown. Or the
            run overflows, and the message names the step size to lower.
        TooLargeError: The learner's tables do not fit.

    Warns:
        BoundWarning: The closing episodes say that the policy breaks a bound.

    Examples:
        >>> import refcvar
        >>> model, goal = refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=4)
        >>> run = refcvar.learn(model, goal, steps=1e5)
        >>> run.algorithm, refcvar.grade(model, goal, run.policy).gap < 0.1
        ('plug-in', True)
    """
    problem = as_problem(model, discount)
    run = learn_without_warning(problem, goal, algorithm, steps, seed, progress, assurance=assurance, **settings)
    if broken := [str(one) for one in run.estimates if one.verdict == "broken"]:
        why = ", which seems out of reach" if run.attainable is False else ""
        message = f"the policy that {run.algorithm} learned is past its bound{why}. {'; '.join(broken)}"
        warnings.warn(message, BoundWarning, 2)
    return run


def learn_without_warning(
    problem: Model | Simulator,
    goal: Goals | None,
    algorithm: str | None,
    steps: int | float | str | None,
    seed: int,
    progress: Progress | bool | None,
    /,
    assurance: Number | None = None,
    **settings: Any,
) -> Run:
    """For callers that grade the policy. They cannot filter the warning out, since threads share the filters."""
    shown = as_progress(progress, "Learning")
    pursuit = Pursuit.of(problem, goal)
    given, seed = None if steps is None else whole(steps, "steps"), whole(seed, "seed", least=0)
    simulator, rng = pursuit.simulator(), np.random.default_rng(seed)
    if assurance is not None:  # What cannot be shown is refused before the probe takes a step.
        _algorithm(algorithm or DEFAULT_ALGORITHM).settings.changed({"assurance": assurance})
        check_showable(simulator, pursuit.one_bound("assurance"))
        settings["assurance"] = assurance
    real, probed = _has_real_observations(problem, algorithm, rng, given or math.inf)
    name = algorithm or default_algorithm(pursuit, real=real)
    chosen, pursuit = _algorithm(name), pursued_by(name, pursuit, real=real)
    check_reads_no_states(problem, name, settings)
    if real and chosen.tabular:
        raise InputError(f"{name} needs discrete observations; use {WITHOUT_TABLES}")
    budget = given or planned_steps(problem, name)
    with shown as tell:
        task = Task(simulator, pursuit.plain or Neutral(), budget, rng, tell, steps=probed)
        task.aim = None if pursuit.plain else pursuit.aim
        task.reserve = closing_steps(budget) if pursuit.aim.constraints and assurance is None else 0
        try:
            used = chosen.train(task, chosen.settings.changed(settings))
        except TooLargeError:
            if algorithm or not (chosen.tabular and pursuit.plain):
                raise
            name, task = WITHOUT_TABLES, dataclasses.replace(task, history=[])
            settings.pop("bins", None)
            used = ALGORITHMS[name].train(task, ALGORITHMS[name].settings.changed(settings))
        estimates = closing_estimates(task, pursuit)
    labels = labels_of(labelled) if (labelled := labelling_model(pursuit.problem)) else None
    history = [one._replace(policy=on_states(pursuit.problem, one.policy).labelled(labels)) for one in task.history]
    _, nu, lam, policy = history[-1]
    return Run(
        algorithm=name, goal=pursuit.goal, policy=policy, steps=task.steps, seed=seed,
        settings={"steps": budget, **used.as_json()}, nu=nu, lam=lam, history=history, critic=task.critic,
        attainable=task.attainable, assurance=task.assurance, estimates=estimates,
    )  # fmt: skip


def pursued_by(name: str, pursuit: Pursuit, *, real: bool = False) -> Pursuit:
    """What this learner makes of a goal, unless it refuses it. A risk-neutral one drops the bound."""
    chosen = _algorithm(name)
    if chosen.every_goal:
        return pursuit
    goal = pursuit.one_bound(name, "" if real else "; plug-in takes any goal")
    if chosen.goals == (Neutral,):
        return pursuit.without_bound()
    if not isinstance(goal, chosen.goals):
        kinds, fitting = " or ".join(kind.__name__ for kind in chosen.goals), default_algorithm(pursuit, real=real)
        raise InputError(f"the algorithm {name} needs a {kinds} goal; give one, or use {fitting}")
    return pursuit


def planned_steps(model: Model | Simulator, algorithm: str) -> int:
    """The budget that `learn` uses unless it is given one."""
    chosen = _algorithm(algorithm)
    if isinstance(model, Model) and not has_jitter(model):
        return chosen.steps
    steps = chosen.steps // _PYTHON_SLOWDOWN
    return chosen.python_steps or (min(steps, _MOST_ENVIRONMENT_STEPS) if isinstance(model, GymSimulator) else steps)


def default_algorithm(pursuit: Pursuit, *, real: bool = False) -> str:
    return WITHOUT_TABLES if real or _declared_real(pursuit.problem) else DEFAULT_ALGORITHM


def _has_real_observations(
    model: Model | Simulator, algorithm: str | None, rng: np.random.Generator, budget: float
) -> tuple[bool, int]:
    """With the steps that it took to find out.

    A learner that could be the default is probed for when it is named too, so that naming it repeats the run.
    """
    declared = isinstance(model, Model | GymSimulator) or model.features_only or model.states is not None
    if declared or (algorithm and _algorithm(algorithm).from_paper):
        return _declared_real(model), 0
    return probe_for_reals(as_simulator(model), rng, budget)


def _declared_real(model: Model | Simulator | None) -> bool:
    return shows_features_only(model) or (isinstance(model, GymSimulator) and not model.discrete)


def _algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise InputError(f"there is no algorithm {name!r}; choose from {', '.join(ALGORITHMS)}")
    return ALGORITHMS[name]
