"""Showing that a policy meets its bound, from fresh episodes alone.

Pilots choose the policy, `nu` and the number of episodes. One check follows, and nothing is chosen after it, so its
level needs no correction. Totals are costs here.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dp.clock import Clock
from dp.errors import InputError
from dp.goals import Goal, Requirement
from dp.numerics.arrays import Floats
from dp.policy import Policy
from refcvar.learners.fresh import affordable, play, play_within
from refcvar.learners.risk import RiskBound, level_at, penalties
from refcvar.learners.run import Assurance, Proposal, Task
from refcvar.simulators.base import Simulator
from refcvar.simulators.playing import Played

_LEARNING_SHARE, _PILOT_SHARE, _MOST_PILOTS = 0.5, 0.05, 4
_CHECK_SHARE = 1 - _LEARNING_SHARE - _MOST_PILOTS * _PILOT_SHARE
# In standard errors: the bad luck that a check should survive.
_RISK_LUCK = 2.0
_OUT_OF_STEPS = "the steps ran out before the check was complete; raise `steps=`"
_TOO_RISKY = "the check could not rule out a risk past the bound; raise `steps=`, or loosen the bound"
_UNENDING = "an episode of the check did not end, so the policy may never end; raise `steps=`"


class Pilot(NamedTuple):
    """A trial of a proposal. `forecast` is the bound that an unlucky check would give, and `noise` its own error."""

    proposal: Proposal
    nu: float
    lengths: Floats
    forecast: float
    noise: float


def learning_steps(task: Task) -> int:
    return math.ceil(_LEARNING_SHARE * task.left)


def check_showable(simulator: Simulator, goal: Goal) -> None:
    """Refuse a bound that no number of episodes could show."""
    risk = RiskBound.of(goal, simulator.constraint_sign)
    if not risk.active:
        raise InputError("assurance is about a bound, and this goal has none; give a CVaR, a chance or a mean bound")
    if risk.is_probability and risk.bound == 0:
        raise InputError("no number of episodes can show that a probability is 0; give a chance bound above 0")
    if (not risk.is_probability or simulator.endless) and math.isinf(_worst_total(simulator)):
        remedy = "finite constraint_bounds" if math.isinf(_worst_step(simulator)) else "a horizon or a discount"
        raise InputError(f"assurance needs a limit on the total of an episode; give the simulator {remedy}")


def assured(
    task: Task, level: float, first: Proposal, propose: Callable[[Goal], Proposal] | None
) -> tuple[Proposal, Assurance]:
    """Back off from the bound until a pilot expects the check to pass, and check the policy that did best.

    With no way to `propose` another policy, the first is checked.
    """
    pilots: list[Pilot] = []
    proposal, bound = first, task.risk.bound
    while pilot := _pilot(task, level, proposal):
        pilots.append(pilot)
        overshoot = pilot.forecast - task.risk.bound
        if overshoot <= 0 or not proposal.attainable or propose is None or len(pilots) == _MOST_PILOTS:
            break
        bound -= overshoot + pilot.noise
        proposal = propose(_goal_with(task, bound))
    if not pilots:
        return first, Assurance(False, level, None, 0, _OUT_OF_STEPS)
    best = min(pilots, key=lambda pilot: pilot.forecast)
    return best.proposal, check(task, level, best.proposal.policy, best.nu, affordable(task.left, best.lengths))


def check(task: Task, level: float, policy: Policy, nu: float, episodes: int) -> Assurance:
    """Only a whole check counts: the episodes that happen to finish within the steps are a biased sample."""
    played = play(task.simulator, policy, episodes, task.rng, task.left)
    task.spend(played.length.sum())
    if not played.complete:
        return Assurance(False, level, None, 0, _OUT_OF_STEPS)
    task.checked = played
    if task.simulator.is_shortest_path and played.rest.any():
        return Assurance(False, level, None, 0, _UNENDING)
    losses = _losses(task, _totals(task, played), nu)
    bound = _upper_bound(task, level, nu, float(losses.mean()), float(losses.std(ddof=1)), episodes)
    shown = bound <= task.risk.bound
    return Assurance(shown, level, task.risk.side * bound, episodes, None if shown else _TOO_RISKY)


def _upper_bound(task: Task, level: float, nu: float, mean: float, std: float, episodes: int) -> float:
    """On the expected loss: Clopper and Pearson's, or Maurer and Pontil's empirical Bernstein bound."""
    if task.risk.is_probability:
        from scipy.special import betaincinv

        hits = mean * episodes
        return float(betaincinv(hits + 1, episodes - hits, level)) if mean < 1 else 1.0
    worst, log = _worst_total(task.simulator), math.log(2 / (1 - level))
    span = max(worst - nu, 0) / task.risk.tail
    return min(worst, mean + std * math.sqrt(2 * log / episodes) + 7 * span * log / (3 * (episodes - 1)))


def _losses(task: Task, totals: Floats, nu: float) -> Floats:
    """Their expectation is the tail probability, or, whatever `nu` is, no less than the CVaR or the mean."""
    risk = task.risk
    if risk.is_mean:  # The CVaR at confidence 0. The floor at `nu` gives the losses a range.
        return np.maximum(totals, nu)
    return (nu if risk.free_level else 0.0) + penalties(risk, totals, level_at(risk, nu)) / risk.tail


def _totals(task: Task, played: Played) -> Floats:
    """An episode that was cut is taken to go on in the worst way."""
    simulator, worst = task.simulator, _worst_total(task.simulator)
    totals = played.constraint + played.rest * worst if simulator.endless else played.constraint
    if totals.max() > worst + 1e-9 * np.abs(totals).max():
        raise InputError("an episode's total lies outside what the simulator's constraint_bounds allow; widen them")
    # On a shortest path, a CVaR is only checked where the worst total is finite.
    never = np.finfo(float).max if task.risk.is_probability else worst
    return np.where(played.rest > 0, never, totals) if simulator.is_shortest_path else totals


def _worst_step(simulator: Simulator) -> float:
    """It is never below 0, since an episode may end."""
    bounds = simulator.constraint_bounds
    return math.inf if bounds is None else max(0.0, *(simulator.constraint_sign * float(end) for end in bounds))


def _worst_total(simulator: Simulator) -> float:
    step = _worst_step(simulator)
    return step and step * Clock(float(simulator.discount), simulator.horizon).remainder()


def _pilot(task: Task, level: float, proposal: Proposal) -> Pilot | None:
    played, steps = play_within(task.simulator, proposal.policy, task.rng, int(_PILOT_SHARE * task.budget))
    task.spend(steps)
    if len(played.length) < 2:
        return None
    totals, lengths = _totals(task, played), played.length
    nu = float(np.quantile(totals, 1 - task.risk.tail, method="inverted_cdf"))
    losses, episodes = _losses(task, totals, nu), affordable(_CHECK_SHARE * task.budget, lengths)
    std = float(losses.std(ddof=1))
    unlucky = float(losses.mean()) + _RISK_LUCK * std * math.sqrt(1 / len(totals) + 1 / episodes)
    forecast = _upper_bound(task, level, nu, unlucky, std, episodes)
    return Pilot(proposal, nu, lengths, forecast, std / math.sqrt(len(totals)))


def _goal_with(task: Task, bound: float) -> Goal:
    goal, risk = task.goal, task.risk
    assert isinstance(goal, Requirement)
    return dataclasses.replace(goal, bound=risk.side * (max(bound, 0.0) if risk.is_probability else bound))
