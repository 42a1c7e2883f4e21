"""The mean and standard deviation of a stationary policy on an endless model."""

import math

import numpy as np
import pytest
from pytest import approx

from dp.evaluate import mean_and_std
from dp.model.build import from_columns, from_outcomes
from dp.policy import StatePolicy


@pytest.mark.parametrize("gamma", [0.5, 0.999999])
def test_coin_tosses_have_their_closed_form(gamma):
    model = from_outcomes([("s", "toss", "s", 0.5, 0), ("s", "toss", "s", 0.5, 2)], discount=gamma, objective="reward")
    assert mean_and_std(model, StatePolicy([[1]])) == approx((1 / (1 - gamma), 1 / math.sqrt(1 - gamma**2)), rel=1e-9)


@pytest.mark.parametrize("states", [5, 600])
@pytest.mark.parametrize("largest", [1, 1e40])
def test_it_agrees_with_the_walk(states, largest):
    """The first start leads to a cost of `largest` so rarely that the others still matter."""
    rng, state = np.random.default_rng(states), np.arange(states).repeat(6)
    rows = np.c_[state, np.tile([0, 0, 0, 1, 1, 1], states), rng.integers(states + 1, size=len(state))]
    rows = np.r_[rows, [[0, 0, states + 1], [states + 1, 0, 0]]]
    numbers = np.r_[np.full(len(state), 1 / 3), largest**-2 * 1e-7, 1], np.r_[rng.normal(1, 1, len(state)), 0, largest]
    model = from_columns(range(states + 2), "ab", *rows.T, *numbers).with_options(start={0: 0.5, 1: 0.5}, discount=0.8)
    policy = StatePolicy(model.legal / model.legal.sum(axis=1, keepdims=True).clip(min=1))
    assert mean_and_std(model, policy) == approx(mean_and_std(model.with_options(horizon=200), policy), rel=1e-10)


def test_a_sure_total_has_no_spread():
    rows = [(x, "go", y, p, 0.1) for x in range(3) for y, p in enumerate([0.1, 0.2, 0.7])]
    assert mean_and_std(from_outcomes(rows, discount=0.9), StatePolicy([[1]] * 3)) == (approx(1), 0)


def test_a_rare_huge_cost_leaves_the_digits_of_the_usual_one():
    rows = [("s", "go", "end", 1e-20, 1e18, 0), ("s", "go", "end", 1, 0.3, 0)]
    assert mean_and_std(from_outcomes(rows), StatePolicy([[1], [1]])) == approx((0.31, 1e8), rel=1e-12)
