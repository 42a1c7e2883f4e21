"""The lattice route against brute force on tiny models, and against the unrolled route on larger ones."""

import dataclasses
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from dp import evaluate as evaluation
from dp.errors import InputError, TooLargeError
from dp.goals import BestCVaR, Chance, CVaR, Neutral
from dp.lp import OccupationLP
from dp.methods.lattice import method as lattice_route
from dp.solve import solve
from dp.unroll import unroll
from refcvar.testing.strategies import cases, scrambled
from tests.dp.test_solve import check
from tests.strategies import questions


def undiscounted(case):
    return dataclasses.replace(case, problem=case.problem._replace(discount=Fraction(1)))


def random_model(seed, states=8, horizon=9, low=0, high=6, objective="cost"):
    rng, rows = np.random.default_rng(seed), []
    for state in range(states):
        for action in rng.permutation(4)[: rng.integers(1, 5)]:
            weights = rng.integers(1, 10, rng.integers(1, 4))
            for weight in weights:
                after = int(rng.integers(state == 0, states + 1))
                costs = int(rng.integers(-5, 10)), Fraction(int(rng.integers(low, high)), 10)
                rows.append((state, int(action), after, Fraction(int(weight), int(weights.sum())), *costs))
    return refcvar.from_outcomes(rows, horizon=horizon, start={0: 0.75, 1: 0.25}, objective=objective)


def binding_goals(model, share):
    law = solve(model, Neutral()).evaluation.law
    safest = solve(model, BestCVaR(confidence=0.8), route="bellman").risk
    threshold = law.atoms.fraction(int(np.searchsorted(law.values, law.var(0.7))))
    chance = Chance(threshold=threshold, bound=share * law.tail_probability(threshold))
    return CVaR(confidence=0.8, bound=safest + share * (law.cvar(0.8) - safest)), chance, BestCVaR(confidence=0.8)


def assert_same(found, expected):
    assert found.status == expected.status
    assert (found.mean, found.best_risk or 0) == approx((expected.mean, expected.best_risk or 0), abs=1e-8)
    if found.status == "optimal" and not isinstance(found.goal, BestCVaR):
        assert (found.lower, found.upper) == approx((found.mean, found.mean), abs=1e-8)
        assert found.goal.allows(found.evaluation.law)
    else:
        assert found.risk == approx(expected.risk, abs=1e-10)


@given(questions(cases().map(undiscounted)))
def test_the_lattice_optimum_is_that_of_brute_force(question):
    check(question, "lattice", 1e-10)


@given(st.integers(0, 2**32), st.sampled_from([(0, 6), (-4, 5), (-6, 1)]), st.sampled_from([0.2, 0.5, 0.9]))
def test_the_lattice_and_the_unrolled_route_agree(seed, costs, share):
    model = random_model(seed, low=costs[0], high=costs[1], objective="reward" if seed % 2 else "cost")
    for goal in binding_goals(model, share):
        assert_same(solve(model, goal, route="lattice"), solve(model, goal, route="bellman"))


@pytest.mark.parametrize("route", ["lattice", "bellman"])
@given(st.integers(0, 2**32), st.sampled_from([0, 0.5]))
@example(1451, 0.5)
def test_the_reported_multiplier_is_a_dual_optimum(route, seed, share):
    model = random_model(seed, states=5, horizon=5)
    lp = OccupationLP(unroll(model))
    for goal in binding_goals(model, share)[:2]:
        best = solve(model, goal, route=route)
        if best.status == "optimal":
            ((term, level),) = best.levels.items()
            risk = float(term.offset(level)) + lp.penalty(term, level)
            penalty = best.lam * (risk - goal.bound)
            least = lp.minimise(lp.cost + penalty @ lp.ending).value + penalty @ lp.ends_at_once
            assert least == approx(best.mean, abs=1e-7 * (1 + best.lam))


@pytest.mark.parametrize("seed", range(3))
def test_wide_windows_and_threads_change_nothing(seed, monkeypatch):
    model = random_model(seed, states=4, horizon=6, low=-300, high=500)
    goals = binding_goals(model, 0.6)
    serial = [solve(model, goal, route="lattice") for goal in goals]
    monkeypatch.setattr(lattice_route, "_THREADED_WORK", 100)
    monkeypatch.setattr(lattice_route, "thread_count", lambda: 3)
    for goal, one in zip(goals, serial, strict=True):
        assert_same(one, solve(model, goal, route="bellman"))
        assert solve(model, goal, route="lattice").mean == approx(one.mean, abs=1e-12)


@given(st.integers(0, 2**32))
def test_dense_and_sparse_evaluation_agree(seed):
    model = random_model(seed, states=5, horizon=5, low=-3)
    policy = refcvar.FunctionPolicy(scrambled(model, seed))
    dense = refcvar.evaluate(model, policy)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation, "dense_step", lambda *arguments, **options: None)
        sparse = refcvar.evaluate(model, policy)
    assert (dense.mean, dense.std) == approx((sparse.mean, sparse.std), abs=1e-12)
    assert dense.law.atoms.fractions() == sparse.law.atoms.fractions()
    assert dense.law.probabilities == approx(sparse.law.probabilities, rel=1e-12)


def test_the_route_is_chosen_to_fit_the_costs():
    def route(safe):
        rows = [("s", "safe", "end", 1, safe), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)]
        return solve(refcvar.from_outcomes(rows), CVaR(confidence=0.8, bound=4)).route

    assert [route(2), route(2.5), route("2.000000001")] == ["lattice", "lattice", "bellman"]
    assert solve(refcvar.load("stopping")).route == "bellman"
    with pytest.raises(InputError, match="common unit"):
        solve(refcvar.load("stopping"), route="lattice")


def test_a_state_with_hundreds_of_actions_keeps_its_choice():
    rows = [("s", action, "end", 1, abs(action - 280), 1) for action in range(300)]
    best = solve(refcvar.from_outcomes(rows), Chance(threshold=2, bound=0))
    assert (best.route, best.mean) == ("lattice", 0)


@pytest.mark.parametrize("goal", [None, Neutral(), BestCVaR(confidence=0.9)])
def test_a_problem_past_the_limit_is_refused_with_its_size_and_the_remedy(goal):
    with pytest.raises(TooLargeError, match=r"size .* past the limit .* raise `max_size=`"):
        solve(refcvar.load("gridworld", size=30, horizon=10**8), goal)


def test_the_limit_can_be_raised():
    model = refcvar.load("gridworld")
    with pytest.raises(TooLargeError):
        solve(model, max_size=10_000)
    assert solve(model, max_size=1_000_000).status == "optimal"


def test_each_sweep_is_reported():
    messages = []
    solve(refcvar.load("betting"), progress=messages.append)
    assert [message.split()[1] for message in messages] == [str(sweep + 1) for sweep in range(len(messages))]
    assert messages
