"""Exact evaluation of a policy, with no sampling."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dp.display import exact_record, frame, html_facts, literal
from dp.errors import TooLargeError
from dp.evaluate.layers import followed
from dp.evaluate.moments import Moments
from dp.evaluate.occupation import occupation
from dp.evaluate.remaining import least_share
from dp.evaluate.stationary import stationary_moments
from dp.evaluate.stepping import checked, reached_states
from dp.evaluate.walk import Visit, Walk, cut_short
from dp.law import Law
from dp.model import Model
from dp.numerics.exact import Number
from dp.policy import Policy, is_stationary
from dp.relabel import fitted, labels_of
from dp.terms import TailTerm
from dp.unroll import MAX_TRANSITIONS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

__all__ = [
    "Evaluation",
    "Visit",
    "Walk",
    "checked",
    "cut_short",
    "evaluate",
    "mean_and_std",
    "mean_of",
    "reached_states",
]

_UNSEEN = 1e-13  # Of a chance.


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns: a policy's exact figures, in the user's units.

    `law_of` and `mean_of` play the policy again, so ask before you train it further.

    Attributes:
        mean: The mean of the model's objective.
        std: Its standard deviation.
        law: The law of the model's constraint total.
        end_probability: The chance of reaching an end state before the horizon cuts the episode. None if the model has
            no end state.

    Examples:
        >>> import refcvar
        >>> refcvar.evaluate(refcvar.load("two-arm"), {"start": "risky"})
        Evaluation(mean=1.0, law=Law(2 atoms from 0 to 10, mean 1), end_probability=1.0)
    """

    mean: float
    law: Law
    end_probability: float | None
    _model: Model = field(repr=False, compare=False)
    _policy: Policy = field(repr=False, compare=False)
    _limit: int = field(repr=False, compare=False)
    _laws: dict[str, Law] = field(repr=False, compare=False)
    known_std: float | None = field(repr=False, compare=False)

    @cached_property
    def std(self) -> float:
        return (
            mean_and_std(self._model, self._policy, limit=self._limit)[1] if self.known_std is None else self.known_std
        )

    def law_of(self, total: str) -> Law:
        """The exact law of any total.

        Args:
            total: One of `model.totals`.

        Returns:
            Its law.

        Raises:
            InputError: The model has no such total.
            TooLargeError: It has too many different values.

        Examples:
            >>> import refcvar
            >>> refcvar.evaluate(refcvar.load("two-arm"), {"start": "risky"}).law_of("steps").mean
            1.0
        """
        if (name := self._model.total_name(total)) not in self._laws:
            view = self._model.viewed(constraint=(name, self._model.total_sign(name)))
            self._laws[name] = evaluate(view, self._policy, limit=self._limit).law
        return self._laws[name]

    def mean_of(self, total: str) -> float:
        """The exact mean of any total, which takes less work than its law.

        Args:
            total: One of `model.totals`.

        Returns:
            Its mean.

        Raises:
            InputError: The model has no such total.

        Examples:
            >>> import refcvar
            >>> refcvar.evaluate(refcvar.load("two-arm"), {"start": "safe"}).mean_of("steps")
            1.0
        """
        if (name := self._model.total_name(total)) == self._model.objective_name:
            return self.mean
        if name in self._laws:
            return self._laws[name].mean
        return mean_of(self._model.viewed((name, 1)), self._policy, limit=self._limit)

    def _repr_html_(self) -> str:
        facts = [(f"mean {self._model.objective_name}", self.mean), (f"law of {self._model.constraint_name}", self.law)]
        return html_facts("Evaluation (exact)", [*facts, *self._ending()])

    def _ending(self) -> list[tuple[str, float]]:
        return [] if self.end_probability is None else [("P(end)", self.end_probability)]

    def to_frame(self) -> "DataFrame":
        """The objective's mean and standard deviation, and the chance of ending. `law.to_frame()` lists the totals.

        Returns:
            A row for each, with the columns `figure`, `value`, `low`, `high` and `method`.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> refcvar.evaluate(refcvar.load("two-arm"), {"start": "risky"}).to_frame()["value"].round(9).tolist()
            [1.0, 3.0, 1.0]
        """
        return frame(exact_record(*figure) for figure in [("mean", self.mean), ("std", self.std), *self._ending()])

    def plot(self, ax: "Axes | None" = None, confidence: Number | None = None) -> "Axes":
        """Draw the `law`.

        Args:
            ax: The axes to draw on. By default, those of a new pyplot figure.
            confidence: If given, the tail, the VaR and the CVaR are marked.

        Returns:
            The axes.

        Examples:
            >>> import refcvar
            >>> refcvar.evaluate(refcvar.load("two-arm"), {"start": "risky"}).plot(confidence=0.8).get_xlabel()
            'total cost'
        """
        ax = self.law.plot(ax, confidence)
        ax.set_xlabel(literal(f"total {self._model.constraint_name}"))
        return ax


def evaluate(
    model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS, tails: Sequence[TailTerm] = ()
) -> Evaluation:
    """The policy is called once a step, on the situations that it reaches.

    A shortest path's law has no last atom. It is followed past the `tails`, and until the rest is below rounding.
    """
    # With labels it goes on reading this model's constraint total, in a view of any other.
    kept = policy if policy.labels else policy.labelled(labels_of(model))
    ending: float | None = 1.0
    if model.is_shortest_path and (found := followed(model, policy, tails, limit)) and (law := found.law):
        mean = model.objective_sign * float(found.plays @ model.transitions.mean_cost) + 0.0
        std = law.std if model.objective_name == model.constraint_name else None
        std = mean_and_std(model, policy)[1] if is_stationary(policy) else std
    else:
        totals, moments = (walk := Walk(model, policy, limit=limit, share=least_share(tails))).to_the_end()
        law = Law(totals, moments.mass, model.constraint_sign)
        least = min((term.as_cost(term.of_law(law)) for term in tails if walk.left and not term.has_unit), default=1)
        if walk.left > _UNSEEN * least:
            with contextlib.suppress(TooLargeError):  # Beside so small a chance, the episodes that were left count.
                totals, moments = Walk(model, policy, limit=limit, share=min(least, least_share(tails))).to_the_end()
                law = Law(totals, moments.mass, model.constraint_sign)
        (mean, std), ending = _overall(model, moments), walk.end_probability
    return Evaluation(mean, law, ending, model, kept, limit, {model.constraint_name: law}, std)


def mean_and_std(model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS) -> tuple[float, float]:
    """The objective alone, which is cheap for a policy that does not read `spent`.

    An endless model is followed until the rest is below rounding.
    """
    if model.endless and is_stationary(policy):
        if model.is_shortest_path:
            occupation(model, policy)  # It refuses a policy that may never end.
        return _overall(model, stationary_moments(model, fitted(policy, model)))
    return _overall(model, Walk.sparing(model, policy, limit=limit).to_the_end()[1])


def mean_of(model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS) -> float:
    """The mean alone, which on a shortest path is cheaper still."""
    if not model.is_shortest_path:
        return mean_and_std(model, policy, limit=limit)[0]
    return model.objective_sign * float(occupation(model, policy, limit=limit) @ model.transitions.mean_cost) + 0.0


def _overall(model: Model, moments: Moments) -> tuple[float, float]:
    total = moments.pooled(np.zeros(len(moments.mass), np.int64), 1)
    return model.objective_sign * float(total.mean[0]) + 0.0, math.sqrt(total.variance[0])
