"""A policy's bracket is held against exact evaluation, which pushes mass forwards and rounds nothing."""

import dataclasses
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dp.errors import InputError, TooLargeError
from dp.evaluate import evaluate
from dp.goals import BestCVaR, Chance
from dp.limits import Limits
from dp.model.build import from_outcomes
from dp.policy import FunctionPolicy, MemoryPolicy, StatePolicy
from dp.search.brackets.chain import Chain
from refcvar.testing.strategies import CONFIDENCES, COSTS, models, scrambled

LIMITS, TOLERANCE, NOISE = Limits(1_000_000), 0.01, 1e-10
COIN = from_outcomes([("s", "toss", "s", 0.5, 0), ("s", "toss", "s", 0.5, 1)], discount=0.5)


class Counting(MemoryPolicy):
    """Its memory is the number of positive payments, plus the step, modulo 3."""

    def __init__(self, function):
        self.function = function

    def __call__(self, step, state, spent):
        return self.function(0, state, spent)

    def remember(self, step, memory, constraint):
        return (memory + (constraint > 0) + step) % 3


def blind_policies(model):
    """Of the state, of the state and the step, and with a memory."""

    def kinds(seed):
        function = scrambled(model, seed)
        by_state = FunctionPolicy(lambda _, x, s: function(0, x, 0 * s), reads_step=False, reads_spent=False)
        by_step = FunctionPolicy(lambda k, x, s: function(k, x, 0 * s), reads_spent=False)
        return st.sampled_from([by_state, by_step, Counting(function)])

    return st.integers(0, 2**32).flatmap(kinds)


def risk_of(chain, goal):
    return chain.risk(goal.term(chain.model.constraint_name, chain.model.constraint_sign))


@settings(max_examples=150)
@given(st.data(), models(), CONFIDENCES, COSTS)
def test_the_bracket_holds_the_exact_risk(data, model, confidence, threshold):
    policy = data.draw(blind_policies(model))
    chain, law = Chain(model, policy, TOLERANCE, LIMITS), evaluate(model, policy).law
    for goal in BestCVaR(confidence=confidence), Chance(threshold=threshold, bound=1):
        (low, high), closed = risk_of(chain, goal)
        assert low - NOISE <= goal.risk(law) <= high + NOISE
        assert not closed or high - low <= TOLERANCE * max(abs(low), abs(high)) + 1e-7


@settings(max_examples=60)
@given(st.data(), models().filter(lambda model: model.successors_first[1] < 0), CONFIDENCES, COSTS)
def test_an_endless_bracket_meets_a_long_horizon_and_its_tail(data, finite, confidence, threshold):
    gamma, steps = Fraction(1, 5), 5
    model = dataclasses.replace(finite, horizon=None, discount=gamma)
    policy, sign = data.draw(blind_policies(model)), model.constraint_sign
    chain, law = Chain(model, policy, TOLERANCE, LIMITS), evaluate(model.with_options(horizon=steps), policy).law
    rest = max(map(abs, model.constraint_cost.fractions())) * gamma**steps / (1 - gamma)
    (low, high), _ = risk_of(chain, BestCVaR(confidence=confidence))
    assert low - rest - NOISE <= law.cvar(confidence) <= high + rest + NOISE
    (low, high), _ = risk_of(chain, Chance(threshold=threshold, bound=1))
    assert low <= law.tail_probability(threshold - sign * rest) + NOISE
    assert high >= law.tail_probability(threshold + sign * rest) - NOISE


@pytest.mark.parametrize("steps", [1, 2], ids=["by state", "by step"])
def test_halved_coin_tosses_are_uniform(steps):
    chain = Chain(COIN, StatePolicy(np.ones((steps, 1, 1))), 1e-3, Limits())
    for goal, true in (BestCVaR(confidence=0.9), 1.9), (Chance(threshold=0.7, bound=1), 0.65):
        (low, high), closed = risk_of(chain, goal)
        assert closed and low <= true <= high <= low * 1.0011


@pytest.mark.parametrize("goal", [BestCVaR(confidence=0.5), Chance(threshold="1e-9", bound=1)])
def test_the_margin_covers_what_is_spent_after_the_cut(goal):
    model = from_outcomes([("s", "rest", "s", 1, 0), ("s", "pay", "s", 1, 1)], discount=0.5)
    late = StatePolicy([[[1, 0]]] * 25 + [[[0, 1]]])
    (low, high), closed = risk_of(Chain(model, late, TOLERANCE, LIMITS), goal)
    assert not closed and low <= (1 if isinstance(goal, Chance) else 2**-24) <= high


def test_a_policy_that_never_spends_has_no_risk():
    model = from_outcomes([("s", "rest", "s", 1, 0), ("s", "pay", "s", 1, 1)], discount=0.5)
    assert risk_of(Chain(model, StatePolicy([[1, 0]]), TOLERANCE, LIMITS), BestCVaR(confidence=0.5)) == ((0, 0), True)


def test_policies_without_a_small_chain_are_refused():
    with pytest.raises(InputError, match="rollouts"):
        Chain(COIN, FunctionPolicy(scrambled(COIN, 0)), TOLERANCE, LIMITS)
    with pytest.raises(TooLargeError, match="chain"):
        Chain(COIN, Counting(scrambled(COIN, 0)), TOLERANCE, Limits(100))
