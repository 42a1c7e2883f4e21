"""The episodes that close a run, and what they say of its policy's risks. They are the same for every learner."""

import copy
import dataclasses

import numpy as np

from dp.errors import InputError
from dp.policy import Policy
from dp.terms import Term
from refcvar.experiments.pursuit import Pursuit
from refcvar.grading.assessment import VERDICTS
from refcvar.grading.figure import Figure
from refcvar.grading.measuring import CONFIDENCE_LEVEL
from refcvar.grading.sampling import Rollouts, outline
from refcvar.learners.fresh import play_within
from refcvar.learners.run import RiskEstimate, Task
from refcvar.simulators.base import Simulator
from refcvar.simulators.compiled import CompiledSimulator, new_seed
from refcvar.simulators.playing import Played

_SHARE, _FEWEST_STEPS, _MOST_STEPS = 0.05, 50, 200_000


def closing_steps(budget: int) -> int:
    """A tiny run keeps all of its steps for learning."""
    steps = min(int(_SHARE * budget), _MOST_STEPS)
    return steps if steps >= _FEWEST_STEPS else 0


def closing_estimates(task: Task, pursuit: Pursuit) -> tuple[RiskEstimate, ...]:
    """Spend the task's reserve on its last policy, unless a check of assurance has played that already."""
    if not pursuit.aim.constraints:
        return ()
    simulator, policy, seed = task.simulator, task.history[-1].policy, new_seed(task.rng)
    allowed = min(task.reserve, task.budget - task.steps)
    played, steps = (
        (task.checked, 0) if task.checked else play_within(simulator, policy, np.random.default_rng(seed), allowed)
    )
    task.spend(steps)
    estimates, episodes = [], len(played.length)
    for written, constraint in zip(pursuit.programme.constraints, pursuit.aim.constraints, strict=True):
        if episodes < 2:
            estimates.append(RiskEstimate(str(written), VERDICTS[None], 0))
            continue
        term = constraint.term
        if term.total in pursuit.aim.further:
            assert isinstance(simulator, CompiledSimulator)
            other = simulator.costing(term.total)  # The same episodes, read for another total.
            again = play_within(other, policy, np.random.default_rng(seed), allowed)[0]
            figure = _figure(other, policy, again, dataclasses.replace(term, total=outline(other).objective_name))
        else:
            figure = _figure(
                simulator, policy, played, dataclasses.replace(term, total=outline(simulator).constraint_name)
            )
        verdict = VERDICTS[figure.meets(constraint)]
        estimates.append(RiskEstimate(str(written), verdict, episodes, figure.value, figure.low, figure.high))
    return tuple(estimates)


def _figure(simulator: Simulator, policy: Policy, played: Played, term: Term) -> Figure:
    try:
        return Rollouts(simulator, policy, len(played.length), played=played).figure(term, CONFIDENCE_LEVEL)
    except InputError:  # A total lies outside the `constraint_bounds`, which is no reason to lose the run.
        unbounded = copy.copy(simulator)
        unbounded.constraint_bounds = None
        return Rollouts(unbounded, policy, len(played.length), played=played).figure(term, CONFIDENCE_LEVEL)
