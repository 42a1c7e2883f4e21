"""With a model in hand, an estimate allows for what its rollouts never drew."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import binom

import refcvar
from proofs_check.brute_force import cvar
from refcvar import BestCVaR, Chance, CVaR, Neutral, StatePolicy, estimate, from_outcomes, grade
from refcvar.grading.extremes import Extremes
from refcvar.grading.figure import Figure
from refcvar.testing import assert_feasible, assert_optimal
from refcvar.testing.strategies import models, policies


class First:
    def reset(self):
        pass

    def act(self, step, state, spent):
        return 0


def coin_with(rare, cost, objective="cost"):
    """The first action pays 0 or 1, and rarely `cost`. The others keep the model from giving its figures away."""
    rows = [("s", "go", "e", (1 - rare) / 2, 0), ("s", "go", "e", (1 - rare) / 2, 1), ("s", "go", "e", rare, cost)]
    return from_outcomes([*rows, ("s", "low", "e", 1, -1), ("s", "high", "e", 1, 2)], objective=objective)


@pytest.mark.parametrize("objective", ["cost", "reward"])
@pytest.mark.parametrize("cost", [10**7, -(10**7), 300])
@pytest.mark.parametrize("rare", [Fraction(1, 10**6), Fraction(1, 2000)])
def test_intervals_cover_a_rare_disaster_or_windfall(rare, cost, objective):
    model, policy = coin_with(rare, cost, objective), StatePolicy([[1, 0, 0]] * 2)
    sign, runs = model.constraint_sign, 40
    law = {sign * total: p for total, p in ((0, (1 - rare) / 2), (1, (1 - rare) / 2), (cost, rare))}
    for tail in Fraction(7, 10), Fraction(1):
        goal = BestCVaR(confidence=1 - tail)
        found = [estimate(model, goal, policy, episodes=2000, seed=seed) for seed in range(runs)]
        for figure, true in ("mean", sign * cvar(law, 0)), ("risk", sign * cvar(law, 1 - tail)):
            covered = sum(getattr(one, figure).low <= true <= getattr(one, figure).high for one in found)
            assert covered >= binom.ppf(1e-4, runs, 0.95)


def test_a_rare_outcome_widens_an_interval_by_its_own_weight():
    got = estimate(coin_with(Fraction(1, 10**12), 10**9), CVaR(confidence=0.3, bound=0.8), First())
    assert got.verdict == "met" and got.risk.high - got.risk.low < 0.05


def test_an_agent_that_risks_a_disaster_does_not_pass():
    model = coin_with(Fraction(1, 10**6), 10**7)
    with pytest.raises(AssertionError, match="past the bound"):
        assert_feasible(model, CVaR(confidence=0.3, bound=1), First())
    with pytest.raises(AssertionError, match="worse than the optimum"):
        assert_optimal(model, Neutral(), First(), tolerance=2)


@pytest.mark.parametrize("sign", [1, -1])
def test_lucky_rollouts_do_not_meet_an_infeasible_goal(sign):
    """Intervals at 20% miss often. Both risks are 1/2."""
    rows = [("s", "go", "e", 0.75, 0), ("s", "go", "e", 0.25, sign)]
    model = from_outcomes(rows, objective="cost" if sign > 0 else "reward")
    for goal in CVaR(confidence=0.5, bound=sign * 0.499), Chance(threshold=sign, bound=0.249):
        found = [estimate(model, goal, First(), episodes=500, seed=seed, confidence_level=0.2) for seed in range(20)]
        assert "met" not in {one.verdict for one in found}
        got = grade(model, goal, First())
        assert got.feasible is False and min(map(abs, got.risk_bounds)) == approx(abs(got.best_risk))


def test_what_comes_after_the_cut_counts():
    """The cost comes at step 20, after a cut at 14, and weighs 2**30 / 2**20."""
    wait = [(k, "go", k + 1, 1, 0) for k in range(20)]
    rows = [*wait, (20, "go", 21, 1, 2**30), (21, "go", 22, 1, 0), (22, "go", 21, 1, 0), (0, "quit", "e", 1, 0)]
    model = from_outcomes(rows, discount=0.5)
    for goal, true in (CVaR(confidence=0.5, bound=1), 1024), (Chance(threshold=1000, bound=0.5), 1):
        got = estimate(model, goal, First(), episodes=300)
        assert got.cut_at == 14 and got.verdict != "met"
        assert got.mean.low <= 1024 <= got.mean.high and got.risk.low <= true <= got.risk.high


@pytest.mark.parametrize("name", ["two-arm", "betting", "stopping"])
def test_an_ordinary_model_keeps_a_useful_interval(name):
    model = refcvar.load(name)
    policy = StatePolicy(model.legal / model.legal.sum(axis=1, keepdims=True).clip(1))
    got, truth = estimate(model, None, policy), refcvar.evaluate(model, policy)
    assert got.mean.high - got.mean.low < 0.1 * truth.std


def test_an_interval_that_misses_what_is_known_keeps_its_width():
    missed = Figure(1, 0, 2, "estimated")
    assert (missed.within(5, 50)[:3], missed.within(-50, -5)[:3]) == ((5, 5, 7), (-5, -7, -5))


@settings(max_examples=50)
@given(models(), st.data())
def test_no_policy_passes_the_extremes(model, data):
    law = refcvar.evaluate(model, data.draw(policies(model))).law
    for side in 1, -1:
        totals = side * model.constraint_sign * law.values
        known = Extremes(model, side * model.constraint_cost.floats, data.draw(st.sampled_from([0, 1, 3])))
        assert law.probabilities @ totals <= known.mean + 1e-12
        for ceiling in known.ceilings:
            assert law.probabilities @ np.maximum(totals - ceiling.total, 0) <= ceiling.excess + 1e-12
