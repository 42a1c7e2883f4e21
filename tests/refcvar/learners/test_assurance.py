"""Assurance, held to closed forms and to exact evaluation."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy.stats import binom

import refcvar
from refcvar.learners.assurance import check
from refcvar.learners.run import Task
from refcvar.simulators.from_model import as_simulator, simulator_of

LEARNERS = pytest.mark.parametrize("algorithm", ["q-learning", "plug-in"])
ONLY = refcvar.FunctionPolicy(lambda step, state, spent: np.ones((len(state), 1)))


def coin(p, high=10, **options):
    return refcvar.from_outcomes([("s", "go", "end", 1 - p, 0), ("s", "go", "end", p, high)], **options)


def checked(problem, goal, *, seed=0, nu=0.0, episodes=1000, level=0.9, steps=10**6):
    task = Task(as_simulator(problem), goal, steps, np.random.default_rng(seed))
    return check(task, level, ONLY, nu, episodes)


def opaque(model, **changes):
    """A simulator in Python that counts its steps."""
    inner = simulator_of(model)

    class Counting(refcvar.Simulator):
        taken = 0

        def reset(self, rng):
            return inner.reset(rng)

        def step(self, action):
            self.taken += 1
            return inner.step(action)

    simulator = Counting()
    shared = {name: getattr(inner, name) for name in ("actions", "legal", "horizon", "discount", "constraint_bounds")}
    vars(simulator).update(shared | changes)
    return simulator


@pytest.mark.parametrize(
    ("model", "goal", "nu"),
    [
        (coin(0.1), refcvar.Chance(threshold=10, bound=0.0999), 0),
        (coin(0.1), refcvar.CVaR(confidence=0.8, bound=4.999), 0),
        (coin(0.1), refcvar.CVaR(confidence=0.8, bound=4.999), -1),
        (coin(0.1, -10, objective="reward"), refcvar.CVaR(confidence=0.8, bound=-4.999), 0),
        (coin(0.1, -10, objective="reward"), refcvar.Chance(threshold=-10, bound=0.0999), 0),
        (coin(0.0001, 10_000), refcvar.CVaR(confidence=0.8, bound=4.999), 0),  # Most checks never see the loss.
    ],
)
def test_a_policy_just_past_the_bound_is_seldom_passed(model, goal, nu):
    assert not goal.allows(refcvar.evaluate(model, refcvar.StatePolicy(np.ones((len(model.states), 1)))).law)
    simulator = simulator_of(model)
    passed = sum(checked(simulator, goal, seed=seed, nu=nu).shown for seed in range(600))
    assert passed <= binom.ppf(0.999, 600, 0.1)


def test_with_no_hits_the_chance_bound_has_its_closed_form():
    result = checked(coin(0.5), refcvar.Chance(threshold=11, bound=0.01))
    assert result == (True, 0.9, approx(1 - 0.1 ** (1 / 1000)), 1000, None)


@pytest.mark.parametrize(("sign", "objective"), [(1, "cost"), (-1, "reward")])
def test_with_no_spread_the_cvar_bound_pays_for_the_range_alone(sign, objective):
    model = coin(1e-12, sign * 10, objective=objective)
    result = checked(model, refcvar.CVaR(confidence=0.8, bound=sign * 1))
    assert result.shown
    assert result.risk_bound == approx(sign * 7 * 50 * math.log(20) / (3 * 999))


def test_a_total_that_rounds_below_the_threshold_is_on_it():
    model = refcvar.from_outcomes([("a", "go", "b", 1, 0.7), ("b", "go", "end", 1, 0.1)])
    assert checked(model, refcvar.Chance(threshold=0.8, bound=0.5)).risk_bound == 1


@pytest.mark.parametrize("wrap", [simulator_of, opaque])
def test_what_follows_the_cut_of_an_endless_episode_counts(wrap):
    """The total is 2, and only 2 - 1.2e-4 by the cut."""
    endless = wrap(refcvar.from_outcomes([("s", "go", "s", 1, 1)], discount=0.5))
    assert not checked(endless, refcvar.Chance(threshold=1.99999, bound=0.5), episodes=50).shown
    assert checked(endless, refcvar.Chance(threshold=2.00001, bound=0.5), episodes=50).shown
    assert checked(endless, refcvar.CVaR(confidence=0.5, bound=3), nu=1.9999, episodes=500).risk_bound == approx(2)


@pytest.mark.parametrize("wrap", [simulator_of, opaque])
def test_a_check_that_runs_out_of_steps_shows_nothing(wrap):
    simulator, goal = wrap(coin(0.1)), refcvar.Chance(threshold=10, bound=0.9)
    assert checked(simulator, goal, steps=1000).shown
    result = checked(simulator, goal, steps=999)
    assert (result.shown, result.risk_bound) == (False, None)
    assert "ran out" in result.reason


@LEARNERS
@pytest.mark.parametrize(
    ("name", "goal"),
    [("two-arm", None), ("stopping", None), ("stopping", refcvar.Chance(threshold=1.5, bound=0.02)), ("betting", None)],
)
def test_the_built_ins_are_assured(algorithm, name, goal):
    model = refcvar.load(name)
    run = refcvar.learn(model, goal, algorithm=algorithm, steps=2e6, assurance=0.95)
    assert run.assurance.shown
    assert run.goal.allows(refcvar.evaluate(model, run.policy).law)
    assert run.steps <= 2e6


@pytest.mark.parametrize("goal", [refcvar.CVaR(confidence=0.8, bound=4), refcvar.Chance(threshold=10, bound=0.05)])
def test_whole_runs_are_usually_shown_and_stay_near_the_optimum(goal):
    """The optimum has mean 1.5 and the safest policy 2. Without assurance, about half of the runs break the bound."""
    model = refcvar.load("two-arm")
    runs = [refcvar.learn(model, goal, steps=1e5, seed=seed, assurance=0.95) for seed in range(30)]
    results = [refcvar.evaluate(model, run.policy) for run in runs]
    assert sum(run.assurance.shown for run in runs) >= 26
    assert sum(not goal.allows(result.law) for result in results) <= 2
    assert np.median([result.mean for result in results]) < 1.65


@LEARNERS
@pytest.mark.parametrize("steps", [1, 2, 45, 333, 6001])
def test_the_cap_counts_every_step(algorithm, steps):
    simulator = opaque(refcvar.load("stopping"), stationary=True)
    goal = refcvar.Chance(threshold=1.5, bound=0.2)
    run = refcvar.learn(simulator, goal, algorithm=algorithm, steps=steps, assurance=0.95)
    assert simulator.taken == run.steps <= steps
    assert run.assurance.shown or steps < 6001
    assert not run.assurance.shown or steps > 2


def test_a_bound_out_of_reach_is_not_shown():
    run = refcvar.learn(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=1), steps=1e4, assurance=0.95)
    assert (run.attainable, run.assurance.shown) == (False, False)
    assert run.assurance.risk_bound > 2


@pytest.mark.parametrize(
    ("changes", "goal", "options", "message"),
    [
        ({"constraint_bounds": None}, refcvar.CVaR(confidence=0.8, bound=4), {}, "constraint_bounds"),
        ({"horizon": None}, refcvar.CVaR(confidence=0.8, bound=4), {}, "a horizon"),
        (
            {"horizon": None, "discount": 0.5, "constraint_bounds": None},
            refcvar.Chance(threshold=1, bound=0.1),
            {},
            "limit",
        ),
        ({}, refcvar.Chance(threshold=10, bound=0), {}, "above 0"),
        ({}, refcvar.Neutral(), {}, "has none"),
        ({}, refcvar.CVaR(confidence=0.8, bound=4), {"algorithm": "pg-cvar"}, "paper's learners"),
        ({}, refcvar.CVaR(confidence=0.8, bound=4), {"assurance": 95}, "between 0 and 1"),
    ],
)
def test_what_cannot_be_shown_is_refused_before_any_step(changes, goal, options, message):
    simulator = opaque(refcvar.load("two-arm"), **changes)
    with pytest.raises(refcvar.InputError, match=message):
        refcvar.learn(simulator, goal, **{"assurance": 0.95} | options)
    assert simulator.taken == 0


def test_constraint_bounds_that_an_episode_breaks_are_refused():
    with pytest.raises(refcvar.InputError, match="widen"):
        checked(opaque(coin(0.5), constraint_bounds=(0, 1)), refcvar.CVaR(confidence=0.8, bound=40))
