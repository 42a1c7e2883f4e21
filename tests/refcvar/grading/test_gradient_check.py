import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refcvar
from refcvar import Chance, CVaR, check_gradient
from refcvar.testing.strategies import goals, models

ARMS, GOAL = refcvar.load("two-arm"), CVaR(confidence=0.8, bound=4)


def violation(model, goal, e):
    sign = model.constraint_sign
    if isinstance(goal, Chance):
        return (sign * (e.total_constraint - float(goal.threshold)) >= 0) - float(goal.bound)
    excess = np.maximum(sign * (e.total_constraint - e.nu), 0) / float(1 - goal.confidence)
    return sign * (e.nu - float(goal.bound)) + excess


def reinforce(model, goal, baseline=lambda payoff: 0, dtype=float):
    def estimator(e):
        payoff = (e.total_cost + model.objective_sign * e.lam * violation(model, goal, e)).astype(dtype)
        score = (np.eye(len(model.actions))[e.actions] * e.mask[..., None] - e.probabilities).astype(dtype)
        gradient = np.zeros(e.theta.shape, dtype)
        np.add.at(gradient, e.states, score * (payoff - baseline(payoff))[:, None, None])
        return gradient / len(payoff)

    return estimator


def others(payoff):
    return (payoff.sum() - payoff) / (len(payoff) - 1)


@settings(max_examples=40)
@given(models(), st.data())
def test_textbook_estimators_pass_exactly_and_shifted_ones_fail(model, data):
    goal = data.draw(goals(model).filter(lambda goal: isinstance(goal, CVaR | Chance)))
    right, options = reinforce(model, goal), {"batch_size": 1, "method": "exact", "tolerance": 1e-10}
    assert check_gradient(model, goal, right, **options)
    assert not check_gradient(model, goal, lambda e: right(e) + 1e-6, **options)
    slope = model.objective_sign
    assert check_gradient(model, goal, lambda e: slope * violation(model, goal, e).mean(), wrt="lam", **options)


def test_the_mean_on_two_arms_is_the_closed_form():
    result = check_gradient(ARMS, GOAL, reinforce(ARMS, GOAL), theta=np.zeros((2, 2)), nu=2, lam=1)
    assert result.mean[0] == pytest.approx([-0.75, 0.75])  # L = 3q, and dq/dtheta = 1/4.


@pytest.mark.parametrize("size", [2, 3, 5])
def test_a_baseline_that_holds_its_own_episode_shrinks_the_gradient(size):
    result = check_gradient(ARMS, GOAL, reinforce(ARMS, GOAL, np.mean), batch_size=size)
    assert not result and result.batches == 3**size
    assert f"{1 - 1 / size:.4g} times" in str(result) and "state 'start', action" in result.worst
    assert check_gradient(ARMS, GOAL, reinforce(ARMS, GOAL, others, np.float32), batch_size=size)


@pytest.mark.parametrize("method", ["exact", "sampled"])
@pytest.mark.parametrize(("share", "passes"), [(0, True), (0.3, True), (1, True), (1.2, False), (-0.2, False)])
def test_any_subgradient_passes_at_an_atom(share, passes, method):
    def estimator(e):
        return e.lam * (1 - np.mean((e.total_constraint > 2) + share * (e.total_constraint == 2)) / 0.2)

    result = check_gradient(
        ARMS, GOAL, estimator, wrt="nu", nu=2, method=method, calls=200, batch_size=100 if method == "sampled" else 2
    )
    assert bool(result) is passes


def test_totals_are_exact_before_they_are_rounded():
    model = refcvar.from_outcomes([("a", "go", "b", 1, 0.1), ("b", "go", "c", 1, 0.7)])
    goal = Chance(threshold=0.8, bound=0)
    assert check_gradient(model, goal, lambda e: np.mean(e.total_constraint >= 0.8), wrt="lam")
    assert not check_gradient(model, goal, lambda e: np.mean(e.constraint_costs.sum(axis=1) >= 0.8), wrt="lam")


