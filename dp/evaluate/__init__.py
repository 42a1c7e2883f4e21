"""Exact evaluation of a policy, with no sampling."""

import math
from dataclasses import dataclass, field

import numpy as np

from dp.evaluate.moments import Moments
from dp.evaluate.stationary import discounted_moments
from dp.evaluate.stepping import checked, reached_states
from dp.evaluate.walk import Visit, Walk, cut_short
from dp.law import Law
from dp.model import Model
from dp.policy import Policy, is_stationary
from dp.relabel import fitted, labels_of
from dp.unroll import MAX_TRANSITIONS

__all__ = ["Evaluation", "Visit", "Walk", "checked", "cut_short", "evaluate", "mean_and_std", "reached_states"]


@dataclass(frozen=True)
class Evaluation:
    """The mean and standard deviation of the objective, and the law of the constraint total, in the user's units.

    `end_probability` is the chance of reaching an end state before the horizon cuts the episode, if there is one.
    """

    mean: float
    std: float
    law: Law
    end_probability: float | None
    _model: Model = field(repr=False, compare=False)
    _policy: Policy = field(repr=False, compare=False)
    _limit: int = field(repr=False, compare=False)
    _laws: dict[str, Law] = field(repr=False, compare=False)

    def law_of(self, total: str) -> Law:
        """The law of any of `model.totals`. The first call for a total plays the policy again."""
        if (name := self._model.total_name(total)) not in self._laws:
            view = self._model.viewed(constraint=(name, self._model.total_sign(name)))
            self._laws[name] = evaluate(view, self._policy, limit=self._limit).law
        return self._laws[name]

    def mean_of(self, total: str) -> float:
        """The mean of any of `model.totals`, which takes less work than its law."""
        if (name := self._model.total_name(total)) == self._model.objective_name:
            return self.mean
        if name in self._laws:
            return self._laws[name].mean
        return mean_and_std(self._model.viewed((name, 1)), self._policy, limit=self._limit)[0]


def evaluate(model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS) -> Evaluation:
    """The policy is called once a step, on the situations that it reaches."""
    walk = Walk(model, policy, limit=limit)
    totals, moments = walk.to_the_end()
    law = Law(totals, moments.mass, model.constraint_sign)
    # With labels it goes on reading this model's constraint total, in a view of any other.
    policy = policy if policy.labels else policy.labelled(labels_of(model))
    laws = {model.constraint_name: law}
    return Evaluation(*_overall(model, moments), law, walk.end_probability, model, policy, limit, laws)


def mean_and_std(model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS) -> tuple[float, float]:
    """The objective alone, which is cheap for a policy that does not read `spent`.

    An endless model is followed until the rest is below rounding.
    """
    if model.endless and is_stationary(policy):
        return _overall(model, discounted_moments(model, fitted(policy, model)))
    return _overall(model, Walk.sparing(model, policy, limit=limit).to_the_end()[1])


def _overall(model: Model, moments: Moments) -> tuple[float, float]:
    total = moments.pooled(np.zeros(len(moments.mass), np.int64), 1)
    return model.objective_sign * float(total.mean[0]) + 0.0, math.sqrt(total.variance[0])
