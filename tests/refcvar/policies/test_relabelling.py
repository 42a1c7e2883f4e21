"""A policy belongs to labels, whatever order a model lists them in."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from refcvar import BestCVaR, CVaR, InputError, from_outcomes
from refcvar.testing.strategies import Case, cases, goals

ARMS = [("s", "safe", "end", 1, 2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)]
ROADS = [
    ("a", "slow", "b", 1, 2), ("a", "fast", "b", 0.8, 0), ("a", "fast", "b", 0.2, 5),
    ("b", "slow", "end", 1, 1), ("b", "fast", "end", 0.9, 0), ("b", "fast", "end", 0.1, 7),
]  # fmt: skip
GOAL = CVaR(confidence=0.8, bound=5)


@given(cases(), st.data(), st.sampled_from(["auto", "bellman", "rounded"]), st.integers(0, 99))
def test_a_solution_keeps_its_law_when_rows_are_shuffled_and_costs_become_rewards(case, data, route, seed):
    rows = random.Random(seed).sample(case.problem.rows, len(case.problem.rows))
    other = Case(case.problem._replace(rows=tuple(rows)), data.draw(st.sampled_from([1, -1])), case.separate)
    policy = refcvar.solve(case.model, data.draw(goals(case.model)), route=route, tolerance=0.2, max_size=1e6).policy
    here, there = refcvar.evaluate(case.model, policy), refcvar.evaluate(other.model, policy)
    assert other.sign * there.mean == approx(case.sign * here.mean, abs=1e-12)
    assert other.constraint_sign * there.law.cvar(0.7) == approx(case.constraint_sign * here.law.cvar(0.7), abs=1e-12)


def made_in_each_way(model, tmp_path):
    best = refcvar.solve(model, GOAL).policy
    refcvar.save_policy(model, best, tmp_path / "policy.csv")
    run = refcvar.learn(model, GOAL, algorithm="ac-cvar", steps=20_000)
    yield from (best, refcvar.load_policy(model, tmp_path / "policy.csv"), run.policy, run.history[1].policy)
    yield refcvar.averaged_policy(model, run)
    yield refcvar.softmax_policy(model, np.arange(6).reshape(3, 2) ** 2 / 9)
    yield refcvar.learn(model, GOAL, steps=20_000).policy
    yield refcvar.learn(refcvar.to_gym(model), GOAL, steps=2_000).policy
    yield refcvar.to_gym(model).policy(lambda state: (state == 0).astype(int))


def test_every_policy_that_was_made_for_a_model_carries_over(tmp_path):
    model, other = from_outcomes(ROADS), from_outcomes(ROADS[::-1], start="a")
    for policy in made_in_each_way(model, tmp_path):
        mean = refcvar.evaluate(model, policy).mean
        refcvar.save_policy(other, policy, tmp_path / "other.csv")
        assert [refcvar.grade(other, GOAL, one).mean for one in (policy, tmp_path / "other.csv")] == approx([mean] * 2)
        assert refcvar.estimate(other, GOAL, policy).mean.value == approx(mean, abs=0.15)


def test_a_policy_carries_over_to_the_environment_of_a_reordered_model():
    policy = refcvar.solve(from_outcomes(ARMS), CVaR(confidence=0.8, bound=2)).policy
    assert refcvar.estimate(refcvar.to_gym(from_outcomes(ARMS[::-1])), None, policy, episodes=20).mean.value == -2


@pytest.mark.parametrize(("old", "new", "named"), [("b", "town", "town"), ("fast", "quick", "fast")])
def test_a_label_that_does_not_match_is_named(old, new, named):
    policy = refcvar.solve(from_outcomes(ROADS)).policy
    renamed = from_outcomes([[new if cell == old else cell for cell in row] for row in ROADS])
    with pytest.raises(InputError, match=named):
        refcvar.grade(renamed, None, policy)


def test_a_bounded_policy_is_played_by_its_memory_and_refuses_spent():
    model, goal = from_outcomes(ROADS, discount=0.9), BestCVaR(confidence=0.5)
    best = refcvar.solve(model, goal, route="rounded")
    with pytest.raises(InputError, match="recall"):
        refcvar.grade(model, goal, lambda *situation: best.policy(*situation))

    class ByHand(refcvar.MemoryPolicy):
        first_memory, __call__, remember = best.policy.first_memory, best.policy.recall, best.policy.remember

    assert refcvar.grade(model, goal, ByHand()).risk <= best.risk
