"""Scoring a policy on a continuous problem, by many episodes side by side."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.continuous.problem import Problem
from benchmarks.continuous.simulator import DRIFT, FRESH
from dp.goals import Chance
from dp.numerics.arrays import Floats
from dp.policy import MemoryPolicy, Policy
from refcvar.grading.scoring import Score
from refcvar.simulators.playing import sample

EPISODES, _BATCH = 1_000_000, 20_000


class Outcome(NamedTuple):
    """Estimates, in the problem's own units and signs."""

    mean: float
    risk: float

    def breach(self, problem: Problem) -> float:
        """By how much the risk is worse than the bound."""
        side = 1 if isinstance(problem.goal, Chance) else problem.constraint_sign
        return side * (self.risk - float(problem.goal.bound))

    def score(self, problem: Problem) -> Score:
        optimum, mean_span, risk_span = problem.reference
        shortfall = problem.objective_sign * (self.mean - optimum)
        return Score(max(shortfall / mean_span, self.breach(problem) / risk_span), "estimated")


def outcome(problem: Problem, policy: Callable[..., Any], episodes: int = EPISODES, seed: int = 0) -> Outcome:
    """`policy(step, observations, spent)` gives a row of action probabilities for each episode."""
    rng = np.random.default_rng(seed).spawn(1)[0]  # Apart from the stream that `learn` has for the same seed.
    sizes = (min(_BATCH, episodes - first) for first in range(0, episodes, _BATCH))
    objective, constraint = np.hstack([_totals(problem, policy, size, rng) for size in sizes])
    goal, sign = problem.goal, problem.constraint_sign
    costs = sign * constraint
    if isinstance(goal, Chance):
        return Outcome(float(objective.mean()), float((costs >= sign * float(goal.threshold)).mean()))
    level = np.quantile(costs, float(goal.confidence), method="inverted_cdf")
    cvar = level + np.maximum(costs - level, 0).mean() / (1 - float(goal.confidence))
    return Outcome(float(objective.mean()), float(sign * cvar))


def _totals(problem: Problem, policy: Callable[..., Any], size: int, rng: np.random.Generator) -> Floats:
    remembering = policy if isinstance(policy, MemoryPolicy) else None
    ask = policy.recall if isinstance(policy, Policy) else policy
    totals, live = np.zeros((2, size)), np.arange(size)
    memory = np.full(size, remembering.first_memory if remembering else 0.0, float)
    x, other = problem.start(rng.standard_normal(size)).clip(0, 1), rng.standard_normal((problem.distractors, size))
    for step in range(problem.horizon):
        y = rng.random(len(live))
        observations = np.column_stack(problem.raw(x, y, other)) @ problem.mixing.T
        weights = np.asarray(ask(step, observations, memory.copy()), float)
        if weights.shape != (len(live), problem.actions) or not (weights.min() >= 0 and weights.any(axis=1).all()):
            raise ValueError(f"at step {step} the policy did not give each episode a row of probabilities")
        action = sample(weights, rng)
        event = rng.random(len(live)) < problem.event_chance(step, x, y, action)
        objective, constraint = problem.pay(step, x, y, action, event.astype(int), rng.standard_normal(len(live)))
        totals[0, live] += objective
        totals[1, live] += constraint
        memory = remembering.remember(step, memory, constraint) if remembering else memory + constraint
        x = problem.move(step, x, action, rng.standard_normal(len(live))).clip(0, 1)
        other = DRIFT * other + FRESH * rng.standard_normal(other.shape)
        if problem.event_ends:
            live, x, other, memory = live[~event], x[~event], other[:, ~event], memory[~event]
            if not len(live):
                break
    return totals
