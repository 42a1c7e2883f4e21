"""Feeding every trajectory of a model, one at a time, to the learners' own drivers."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from dp.policy import FunctionPolicy
from refcvar.learners import ALGORITHMS, actor_critic
from refcvar.learners.augmented import new_agent
from refcvar.learners.projections import Bounds
from refcvar.learners.run import Task
from refcvar.learners.setup import Setup
from refcvar.simulators.base import Simulator, Step
from refcvar.simulators.from_model import simulator_of
from refcvar.testing.strategies import cases, one_of_the_fractions

REACH = 32  # No budget of `whole_cases` is larger.


def without_empty_episodes(case):
    """`Simulator.reset` cannot say that an episode is already over."""
    model = case.model
    start = {x: p for x, p in case.problem.start.items() if not model.ends[model.state_index(x)]}
    start = {x: p / sum(start.values()) for x, p in start.items()}
    return dataclasses.replace(case, problem=case.problem._replace(start=start))


def whole_cases():
    """Whole costs keep budgets far enough apart for a grid of hats to hold the exact critic."""
    return cases(one_of_the_fractions("0 1 2 -1")).map(without_empty_episodes)


class InPython(Simulator):
    """A model's simulator, hidden so that learners use their Python drivers."""

    clocked = True

    def __init__(self, model):
        self.inner = simulator_of(model)
        for name in Simulator.__annotations__:
            setattr(self, name, getattr(self.inner, name))

    def reset(self, rng):
        return self.inner.reset(rng)

    def step(self, action):
        return self.inner.step(action)

    def legal(self):
        return self.inner.legal()


class Replay(InPython):
    """Plays `path`, and is also the generator whose draws make the learner choose the path's actions."""

    def __init__(self, model, before_each_draw=lambda: None):
        super().__init__(model)
        self.model, self.before_each_draw, self.path = model, before_each_draw, None

    def reset(self, rng):
        self.left = list(self.path)
        return self.left[0][0].state

    def random(self):
        self.before_each_draw()
        return self.left[0][1]

    def step(self, action):
        outcome, _ = self.left.pop(0)
        assert action == outcome.action
        ended = self.model.ends[outcome.next_state]
        return Step(outcome.next_state, float(outcome.objective), float(outcome.constraint), ended)

    def legal(self):
        return self.model.legal[self.left[0][0].state]


def trajectories(model, policy):
    """Every (probability, path). A path holds each outcome, with a uniform draw that selects its action.

    The draws lie just inside the ends of the action's interval, so a sampler with other probabilities strays.
    """
    outcomes = list(model.outcomes())

    def onwards(state, spent, probability, path):
        step = len(path)
        if model.ends[state] or step == model.horizon:
            yield probability, path
            return
        mu = policy(step, np.array([state]), np.array([float(spent)]))[0]
        for number, outcome in enumerate(outcomes):
            if outcome.state == state:
                share = mu[outcome.action]
                draw = mu[: outcome.action].sum() + share * (1e-7 if number % 2 else 1 - 1e-7)
                later = spent + model.discount**step * outcome.constraint
                reach = probability * share * float(outcome.probability)
                yield from onwards(outcome.next_state, later, reach, [*path, (outcome, draw)])

    for state, probability in model.start.items():
        yield from onwards(state, 0, float(probability), [])


def set_up(algorithm, simulator, point, rng, **settings):
    """A learner at the point's multipliers and a random `theta`, with projections out of the way."""
    settings = ALGORITHMS[algorithm].settings.changed(settings)
    task = Task(simulator, point.goal, 1000, rng)
    run = Setup(task, settings, getattr(settings, "knots", 1), getattr(settings, "policy_knots", 1))
    task.budget, run.nu, run.lam = 10**9, float(point.level), point.lam
    run.theta[:] = rng.uniform(-1, 1, run.theta.shape) / run.basis.gain
    run.doubling.bounds = Bounds(math.inf, -math.inf, math.inf, math.inf)
    return run


def agent_for(algorithm, run):
    variants = {"ac": actor_critic.NEUTRAL, "ac-cvar": actor_critic.SEMI_TRAJECTORY, "ac-cvar-spsa": actor_critic.SPSA}
    return new_agent(run, variants.get(algorithm, actor_critic.CHANCE))


def hats(s, knots):
    """The hat functions on `[-REACH, REACH]` for a batch of budgets, and their slopes."""
    if knots == 1:
        return np.ones((len(s), 1)), np.zeros((len(s), 1))
    spacing = 2 * REACH / (knots - 1)
    offset = (s[:, None] - np.linspace(-REACH, REACH, knots)) / spacing
    return np.maximum(1 - np.abs(offset), 0), -np.sign(offset) * (np.abs(offset) < 1) / spacing


class Boltzmann(NamedTuple):
    """The policy `theta[knot, action, feature]` from its definition. `features` is `[step, state, feature]`."""

    model: object
    theta: np.ndarray
    features: np.ndarray
    first_budget: float

    @property
    def policy(self):
        return FunctionPolicy(self.mu)

    def _hats(self, step, spent):
        left = self.first_budget - self.model.constraint_sign * spent
        return hats(left / float(self.model.discount) ** step, len(self.theta))

    def _logits(self, by_knot, step, state):
        return np.einsum("nk,kaf,nf->na", by_knot, self.theta, self.features[step, state])

    def mu(self, step, state, spent):
        weights = np.exp(self._logits(self._hats(step, spent)[0], step, state)) * self.model.legal[state]
        return weights / weights.sum(axis=1, keepdims=True)

    def score(self, step, state, spent):
        centred = np.eye(len(self.model.actions)) - self.mu(step, state, spent)[:, None]
        return np.einsum("nab,nk,nf->nakbf", centred, self._hats(step, spent)[0], self.features[step, state])

    def score_in_first_budget(self, step, state, spent):
        slopes = self._logits(self._hats(step, spent)[1], step, state) / float(self.model.discount) ** step
        return slopes - (self.mu(step, state, spent) * slopes).sum(axis=1, keepdims=True)
