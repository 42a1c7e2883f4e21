"""The Lagrangian of a policy and its exact gradients, by one pass forwards and one backwards.

For costs, with `G` the objective and `J` the constraint total:

    CVaR      L = E[G] + lam (nu + E[(J - nu)+] / (1 - alpha) - beta)
    chance    L = E[G] + lam (P(J >= t) - delta)
    neutral   L = E[G]

Arguments and results are in the user's units, and `lam >= 0` always prices a violation. Where the objective is a
reward, `L = E[G] - lam * violation`, so better policies raise `L` and the multiplier lowers it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dp.errors import InputError
from dp.evaluate import checked
from dp.goals import Chance, CVaR, Goal, Neutral
from dp.law import tail_mass
from dp.model import Model
from dp.numerics.arrays import Floats, Ints, expand
from dp.numerics.exact import Number, exact
from dp.policy import MemoryPolicy, Policy, StatePolicy
from dp.relabel import fitted, labels_of
from dp.unroll import Unrolled, unroll

Score = Callable[[int, Ints, Floats], Floats]


class Lagrangian(NamedTuple):
    """`L` and its derivatives. `nu` is the interval between the one-sided ones, which differ at an atom of `J`.

    The policy is held fixed as `nu` moves. Without a CVaR goal, `nu` is (0, 0).
    """

    value: float
    theta: Floats
    lam: float
    nu: tuple[float, float]


def lagrangian_gradient(
    model: Model, goal: Goal, policy: Policy, score: Score, *, nu: Number | None = None, lam: float = 0.0
) -> Lagrangian:
    """`score(step, state, spent)` is `grad log policy` for a batch, with shape `(n, actions, *theta.shape)`."""
    advantages, result = _advantages(model, goal, policy, nu, lam)
    terms = (
        np.tensordot(weights[weights != 0], np.asarray(score(step, state, spent))[weights != 0], 1)
        for step, (state, spent, weights) in enumerate(advantages)
    )
    return result._replace(theta=np.asarray(sum(terms)))


def softmax_gradient(
    model: Model, goal: Goal, logits: Any, *, nu: Number | None = None, lam: float = 0.0
) -> Lagrangian:
    """The same for `softmax_policy(model, logits)`, in the logits."""
    policy = softmax_policy(model, logits)
    advantages, result = _advantages(model, goal, policy, nu, lam)
    gradient = np.zeros_like(policy.probabilities)
    for step, (state, _, weights) in enumerate(advantages):
        # The score is 1{a = b} - mu(b), and its second term drops out, since each row of weights sums to 0.
        np.add.at(gradient[min(step, len(gradient) - 1)], state, weights)
    return result._replace(theta=gradient.reshape(np.shape(logits)))


def softmax_policy(model: Model, logits: Any) -> StatePolicy:
    """The softmax over legal actions of `logits[state, action]` or `logits[step, state, action]`."""
    table = np.asarray(logits, float)
    if table.ndim not in (2, 3) or table.shape[-2:] != model.legal.shape or not np.isfinite(table).all():
        raise InputError(f"logits have shape {table.shape}; give finite tables of shape {model.legal.shape}")
    table = np.where(model.legal | model.ends[:, None], table, -np.inf)
    weights = np.exp(table - table.max(axis=-1, keepdims=True))
    return StatePolicy(weights / weights.sum(axis=-1, keepdims=True)).labelled(labels_of(model))


def _advantages(
    model: Model, goal: Goal, policy: Policy, nu: Number | None, lam: float
) -> tuple[list[tuple[Ints, Floats, Floats]], Lagrangian]:
    """For each step, (state, spent, `P(situation, action) * advantage`); and all of the result but `theta`."""
    if isinstance(policy, MemoryPolicy):
        raise InputError("a policy with its own memory has no exact gradient here; give one that reads spent")
    if exact(lam, "lam") < 0:
        raise InputError(f"lam is {lam}; give 0 or more")
    graph, sign, policy = unroll(model), model.objective_sign, fitted(policy, model)
    violation, slopes = _violation(graph, goal, nu)
    mus = [checked(model, k, here.state, here.spent, policy.at(k, here)) for k, here in enumerate(graph.layers)]
    mu = np.concatenate(mus)
    mass, (q, values) = _reach(graph, mu), _to_go(graph, mu, lam * violation)
    law = mass[len(mu) :]
    weights = np.split(sign * mass[: len(mu), None] * mu * (q - values[: len(mu), None]), graph.first_node[1:-1])
    low, high = sorted((sign * model.constraint_sign * lam * (slopes @ law) + 0.0).tolist())
    value = sign * float(model.start_probabilities @ values[graph.start])
    result = Lagrangian(value, np.zeros(0), sign * float(law @ violation), (low, high))
    return [(here.state, here.spent, own) for here, own in zip(graph.layers, weights, strict=True)], result


def _violation(graph: Unrolled, goal: Goal, nu: Number | None) -> tuple[Floats, Floats]:
    """For each total, as a cost: what it adds to the violation, and the two one-sided slopes of that in `nu`."""
    sign, flat = graph.model.constraint_sign, np.zeros((2, len(graph.totals)))
    if isinstance(goal, Neutral):
        return flat[0], flat
    if isinstance(goal, Chance):
        bad = graph.totals.minus(sign * exact(goal.threshold)).numerators >= 0
        return bad.astype(float) - float(exact(goal.bound)), flat
    if not isinstance(goal, CVaR) or nu is None:
        raise InputError("a Lagrangian needs a Neutral goal, a Chance goal, or a CVaR goal with nu; give one")
    level, tail = sign * exact(nu, "nu"), tail_mass(goal.confidence)
    past = graph.totals.minus(level)
    violation = float(level - sign * exact(goal.bound)) + np.maximum(past.floats, 0) / tail
    return violation, 1 - np.array([past.numerators >= 0, past.numerators > 0], float) / tail


def _edges(graph: Unrolled, step: int) -> tuple[Ints, Ints, Ints, Ints]:
    """The edges that leave a layer, as (node, action, outcome, target)."""
    t, (first, last) = graph.model.transitions, graph.first_node[step : step + 2]
    node, pair = expand(t.first_pair, graph.layers[step].state)
    choice, outcome = expand(t.first_outcome, pair)
    target = graph.target[graph.first_edge[first] : graph.first_edge[last]].astype(np.int64)
    return first + node[choice], t.action[pair[choice]], outcome, target


def _reach(graph: Unrolled, mu: Floats) -> Floats:
    """The probability of each node, and then of each total."""
    mass = np.bincount(graph.start, graph.model.start_probabilities, len(mu) + len(graph.totals)).astype(float)
    for step in range(len(graph.layers)):
        node, action, outcome, target = _edges(graph, step)
        np.add.at(mass, target, mass[node] * mu[node, action] * graph.model.transitions.probability[outcome])
    return mass


def _to_go(graph: Unrolled, mu: Floats, final: Floats) -> tuple[Floats, Floats]:
    """`Q[node, action]` and `V[node]`, discounted to step 0, where each total costs `final`."""
    t, q, values = graph.model.transitions, np.zeros_like(mu), np.concatenate([np.zeros(len(mu)), final])
    for step in reversed(range(len(graph.layers))):
        node, action, outcome, target = _edges(graph, step)
        np.add.at(q, (node, action), t.probability[outcome] * (graph.weight[node] * t.cost[outcome] + values[target]))
        layer = slice(*graph.first_node[step : step + 2])
        values[layer] = (mu[layer] * q[layer]).sum(axis=1)
    return q, values
