"""How a policy depends on its parameters: as a softmax table, or through the user's score function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dp.errors import InputError
from dp.evaluate import Visit
from dp.goals import Goals
from dp.gradients import Lagrangian, OneOrEach, ScoreFunction, lagrangian_gradient, softmax_gradient, softmax_policy
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.policy import FunctionPolicy, Policy
from dp.relabel import fitted


def _table_label(states: list[str], actions: list[str], index: tuple[int, ...]) -> str:
    """A result keeps its labelling, which must therefore hold no model or policy, so that the result pickles."""
    *step, state, action = index
    return ", ".join([*(f"step {k}" for k in step), f"state {states[state]!r}", f"action {actions[action]!r}"])


class SoftmaxTable:
    """`theta[state, action]` or `theta[step, state, action]` are logits over the legal actions."""

    def __init__(self, model: Model, theta: Floats) -> None:
        self.model, self.theta = model, theta
        self.policy = softmax_policy(model, theta)
        self.label = partial(_table_label, list(map(str, model.states)), list(map(str, model.actions)))

    def gradient(self, model: Model, goal: Goals, nu: OneOrEach, lam: OneOrEach) -> Lagrangian:
        return softmax_gradient(model, goal, self.theta, nu=nu, lam=lam)

    def weighted_score(self, step: int, state: Ints, spent: Floats, action: Ints, weight: Floats) -> Floats:
        score = np.eye(len(self.model.actions))[action] - self.policy(step, state, spent)
        return self._scattered(step, state, weight[:, None] * score)

    def score_sizes(self, visit: Visit) -> tuple[Floats, Floats]:
        """For each coordinate, the largest score at this step, and the mean of the largest over where episodes are."""
        state = visit.situations.state
        mean = self._scattered(visit.step, state, visit.mass[:, None] * self.model.legal[state])
        return np.sign(mean), mean

    def _scattered(self, step: int, state: Ints, rows: Floats) -> Floats:
        table = np.zeros_like(self.policy.probabilities)
        np.add.at(table[min(step, len(table) - 1)], state, rows)
        return table.reshape(self.theta.shape)


class OwnParameters:
    """Any policy, with `score(step, state, spent)[i, action]` as the gradient of its log probability."""

    def __init__(self, model: Model, policy: Policy | Callable[..., Any], score: ScoreFunction, theta: Floats) -> None:
        self.model, self.given_score, self.theta = model, score, theta
        self.policy = fitted(policy, model) if isinstance(policy, Policy) else FunctionPolicy(policy)

    def gradient(self, model: Model, goal: Goals, nu: OneOrEach, lam: OneOrEach) -> Lagrangian:
        return lagrangian_gradient(model, goal, self.policy, self._score, nu=nu, lam=lam)

    def weighted_score(self, step: int, state: Ints, spent: Floats, action: Ints, weight: Floats) -> Floats:
        return np.tensordot(weight, self._score(step, state, spent)[np.arange(len(state)), action], 1)

    def score_sizes(self, visit: Visit) -> tuple[Floats, Floats]:
        score = self._score(visit.step, visit.situations.state, visit.situations.spent)
        score[visit.probabilities == 0] = 0
        size, drift = np.abs(score).max(axis=1), np.einsum("na,na...->n...", visit.probabilities, score)
        if not np.isfinite(size).all() or np.abs(drift).max() > 1e-4 * size.max() + 1e-6:
            raise InputError(
                f"at step {visit.step} the score's mean under the policy is not 0; "
                "return the gradient of the log probability of each action"
            )
        return size.max(axis=0), np.tensordot(visit.mass, size, 1)

    @staticmethod
    def label(index: tuple[int, ...]) -> str:
        return f"theta{list(index)}"

    def _score(self, step: int, state: Ints, spent: Floats) -> Floats:
        score = np.array(self.given_score(step, state, spent), float)
        if score.shape != (shape := (len(state), len(self.model.actions), *self.theta.shape)):
            raise InputError(f"the score has shape {score.shape}; return {shape}: (states, actions, *theta.shape)")
        return score


Parameters = SoftmaxTable | OwnParameters