@pytest.mark.parametrize("options", [{}, {"method": "sampled", "calls": 200, "batch_size": 200}])
def test_own_parameters_may_read_spent(options):
    model = refcvar.from_outcomes([("s", a, "s", 0.5, c) for a, c in ("a0", "a1", "b0", "b5")], horizon=2)

    def policy(step, state, spent):
        second = 1 / (1 + np.exp(0.4 * spent - 0.3))
        return np.c_[1 - second, second]

    def score(step, state, spent):
        return ([0, 1] - policy(step, state, spent)[:, 1:])[..., None] * np.c_[np.ones(len(spent)), spent][:, None]

    def estimator(e):
        slope = (e.actions - e.probabilities[..., 1]) * (e.total_cost + e.lam * violation(model, GOAL, e))[:, None]
        return np.array([slope.sum(), (slope * e.spent).sum()]) / len(slope)

    options = {"policy": policy, "score": score, "theta": [0.3, -0.4], **options}
    assert check_gradient(model, GOAL, estimator, **options)
    assert check_gradient(model, GOAL, lambda e: estimator(e) * [1, 0], **options).worst == "theta[1]"
    with pytest.raises(refcvar.InputError, match="not 0"):
        check_gradient(model, GOAL, estimator, **options | {"score": lambda *at: score(*at) + 1})


def test_a_noisy_estimator_is_sampled():
    rng, right = np.random.default_rng(0), reinforce(ARMS, GOAL)
    result = check_gradient(ARMS, GOAL, lambda e: right(e) + rng.normal(size=(2, 2)), calls=300)
    assert result and result.method == "sampled" and "could miss" in str(result)


def rare(probability, cost):
    rows = [("s", "a", "end", 1, 1), ("s", "b", "end", 1 - probability, 0), ("s", "b", "t", probability, 0)]
    return refcvar.from_outcomes([*rows, ("t", "a", "end", 1, cost), ("t", "b", "end", 1, 0)])


@pytest.mark.parametrize("model", [ARMS, rare(1e-6, 1e7), rare(0.005, 1000), refcvar.load("stopping")], ids=range(4))
def test_false_alarms_are_no_commoner_than_stated(model):
    estimator = reinforce(model, GOAL, others)
    options = {"method": "sampled", "calls": 100, "batch_size": 8, "false_alarm": 0.05}
    assert sum(not check_gradient(model, GOAL, estimator, seed=seed, **options) for seed in range(40)) <= 2


def test_false_alarms_allow_for_many_coordinates():
    rng, theta, right = np.random.default_rng(0), np.zeros((500, 2, 2)), np.zeros((500, 2, 2))
    right[0] = refcvar.softmax_gradient(ARMS, GOAL, theta[0], nu=2, lam=0.7).theta

    def estimator(e):
        return right + rng.normal(0, 100, right.shape)

    options = {"theta": theta, "nu": 2, "calls": 400, "false_alarm": 0.05}
    assert sum(not check_gradient(ARMS, GOAL, estimator, seed=seed, **options) for seed in range(10)) <= 1


@pytest.mark.parametrize("seed", range(5))
def test_a_bias_past_what_could_be_missed_is_found(seed):
    model, options = refcvar.load("stopping"), {"calls": 200, "batch_size": 200, "seed": seed}
    right = reinforce(model, GOAL, others)
    result = check_gradient(model, GOAL, right, **options)
    assert result and result.method == "sampled"
    assert not check_gradient(
        model, GOAL, lambda e: right(e) + 1.01 * result.could_miss * (e.theta == e.theta[0, 0]), **options
    )
    assert not check_gradient(model, GOAL, lambda e: 0.5 * right(e), **options)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"wrt": "phi"}, "choose from"),
        ({"goal": refcvar.Neutral(), "wrt": "nu"}, "no gradient in nu"),
        ({"estimator": lambda e: np.zeros(3)}, "shape"),
        ({"estimator": lambda e: e.theta * np.nan}, "nan"),
        ({"method": "exact", "batch_size": 50}, "more than"),
        ({"method": "sampled", "calls": 5}, "too few"),
        ({"batch_size": 10**9}, "past the limit"),
        ({"false_alarm": 0}, "between"),
        ({"policy": print}, "all three"),
    ],
)
def test_bad_input_is_named(options, said):
    with pytest.raises(refcvar.InputError, match=said):
        check_gradient(**{"model": ARMS, "goal": GOAL, "estimator": reinforce(ARMS, GOAL)} | options)
