from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from dp.errors import InputError
from dp.goals import BestVaR, CVaR
from dp.gradients import lagrangian_gradient, softmax_gradient, softmax_policy
from dp.policy import FunctionPolicy
from tests.lagrangians import GOALS, RNGS, fewer, lagrangian, points


def slope(function, h=1e-3):
    """The derivative at 0, with an error of order h^4."""
    return (8 * (function(h) - function(-h)) - function(2 * h) + function(-2 * h)) / (12 * h)


def smooth_policy(model, theta):
    """A softmax of features of the step, the state and what was spent, with its score."""

    def features(step, state, spent):
        return np.column_stack([np.cos(state + step), np.sin(spent + 1)])

    def mu(step, state, spent):
        weights = np.exp(features(step, state, spent) @ theta.T) * model.legal[state]
        return weights / weights.sum(axis=1, keepdims=True)

    def score(*batch):
        return np.einsum("nab,nf->nabf", np.eye(len(theta)) - mu(*batch)[:, None], features(*batch))

    return FunctionPolicy(mu), score


@pytest.mark.parametrize("kind", GOALS)
@fewer(4)
@given(data=st.data(), rng=RNGS)
def test_the_gradients_are_the_slopes_of_exact_evaluation(kind, data, rng):
    point = data.draw(points(kind))
    theta, direction = rng.uniform(-1, 1, (2, len(point.model.actions), 2))
    policy, score = smooth_policy(point.model, theta)
    result = lagrangian_gradient(point.model, point.goal, policy, score, **point.multipliers)

    value = lagrangian(point, policy)
    assert result.value == approx(value, abs=1e-9)
    assert result.lam == approx(lagrangian(point._replace(lam=point.lam + 1), policy) - value, abs=1e-9)
    along = slope(lambda h: lagrangian(point, smooth_policy(point.model, theta + h * direction)[0]))
    assert np.vdot(result.theta, direction) == approx(along, abs=1e-7)
    # L is linear in nu between atoms, and none is nearer than this.
    moves = [Fraction(side, 10**7) for side in (-1, 1)]
    moved = [point._replace(level=point.level + point.model.constraint_sign * move) for move in moves]
    sides = [(lagrangian(there, policy) - value) / move for there, move in zip(moved, moves, strict=True)]
    assert result.nu == approx(tuple(sorted(sides)), abs=1e-4)


@pytest.mark.parametrize("steps", [(), (2,)])
@fewer(4)
@given(point=points(CVaR), rng=RNGS)
def test_the_gradient_in_a_table_of_logits_is_the_slope(steps, point, rng):
    logits, direction = rng.uniform(-1, 1, (2, *steps, *point.model.legal.shape))
    result = softmax_gradient(point.model, point.goal, logits, **point.multipliers)
    along = slope(lambda h: lagrangian(point, softmax_policy(point.model, logits + h * direction)))
    assert result.theta.shape == logits.shape
    assert np.vdot(result.theta, direction) == approx(along, abs=1e-7)


def test_the_gradient_has_its_closed_form_on_two_arms_with_huge_logits():
    rows = [("s", "safe", "end", 1, 2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)]
    model, goal = refcvar.from_outcomes(rows), CVaR(confidence=0.8, bound=4)
    result = softmax_gradient(model, goal, [[1000, 1000 + np.log(3)], [0, 0]], nu=2, lam=0.5)
    # L = 2 - q + lam (4 q - 2) at q = 3/4, P(J >= 2) = 0.325 and P(J > 2) = 0.075.
    assert (result.value, result.lam, *result.nu) == approx((1.75, 1, -0.3125, 0.3125))
    assert result.theta == approx(np.array([[-3, 3], [0, 0]]) / 16)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"nu": None}, "`nu=`"), ({"goal": BestVaR(confidence=0.5)}, "quantile.*no gradient"), ({"lam": -1}, "lam is -1"),
     ({"logits": np.zeros(2)}, "logits have shape")],
)  # fmt: skip
def test_an_incomplete_lagrangian_is_refused(change, cause):
    model = refcvar.load("two-arm")
    arguments = {"goal": model.default_goal, "logits": np.zeros(model.legal.shape), "nu": 2} | change
    with pytest.raises(InputError, match=cause):
        softmax_gradient(model, **arguments)
