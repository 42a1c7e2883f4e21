"""Exact evaluation against the list of every trajectory."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from dp.errors import InputError
from dp.evaluate import evaluate, mean_and_std
from dp.model.build import from_outcomes
from dp.policy import FunctionPolicy, MemoryPolicy, StatePolicy
from proofs_check import brute_force
from refcvar.testing.strategies import cases, policies, scrambled


class WorstSoFar(MemoryPolicy):
    """Remembers the largest single constraint cost, which `spent` does not reveal."""

    first_memory = 0.5

    def __init__(self, function):
        self.function = function

    def __call__(self, step, state, spent):
        return self.function(step, state, spent)

    def remember(self, step, memory, constraint):
        return np.maximum(memory, constraint)


def enumerated(case, policy, summary):
    """The laws of a policy that is shown `summary` of the constraint costs so far."""
    model = case.model

    def on_history(history, state):
        seen = float(summary([case.constraint_sign * row.constraint_cost for row in history]))
        row = policy(len(history), np.array([model.state_index(state)]), np.array([seen]))[0]
        played = {a: Fraction(p).limit_denominator(100) for a, p in zip(model.actions, row, strict=True) if p}
        return played or dict.fromkeys(list(case.problem.choices(len(history), state))[:1], 1)  # A free, idle state.

    return brute_force.laws(case.problem, on_history)


def check(case, policy, summary):
    cost, constraint = enumerated(case, policy, summary)
    result = evaluate(case.model, policy)
    for mean, std in ((result.mean, result.std), mean_and_std(case.model, policy)):
        assert (mean, std**2) == approx((case.sign * brute_force.mean(cost), brute_force.variance(cost)), 1e-11, 1e-12)
    law = dict(zip(result.law.atoms.fractions(), result.law.probabilities, strict=True))
    assert law == approx({case.constraint_sign * total: float(p) for total, p in constraint.items()}, 1e-12, 0)


@given(cases(), st.data())
def test_a_policy_that_reads_spent_has_the_enumerated_law(case, data):
    check(case, data.draw(policies(case.model)), case.problem.discounted)


@given(cases(), st.integers(0, 1000))
def test_a_policy_with_memory_has_the_enumerated_law(case, seed):
    check(case, WorstSoFar(scrambled(case.model, seed)), lambda costs: max([0.5, *costs]))


@given(cases())
def test_a_state_policy_has_the_enumerated_law(case):
    legal = case.model.legal
    check(case, StatePolicy(legal / legal.sum(axis=1, keepdims=True).clip(min=1)), len)


def test_a_small_spread_survives_a_large_mean():
    model = from_outcomes([("s", "go", "end", 0.5, 10**12), ("s", "go", "end", 0.5, 10**12 + 2)])
    result = evaluate(model, StatePolicy([[1], [0]]))
    assert (result.std, result.law.std) == (1, 1)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ([[1]], r"returned shape \(1, 1\)"),
        ([[0, 1]], "plays 'b', which that state lacks"),
        ([[0, 0]], "state 's', spent 0 but has no action"),
        ([[0.5, 0]], "with a sum of 1"),
        ([[np.nan, 0]], "with a sum of 1"),
    ],
)
def test_an_answer_that_is_no_distribution_is_refused(answer, message):
    model = from_outcomes([("s", "a", "t", 1, 1), ("t", "b", "end", 1, 1)])
    with pytest.raises(InputError, match=message):
        evaluate(model, FunctionPolicy(lambda step, state, spent: answer))
