"""The lattice route against brute force on tiny models, and against the unrolled route on larger ones."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor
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
from dp.methods.lattice import passes, screen
from dp.solve import solve
from dp.unroll import unroll
from refcvar.testing.strategies import cases, scrambled
from tests.dp.methods import lattice_method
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
    monkeypatch.setattr(passes, "_THREADED_WORK", 100)
    monkeypatch.setattr(passes, "thread_count", lambda: 3)
    for goal, one in zip(goals, serial, strict=True):
        assert_same(one, solve(model, goal, route="bellman"))
        assert solve(model, goal, route="lattice").mean == approx(one.mean, abs=1e-12)


def chance_method(seed, actions, most, scale=1):
    """Whole costs make ties common, and a small `most` makes the rows narrow."""
    rng = np.random.default_rng(seed)
    rows = [
        (state, action, int(rng.integers(state == 0, 7)), p, scale * int(rng.integers(-2, 4)), int(rng.integers(most)))
        for state, action in np.ndindex(6, actions)
        for p in (0.25, 0.75)
    ]
    return lattice_method(refcvar.from_outcomes(rows, horizon=8, start=0), Chance(threshold=2 * most, bound=0.1))


@given(
    st.integers(0, 2**32), st.sampled_from([1, 3, 32, 33]), st.sampled_from([2, 5, 40]), st.sampled_from([0, 1, 10**15])
)
def test_screening_actions_changes_no_digit_whatever_the_order_of_prices(seed, actions, most, scale):
    rng, weights = np.random.default_rng(seed), [(1.0, 0.0), (0.0, 1.0)]
    for centre in 10 ** rng.uniform(-1, 2, 3) * (scale or 1):
        near = centre * (1 + rng.uniform(-1, 1, 8) * 0.3 ** np.arange(8))
        weights += [
            (on_mean, on_mean * price) for price, on_mean in zip(near, rng.choice([1, 0.01, 30], 8), strict=True)
        ]
        weights += [weights[-1], weights[rng.integers(len(weights))], (1.0, 1.7e308)]
    weights, figures = [tuple(map(float, own)) for own in weights], []
    for least_work in 0, np.inf:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(screen, "_LEAST_WORK", least_work)
            method = chance_method(seed, actions, most, scale)
            figures.append([method.sweep(0, own).figures.tolist() for own in weights])
    assert figures[0] == figures[1]


def test_the_screen_drops_most_actions_once_the_price_is_near(monkeypatch):
    monkeypatch.setattr(screen, "_LEAST_WORK", 0)
    method = chance_method(0, 32, 5)
    for price in 2.0, 2.02, 2.01:
        method.sweep(0, (1.0, price))
    live, lead = method._passes._screen.narrowed(1.0, 2.011)
    assert lead == approx(0.009)
    assert np.mean([bits.bit_count() for bits in live.tolist() if bits.bit_count() < 32]) < 8


@pytest.mark.parametrize("threads", [2, 3, 7])
@pytest.mark.parametrize("most", [2, 5, 12, 40])
def test_the_shares_of_a_layer_do_not_write_over_each_other(most, threads, monkeypatch):
    """Taken last to first, a share that ran into the next would spoil it."""
    expected = chance_method(most, 3, most).sweep(0, (1.0, 3.0)).figures
    monkeypatch.setattr(passes, "_THREADED_WORK", 0)
    monkeypatch.setattr(passes, "thread_count", lambda: threads)
    monkeypatch.setattr(passes, "in_threads", lambda work, jobs: [work(*job) for job in reversed(jobs)])
    assert chance_method(most, 3, most).sweep(0, (1.0, 3.0)).figures.tolist() == expected.tolist()


def test_a_policy_is_worked_out_once_and_only_when_it_is_used(monkeypatch):
    built, choices = [], passes.Passes.choices
    monkeypatch.setattr(passes.Passes, "choices", lambda *given: built.append(1) or choices(*given))
    best = solve(refcvar.load("gridworld"), Chance(threshold=20, bound=0.05))
    twin, figures = best.policy.labelled(None), (best.mean, best.risk)
    assert not built
    assert twin.choices is best.policy.choices and len(built) == 1
    assert best.evaluation.mean == approx(figures[0], rel=1e-12)


def test_an_unused_policy_can_be_pickled_or_first_used_by_several_threads():
    model = refcvar.load("gridworld")
    best, other = solve(model), solve(model)
    policies = [pickle.loads(pickle.dumps(best.policy)), *[other.policy] * 3]
    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(lambda policy: refcvar.evaluate(model, policy).mean, policies))
    assert means == approx([best.mean] * 4, rel=1e-12)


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
