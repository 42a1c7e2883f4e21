"""Boltzmann policies: `mu(a | x, s)` is proportional to `exp(theta[:, a] . phi(x, s))`.

`phi(x, s)` is the product of features of `x` and hat functions of the budget `s`, so `theta[knot, action, feature]` has
a block for each knot. At most two hats are non-zero. With one knot, the policy does not read `s`.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.jit import inlined, vector_kernel
from dp.policy import Policy
from refcvar.learners.basis import Basis, FeatureRows


class Hats(NamedTuple):
    """Knots at `first + j * spacing`. Beyond the outer knots the features are constant."""

    first: float = 0.0
    spacing: float = 1.0
    knots: int = 1

    @classmethod
    def between(cls, low: float, high: float, knots: int) -> "Hats":
        return cls(float(low), float(high - low or 1) / max(knots - 1, 1), knots)


@inlined
def locate(hats: Hats, s: float) -> tuple[int, float]:
    """The knot at or below `s`, and the value of the next knot's hat. The two hats sum to 1."""
    if hats.knots == 1:
        return 0, 0.0
    position = (s - hats.first) / hats.spacing
    position = min(position, hats.knots - 1.0) if position > 0 else 0.0
    return int(position), position - int(position)


@inlined
def dot(weights: Floats, offset: int, values: Floats, row: int) -> float:
    """`weights[offset : offset + width] . values[row]`. Unsigned indices let the loop vectorise."""
    if values.shape[1] == 1:  # A table. Setting up the vector loop would cost more than the product.
        return weights[np.uint64(offset)] * values[np.uint64(row), 0]
    total = 0.0
    for index in range(values.shape[1]):
        total += weights[np.uint64(offset + index)] * values[np.uint64(row), np.uint64(index)]
    return total


@inlined
def softmax(logits: Floats, legal: Bools, row: int) -> None:
    """Turn logits into probabilities over the actions that `legal[row]` allows, in place."""
    top, total = -math.inf, 0.0
    for action in range(len(logits)):
        if legal[row, action]:
            top = max(top, logits[action])
    for action in range(len(logits)):
        logits[action] = (
            (1.0 if logits[action] == top else math.exp(logits[action] - top)) if legal[row, action] else 0.0
        )
        total += logits[action]
    for action in range(len(logits)):
        logits[action] /= total


@inlined
def logits_into(
    out: Floats, theta: Floats, size: int, knot: int, upper: float, start: int, values: Floats, row: int
) -> None:
    """The logits at one augmented state. `theta` is flat, and `size` is the number of features of `x`."""
    block = len(out) * size
    for action in range(len(out)):
        offset = knot * block + action * size + start
        out[action] = (1 - upper) * dot(theta, offset, values, row)
        if upper > 0:
            out[action] += upper * dot(theta, offset + block, values, row)


@vector_kernel
def action_probabilities(theta: Floats, hats: Hats, rows: FeatureRows, legal: Bools, row: Ints, s: Floats) -> Floats:
    """`mu(. | x, s)` for a batch whose features are `rows[row[i]]`. Rows with no legal action come out as zeros."""
    result, mu = np.zeros((len(row), theta.shape[1])), np.empty(theta.shape[1])
    flat, (start, values) = theta.reshape(-1), rows
    for i in range(len(row)):
        knot, upper = locate(hats, s[i])
        logits_into(mu, flat, theta.shape[2], knot, upper, start[row[i]], values, row[i])
        softmax(mu, legal, row[i])
        for action in range(len(mu)):
            result[i, action] = mu[action] if legal[row[i], action] else 0.0
    return result


@dataclass(eq=False, repr=False)
class BoltzmannPolicy(Policy):
    """A learned policy. It starts from the budget `first_budget`, so `s = (first_budget - spent) / discount^step`.

    Its `state` is the simulator's observation: for a model, the state's index.
    """

    theta: Floats
    basis: Basis
    legal: Bools | None
    clocked: bool
    hats: Hats = Hats()
    first_budget: float = 0.0
    discount: float = 1.0
    sign: int = 1

    def __post_init__(self) -> None:
        self.reads_spent = self.hats.knots > 1
        self.reads_step = self.clocked or self.reads_spent

    def __call__(self, step: int, state: Any, spent: Floats) -> Floats:
        if self.legal is None:
            row, legal = np.arange(len(state)), np.ones((len(state), self.theta.shape[1]), np.bool_)
        else:
            state, row = np.unique(state, return_inverse=True)
            legal = self.legal[state]
        rows = self.basis.rows(np.full(len(state), step), state)
        s = self._budget(step, np.broadcast_to(np.asarray(spent, float), len(row)))
        return action_probabilities(self.theta, self.hats, rows, legal, row, s)

    def across(self, step: int, observations: Floats, spent: Floats) -> Floats:
        """`[spent, observation, action]` for real observations, with the logits of each worked out once."""
        logits = self.theta @ self.basis.rows(np.full(len(observations), step), observations).values.T
        count = len(observations)  # As a table with a row for each observation:
        rows, legal = (
            FeatureRows(np.arange(count), np.ones((count, 1))),
            np.ones((count, self.theta.shape[1]), np.bool_),
        )
        row, s = np.tile(np.arange(count), len(spent)), self._budget(step, spent).repeat(count)
        return action_probabilities(logits, self.hats, rows, legal, row, s).reshape(len(spent), count, -1)

    def _budget(self, step: int, spent: Floats) -> Floats:
        return (self.first_budget - self.sign * spent) / max(self.discount**step, 1e-200)
