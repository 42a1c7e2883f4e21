"""The Lagrangian of a policy and its exact gradients, by one pass forwards and one backwards.

For costs, `L = objective + sum over the constraints of lam (term - bound)`. With `J` a term's total, the terms are

    mean      E[J]
    CVaR      nu + E[(J - nu)+] / (1 - alpha)
    chance    P(J >= t)

Arguments and results are in the user's units, and `lam >= 0` always prices a violation. Where the objective is
maximised, `L = objective - lam * violation`, so better policies raise `L` and the multiplier lowers it.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dp.display import frame, html_facts
from dp.errors import InputError
from dp.goals import Goals
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Number, exact
from dp.passes import PricedTerm, end_costs, occupation, pair_costs, policy_table, q_values
from dp.policy import MemoryPolicy, Policy, StatePolicy
from dp.programme import Programme
from dp.relabel import fitted, labels_of
from dp.terms import MeanTerm, PenaltyTerm
from dp.unroll import unroll

if TYPE_CHECKING:
    from pandas import DataFrame

ScoreFunction = Callable[[int, Ints, Floats], ArrayLike]
OneOrEach = Number | Sequence[Number] | Floats
_MOST_SHOWN = 8


class Lagrangian(NamedTuple):
    """The exact Lagrangian of a policy, and its derivatives.

    It is the objective plus `lam * (term - bound)` for each constraint on a cost. With `J` a term's total, a mean is
    `E[J]`, a CVaR is `nu + E[max(J - nu, 0)] / (1 - confidence)`, and a chance is `P(J >= threshold)`. Where the
    objective is maximised, it is `objective - lam * violation`, and a constrained reward violates downwards. A
    derivative in `lam` or `nu` is an array if there are several, or if its argument was a sequence.

    Attributes:
        value: The Lagrangian.
        theta: Its gradient in the policy's parameters.
        lam: Its derivative in each multiplier.
        nu: Its lower and upper one-sided derivatives in each level, with the policy held fixed. They differ at an atom
            of `J`, and are (0, 0) without a CVaR.

    Examples:
        >>> import refcvar
        >>> refcvar.softmax_gradient(refcvar.load("two-arm"), refcvar.Neutral(), [[0, 0], [0, 0]])
        Lagrangian(value=1.5, theta=[[0.25, -0.25], [0.0, 0.0]], lam=0.0, nu=(0.0, 0.0))
    """

    value: float
    theta: Floats
    lam: float | Floats
    nu: tuple[float | Floats, float | Floats]

    def __repr__(self) -> str:
        theta = self.theta.tolist() if self.theta.size <= _MOST_SHOWN else f"<array of shape {self.theta.shape}>"
        return f"Lagrangian(value={self.value!r}, theta={theta}, lam={self.lam!r}, nu={self.nu!r})"

    def _repr_html_(self) -> str:
        theta = f"shape {self.theta.shape}, largest entry {np.abs(self.theta).max(initial=0):.4g} in size"
        facts = {"value": self.value, "in theta": theta, "in lam": self.lam, "in nu": "from {} to {}".format(*self.nu)}
        return html_facts("The Lagrangian and its derivatives (exact)", facts.items())

    def to_frame(self) -> "DataFrame":
        """The derivatives as a table.

        Returns:
            A row for each coordinate, with `wrt`, `index`, `low` and `high`. The last two differ only for `nu`.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> found = refcvar.softmax_gradient(refcvar.load("two-arm"), refcvar.Neutral(), [[0, 0], [0, 0]])
            >>> found.to_frame()["low"].tolist()[:2]
            [0.25, -0.25]
        """
        ends = {"theta": (self.theta, self.theta), "lam": (self.lam, self.lam), "nu": self.nu}
        return frame(
            {"wrt": wrt, "index": at, "low": float(value), "high": float(np.asarray(high)[at])}
            for wrt, (low, high) in ends.items()
            for at, value in np.ndenumerate(low)
        )


def lagrangian_gradient(
    model: Model, goal: Goals, policy: Policy, score: ScoreFunction, *,
    nu: OneOrEach | None = None, lam: OneOrEach = 0.0,
) -> Lagrangian:  # fmt: skip
    """The exact Lagrangian of a policy with any parameters, and its derivatives.

    Args:
        model: A model whose episodes end.
        goal: Any goal but a quantile.
        policy: The policy at its current parameters.
        score: `score(step, state, spent)` is `grad log policy` for a batch, with shape `(n, actions, *theta.shape)`.
        nu: A level for each CVaR, those of the objective first, or one number for all.
        lam: A multiplier for each constraint, or one number for all. None may be negative.

    Returns:
        The value and the derivatives.

    Raises:
        InputError: The goal is a quantile, a CVaR lacks its `nu`, the model is endless, or the policy has a memory of
            its own.
        TooLargeError: The model is too large to unroll.

    Examples:
        >>> import refcvar
        >>> policy = refcvar.StatePolicy([[0.5, 0.5], [0, 0]])  # Its parameter is the chance of the second action.
        >>> def score(step, state, spent):
        ...     return [(-2.0, 2.0)] * len(state)
        >>> float(refcvar.lagrangian_gradient(refcvar.load("two-arm"), refcvar.Neutral(), policy, score).theta)
        -1.0
    """
    advantages, result = _advantages(Programme.of(model, goal), policy, nu, lam)
    terms = (
        np.tensordot(weights[weights != 0], np.asarray(score(step, state, spent))[weights != 0], 1)
        for step, (state, spent, weights) in enumerate(advantages)
    )
    return result._replace(theta=np.asarray(sum(terms)))


def softmax_gradient(
    model: Model, goal: Goals, logits: ArrayLike, *, nu: OneOrEach | None = None, lam: OneOrEach = 0.0
) -> Lagrangian:
    """`lagrangian_gradient` for `softmax_policy(model, logits)`, in the logits.

    Args:
        model: A model whose episodes end.
        goal: Any goal but a quantile.
        logits: `[state, action]` or `[step, state, action]`.
        nu: A level for each CVaR, those of the objective first, or one number for all.
        lam: A multiplier for each constraint, or one number for all.

    Returns:
        The value and the derivatives. `theta` has the shape of `logits`.

    Raises:
        InputError: The logits do not fit the model, or as for `lagrangian_gradient`.

    Examples:
        >>> import refcvar
        >>> goal = refcvar.CVaR(confidence=0.8, bound=4)
        >>> refcvar.softmax_gradient(refcvar.load("two-arm"), goal, [[0, 0], [0, 0]], nu=2, lam=0.5).theta.tolist()
        [[-0.25, 0.25], [0.0, 0.0]]
    """
    programme = Programme.of(model, goal)
    policy = softmax_policy(programme.model, logits)
    advantages, result = _advantages(programme, policy, nu, lam)
    gradient = np.zeros_like(policy.probabilities)
    for step, (state, _, weights) in enumerate(advantages):
        # The score is 1{a = b} - mu(b), and its second term drops out, since each row of weights sums to 0.
        np.add.at(gradient[min(step, len(gradient) - 1)], state, weights)
    return result._replace(theta=gradient.reshape(np.shape(logits)))


def softmax_policy(model: Model, logits: ArrayLike) -> StatePolicy:
    """The softmax of a table of logits, over each state's legal actions.

    Args:
        model: The model.
        logits: `[state, action]` or `[step, state, action]`, end states included.

    Returns:
        A policy with the model's labels.

    Raises:
        InputError: The logits have another shape, or are not finite.

    Examples:
        >>> import refcvar
        >>> model = refcvar.load("two-arm")
        >>> refcvar.evaluate(model, refcvar.softmax_policy(model, [[0, 0], [0, 0]])).mean
        1.5
    """
    table = np.asarray(logits, float)
    if table.ndim not in (2, 3) or table.shape[-2:] != model.legal.shape or not np.isfinite(table).all():
        raise InputError(f"logits have shape {table.shape}; give finite tables of shape {model.legal.shape}")
    table = np.where(model.legal | model.ends[:, None], table, -np.inf)
    weights = np.exp(table - table.max(axis=-1, keepdims=True))
    return StatePolicy(weights / weights.sum(axis=-1, keepdims=True)).labelled(labels_of(model))


def lagrangian_terms(programme: Programme, nu: OneOrEach | None, lam: OneOrEach) -> list[PricedTerm]:
    """One for each of `programme.terms`."""
    if rough := [term for term in programme.terms if not isinstance(term, MeanTerm | PenaltyTerm)]:
        raise InputError(f"{rough[0]} jumps as the policy moves, so it has no gradient; give a CVaR or a chance")
    free = [term for term in programme.terms if term.has_free_level]
    if free and nu is None:
        raise InputError(f"the Lagrangian of {free[0]} needs a level; give `nu=`")
    levels = iter(_each(0 if nu is None else nu, len(free), "nu", "CVaR"))
    multipliers = _each(lam, len(programme.constraints), "lam", "constraint")
    if min(multipliers, default=0) < 0:
        raise InputError(f"lam is {lam}; give 0 or more")
    prices = [weight for weight, _ in programme.objective] + multipliers
    bounds = [Fraction(0)] * len(programme.objective) + [constraint.bound for constraint in programme.constraints]
    terms = []
    for price, term, bound in zip(prices, programme.terms, bounds, strict=True):
        level = Fraction(0)
        if isinstance(term, PenaltyTerm):
            level = term.as_cost(next(levels)) if term.has_free_level else term.fixed_level
        terms.append(PricedTerm(float(price), term, level, bound))
    return terms


def shaped_like(given: OneOrEach | None, values: Sequence[float] | Floats) -> float | Floats:
    """One number, where one was given for one term or for none."""
    return np.array(values, float) + 0.0 if _is_sequence(given) or len(values) > 1 else float(sum(values)) + 0.0


def _is_sequence(given: Any) -> bool:
    return isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim > 0)


def _each(given: Any, count: int, name: str, owner: str) -> list[Fraction]:
    if not _is_sequence(given):
        return [exact(given, name)] * count
    if len(given) != count:
        raise InputError(f"{name} has length {len(given)}; give one number, or {count}: one for each {owner}")
    return [exact(number, name) for number in given]


def _advantages(
    programme: Programme, policy: Policy, nu: OneOrEach | None, lam: OneOrEach
) -> tuple[list[tuple[Ints, Floats, Floats]], Lagrangian]:
    """For each step, (state, spent, `P(situation, action) * advantage`); and all of the result but `theta`."""
    if isinstance(policy, MemoryPolicy):
        raise InputError("a policy with its own memory has no exact gradient here; give one that reads spent")
    model, side, terms = programme.model, programme.side, lagrangian_terms(programme, nu, lam)
    graph = unroll(model)
    mu = policy_table(graph, fitted(policy, model))
    (flow, law), (q, values) = occupation(graph, mu), q_values(graph, terms, mu)
    node, pair = graph.choices
    pair_flow = np.bincount(
        pair, graph.weight[node] * flow[node, model.transitions.action[pair]], len(model.pair_state)
    )

    def amount(one: PricedTerm) -> float:
        alone = [one._replace(price=1.0)]
        return one.constant + float(pair_flow @ pair_costs(model, alone) + law @ end_costs(graph, alone))

    amounts = list(map(amount, terms))
    slopes = [
        sorted(side * one.term.sign * one.price * (one.term.slopes(np.sign(one.past(graph).numerators)) @ law))
        for one in terms
        if isinstance(one.term, PenaltyTerm) and one.term.has_free_level
    ]
    result = Lagrangian(
        value=programme.shown(sum(one.price * size for one, size in zip(terms, amounts, strict=True))),
        theta=np.zeros(0),
        lam=shaped_like(lam, [side * size for size in amounts[len(programme.objective) :]]),
        nu=(shaped_like(nu, [low for low, _ in slopes]), shaped_like(nu, [high for _, high in slopes])),
    )
    weights = np.split(side * flow * (q - values[: len(mu), None]), graph.first_node[1:-1])
    return [(here.state, here.spent, own) for here, own in zip(graph.layers, weights, strict=True)], result
