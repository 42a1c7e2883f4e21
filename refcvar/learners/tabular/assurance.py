"""Showing that a policy meets its bound, from fresh episodes alone.

Pilots choose the policy, `nu` and the number of episodes. One check follows, and nothing is chosen after it, so its
level needs no correction. Totals are costs here.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dp.errors import InputError
from dp.goals import Chance, CVaR, Goal
from dp.numerics.arrays import Floats
from dp.policy import Policy
from refcvar.learners.run import CHANCE, CVAR, NEUTRAL, Aim, Assurance, Proposal, Task, reaching
from refcvar.simulators.base import Simulator
from refcvar.simulators.compiled import CompiledSimulator
from refcvar.simulators.playing import MOST_EPISODES, Played, play_compiled, play_simulator

_LEARNING_SHARE, _PILOT_SHARE, _MOST_PILOTS = 0.5, 0.05, 4
_CHECK_SHARE = 1 - _LEARNING_SHARE - _MOST_PILOTS * _PILOT_SHARE
# In standard errors: the bad luck that a check should survive, in its risk and in the length of its episodes.
_RISK_LUCK, _LENGTH_LUCK = 2.0, 4.0
_OUT_OF_STEPS = "the steps ran out before the check was complete; raise `steps=`"
_TOO_RISKY = "the check could not rule out a risk past the bound; raise `steps=`, or loosen the bound"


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
    aim = Aim.of(goal, simulator.constraint_sign)
    kind = aim.kind
    if kind == NEUTRAL:
        raise InputError("assurance is about a bound, and this goal has none; give a CVaR or a chance bound")
    if kind == CHANCE and aim.bound == 0:
        raise InputError("no number of episodes can show that a probability is 0; give a chance bound above 0")
    if (kind == CVAR or simulator.endless) and math.isinf(_worst_total(simulator)):
        remedy = "finite constraint_bounds" if math.isinf(_worst_step(simulator)) else "a horizon or a discount"
        raise InputError(f"assurance needs a limit on the total of an episode; give the simulator {remedy}")


def assured(
    task: Task, level: float, first: Proposal, propose: Callable[[Goal], Proposal] | None
) -> tuple[Proposal, Assurance]:
    """Back off from the bound until a pilot expects the check to pass, and check the policy that did best.

    With no way to `propose` another policy, the first is checked.
    """
    pilots: list[Pilot] = []
    proposal, bound = first, task.aim.bound
    while pilot := _pilot(task, level, proposal):
        pilots.append(pilot)
        overshoot = pilot.forecast - task.aim.bound
        if overshoot <= 0 or not proposal.attainable or propose is None or len(pilots) == _MOST_PILOTS:
            break
        bound -= overshoot + pilot.noise
        proposal = propose(_goal_with(task, bound))
    if not pilots:
        return first, Assurance(False, level, None, 0, _OUT_OF_STEPS)
    best = min(pilots, key=lambda pilot: pilot.forecast)
    return best.proposal, check(task, level, best.proposal.policy, best.nu, _affordable(task.left, best.lengths))


def check(task: Task, level: float, policy: Policy, nu: float, episodes: int) -> Assurance:
    """Only a whole check counts: the episodes that happen to finish within the steps are a biased sample."""
    played = _play(task, policy, episodes, task.left)
    if not played.complete:
        return Assurance(False, level, None, 0, _OUT_OF_STEPS)
    losses = _losses(task, _totals(task.simulator, played), nu)
    bound = _upper_bound(task, level, nu, float(losses.mean()), float(losses.std(ddof=1)), episodes)
    shown, sign = bound <= task.aim.bound, task.simulator.constraint_sign if task.aim.kind == CVAR else 1
    return Assurance(shown, level, sign * bound, episodes, None if shown else _TOO_RISKY)


def _upper_bound(task: Task, level: float, nu: float, mean: float, std: float, episodes: int) -> float:
    """On the expected loss: Clopper and Pearson's, or Maurer and Pontil's empirical Bernstein bound."""
    if task.aim.kind == CHANCE:
        from scipy.special import betaincinv

        hits = mean * episodes
        return float(betaincinv(hits + 1, episodes - hits, level)) if mean < 1 else 1.0
    worst, log = _worst_total(task.simulator), math.log(2 / (1 - level))
    span = max(worst - nu, 0) / task.aim.tail
    return min(worst, mean + std * math.sqrt(2 * log / episodes) + 7 * span * log / (3 * (episodes - 1)))


def _losses(task: Task, totals: Floats, nu: float) -> Floats:
    """Their expectation is the tail probability, or, whatever `nu` is, no less than the CVaR."""
    if task.aim.kind == CHANCE:
        return reaching(totals, task.aim.threshold).astype(float)
    return nu + np.maximum(totals - nu, 0) / task.aim.tail


def _totals(simulator: Simulator, played: Played) -> Floats:
    """An episode that was cut is taken to go on in the worst way."""
    worst = _worst_total(simulator)
    totals = played.constraint + played.rest * worst if simulator.endless else played.constraint
    if totals.max() > worst + 1e-9 * np.abs(totals).max():
        raise InputError("an episode's total lies outside what the simulator's constraint_bounds allow; widen them")
    return totals


def _worst_step(simulator: Simulator) -> float:
    """It is never below 0, since an episode may end."""
    bounds = simulator.constraint_bounds
    return math.inf if bounds is None else max(0.0, *(simulator.constraint_sign * float(end) for end in bounds))


def _worst_total(simulator: Simulator) -> float:
    step, steps, discount = _worst_step(simulator), simulator.horizon or math.inf, float(simulator.discount)
    return step and step * (steps if discount == 1 else (1 - discount**steps) / (1 - discount))


def _pilot(task: Task, level: float, proposal: Proposal) -> Pilot | None:
    totals, lengths = _sample(task, proposal.policy, int(_PILOT_SHARE * task.budget))
    if len(totals) < 2:
        return None
    nu = float(np.quantile(totals, 1 - task.aim.tail, method="inverted_cdf"))
    losses, episodes = _losses(task, totals, nu), _affordable(_CHECK_SHARE * task.budget, lengths)
    std = float(losses.std(ddof=1))
    unlucky = float(losses.mean()) + _RISK_LUCK * std * math.sqrt(1 / len(totals) + 1 / episodes)
    forecast = _upper_bound(task, level, nu, unlucky, std, episodes)
    return Pilot(proposal, nu, lengths, forecast, std / math.sqrt(len(totals)))


def _sample(task: Task, policy: Policy, steps: int) -> tuple[Floats, Floats]:
    """The totals and lengths of the episodes that fit in `steps`, in batches that grow as their length is learned."""
    stop, totals, lengths = task.steps + steps, np.zeros(0), np.zeros(0)
    count = min(max(2, steps // task.simulator.episode_limit), MOST_EPISODES // 10)
    while stop - task.steps > steps / 10 and len(totals) < MOST_EPISODES // 10:
        played = _play(task, policy, count, stop - task.steps)
        if not played.complete:
            break
        totals, lengths = np.append(totals, _totals(task.simulator, played)), np.append(lengths, played.length)
        count = min(4 * len(totals), _affordable(stop - task.steps, lengths))
    return totals, lengths


def _affordable(steps: float, lengths: Floats) -> int:
    """How many more episodes like these will almost surely fit in `steps`. A variance needs two."""
    mean = max(float(lengths.mean()), 1.0)
    error = float(lengths.std()) * math.sqrt(1 / len(lengths) + mean / max(steps, 1))
    return int(np.clip(0.98 * steps / (mean + _LENGTH_LUCK * error), 2, MOST_EPISODES))


def _play(task: Task, policy: Policy, episodes: int, most_steps: int) -> Played:
    simulator = task.simulator
    if isinstance(simulator, CompiledSimulator):
        played = play_compiled(simulator, policy, episodes, task.rng, most_steps)
    else:
        played = play_simulator(simulator, policy, episodes, task.rng, most_steps)
    task.spend(played.length.sum())
    return played


def _goal_with(task: Task, bound: float) -> Goal:
    goal = task.goal
    assert isinstance(goal, CVaR | Chance)
    in_users_units = max(bound, 0.0) if isinstance(goal, Chance) else task.simulator.constraint_sign * bound
    return dataclasses.replace(goal, bound=in_users_units)
