"""Each end of a bracket against exact answers, on grids so coarse that a dropped correction shows."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from dp.evaluate import evaluate
from dp.evaluate.counting import Counting
from dp.evaluate.guarantee import Guarantee
from dp.goals import BestChance, BestCVaR, BestVaR, Chance, CVaR, Mean, MeanCVaR, Neutral
from dp.law import TIE
from dp.limits import Limits
from dp.methods.grid.layer import VALUE
from dp.methods.grid.layout import Layout
from dp.methods.grid.sweeps import Grid
from dp.methods.remainder import Remainder
from dp.model.build import from_outcomes
from dp.programme import Programme
from dp.search.brackets.mixing import Mixer
from dp.search.brackets.width import Width
from dp.solve import solve
from refcvar.testing.strategies import goal_lists, models_with_totals

THIRD = Fraction(1, 3)
ARMS = [("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10 * THIRD), ("s", "safe", "end", 1, 2 * THIRD)]
KINDS = {
    "real": lambda rng: round(rng.random() * 3, 3),
    "atoms": lambda rng: int(rng.choice([0, 0, 1, 5])),
    "both signs": lambda rng: round(rng.normal(), 3),
    "catastrophes": lambda rng: round(rng.random(), 3),
}


def random_model(kind, seed, **options):
    """Three states, where one action of each is a deterministic move, and perhaps a loop."""
    rng, rows = np.random.default_rng(seed), []
    for state in range(3):
        rows.append((state, "sure", int(rng.integers(3)), 1, KINDS[kind](rng)))
        rare = Fraction(1, 10**4) * (kind == "catastrophes")
        for p in Fraction(7, 10) - rare, Fraction(3, 10):
            rows.append((state, "gamble", int(rng.integers(3 + seed % 2)), p, KINDS[kind](rng)))
        rows += [(state, "gamble", state, rare, 5000)] * bool(rare)
    return from_outcomes(rows, start=0, objective="reward" if seed % 3 == 0 else "cost", **options)


def on_a_grid(model, goal, cells, span):
    programme = Programme.of(model, goal)
    means, (term,) = [programme.mean], programme.tails
    remainder = Remainder.of(model, means, Limits())
    return Grid(Layout(model, means, {term: 0.1}, span, cells, 0.5, remainder, Limits())), term


def exact_values(model, term, price, budgets):
    """Plain recursion on real budgets, with no grid."""
    t, gamma = model.transitions, float(model.discount)

    def value(step, state, budget):
        if step == model.horizon or model.ends[state]:
            return price * term.float_penalty(-budget)
        return np.min([q(step, pair, budget) for pair in range(*t.first_pair[state : state + 2])], axis=0)

    def q(step, pair, budget):
        outcomes = [
            (t.probability[o], gamma**step * t.cost[o], t.next_state[o])
            for o in range(*t.first_outcome[pair : pair + 2])
        ]
        return sum(p * (cost + value(step + 1, after, budget - cost)) for p, cost, after in outcomes)

    return value(0, 0, budgets)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("goal", [BestCVaR(confidence=0.9), BestChance(threshold=0)], ids=["overrun", "chance"])
def test_the_doubts_bring_the_interpolated_value_under_the_true_one(kind, goal):
    budgets, interpolation_overshot = np.random.default_rng(0).uniform(-16, 16, 4000), False
    for seed in range(12):
        model = random_model(kind, seed, horizon=5, discount=[1, 0.9][seed % 4 // 2])
        if model.longest_episode:
            grid, term = on_a_grid(model, goal, 24 + 8 * seed, (-16, 16) if seed % 3 else (0, 1))
            start, truth = grid.start((1.0, 7.0), (0.0,)), exact_values(model, term, 7.0, budgets)
            assert (start.bound(budgets) <= truth).all()
            interpolation_overshot |= (start.at(VALUE, budgets) > truth + 1e-3).any()
    assert interpolation_overshot


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("goal", [BestCVaR(confidence=0.8), BestChance(threshold=0), BestVaR(confidence=0.8)], ids=str)
def test_the_errors_of_a_count_bring_its_figure_around_the_true_one(kind, goal):
    for seed in range(12):
        model = random_model(kind, seed, horizon=7, discount=[1, 0.9][seed % 4 // 2])
        level = model.constraint_sign * solve(model, BestVaR(confidence=0.7)).value + 0.11
        own = BestChance(threshold=model.constraint_sign * level) if isinstance(goal, BestChance) else goal
        grid, _ = on_a_grid(model, BestCVaR(confidence=0.8), 64, (level, level))
        sweeps = [grid.swept((1.0, price), (0.0,)) for price in (0.5, 20.0)]
        policy = Mixer(grid.layout, sweeps, [level] * 2, 0.37, margin=2 * seed).mixed([0.4, 0.6])
        counting, (term,), truth = (
            Counting(model, policy, Limits()),
            Programme.of(model, own).tails,
            evaluate(model, policy),
        )
        below, above = (Guarantee(counting, [term], side) for side in (-1, 1))
        assert below.figure(term) <= term.as_cost(term.of_law(truth.law)) <= above.figure(term) + 1e-15
        assert model.objective_sign * counting.mean(model.transitions.mean_cost, above.played) == approx(truth.mean)


@given(models_with_totals(), st.data())
def test_a_bracket_holds_the_exact_optimum_of_any_goal(model, data):
    goal = data.draw(goal_lists(model))
    programme = Programme.of(model, goal)
    if len({term.sign for term in programme.tails}) != 1:
        return
    best, found = solve(model, goal), solve(model, goal, route="rounded", tolerance=0.05, max_size=3e5)
    if found.status == "bounded":
        assert best.status == "optimal" and found.lower - 1e-9 <= best.value <= found.upper + 1e-9
        truth = evaluate(programme.model, found.policy)
        for term in programme.terms:
            attained = term.of_law(truth.law_of(term.total))
            assert term.side * (attained - found.figure(term)) <= 1e-9
        assert all(one.excess(found.figure(one.term)) <= 0 for one in programme.constraints)
    else:
        assert found.status == "undecided" or best.status == "infeasible"


def limit_of_horizons(model, goal):
    """At discount 0.3, what comes after 8 steps is under 1e-4 of the largest cost."""
    return solve(model.with_options(horizon=8), goal)


@pytest.mark.parametrize("kind", ["real", "atoms", "both signs"])
@pytest.mark.parametrize("seed", range(4))
def test_endless_brackets_close_on_the_limit_of_long_horizons(kind, seed):
    model = random_model(kind, seed, discount=0.3)
    for goal in BestCVaR(confidence=0.8), MeanCVaR(weight=0.5, confidence=0.9):
        found, rest = solve(model, goal), 5e-4
        assert not found.stopped_short
        assert found.lower - rest <= limit_of_horizons(model, goal).value <= found.upper + rest


def coin_tosses(discount):
    """At discount 1/2 the total is uniform on [0, 2]. `sure` pays 1.3 at once, and no more."""
    rows = [("s", "sure", "end", 1, 1.3), *((state, "toss", "t", 0.5, cost) for state in "st" for cost in (0, 1))]
    return from_outcomes(rows, discount=discount)


@pytest.mark.parametrize(
    ("goal", "optimum"),
    [
        (BestCVaR(confidence=0.2), 1.2), (BestCVaR(confidence=0.9), 1.3), (BestVaR(confidence=0.55), 1.1),
        (BestChance(threshold=1.2), 0.4), (Chance(threshold=1.5, bound=0.1), 1.3 - 0.3 * 0.4),
        (MeanCVaR(weight=0.5, confidence=0.5), 1.25),
        ([BestCVaR(confidence=0.9), Mean(bound=1.0001)], 1.9),
        ([Chance(threshold=1.5, bound=0.1), Chance(threshold=1.9, bound=0.01)], 1.3 - 0.3 * 0.2),
        # Tossing with probability q <= 2/7, the tail is the tosses above 1.3 and the rest at 1.3.
        (CVaR(confidence=0.9, bound=1.545), 1.3 - 0.3 * 0.2),
        ([CVaR(confidence=0.9, bound=1.545), Chance(threshold=1.5, bound=0.025)], 1.3 - 0.3 * 0.1),
        ([CVaR(confidence=0.9, bound=1.545), CVaR(confidence=0.8, bound=1.36125)], 1.3 - 0.3 * 0.1),
    ],
    ids=str,
)  # fmt: skip
def test_every_kind_of_goal_closes_on_its_closed_form(goal, optimum):
    found = solve(coin_tosses(0.5), goal, tolerance=0.002)
    assert (found.status, found.stopped_short) == ("bounded", False)
    assert (
        found.lower - 1e-4 <= optimum <= found.upper + 1e-4
        if "Mean(" in str(goal)
        else found.lower <= optimum <= found.upper
    )


def test_a_discount_near_one_closes_on_the_normal_limit():
    """The sum of many fair tosses is normal but for its kurtosis, which moves this CVaR by under 1e-4 of itself."""
    model = from_outcomes([("s", "toss", "s", 0.5, cost) for cost in (0, 1)], discount=0.99)
    spread, found = 0.5 / math.sqrt(1 - 0.99**2), solve(model, BestCVaR(confidence=0.5), tolerance=1e-4)
    assert not found.stopped_short
    assert (found.lower, found.upper) == approx((50 + spread * math.sqrt(2 / math.pi),) * 2, rel=2e-4)


@pytest.mark.parametrize("unit", [Fraction(1, 10**12), 1, 10**12])
def test_a_fine_bracket_closes_at_an_atom_whatever_the_objectives_unit(unit):
    """The risky share is 1/2."""
    model = from_outcomes([(*row[:4], row[4] * unit, row[4]) for row in ARMS])
    found = solve(model, CVaR(confidence=0.8, bound=4 * THIRD), route="rounded", tolerance=1e-4)
    assert found.lower <= unit / 2 <= found.upper <= found.lower + 1e-4 * found.upper
    assert (found.mean, found.risk, found.nu) == approx((found.upper, 4 / 3, 2 / 3), rel=1e-3, abs=0)


def test_a_huge_cost_that_is_never_paid_does_not_widen_the_bracket():
    model = from_outcomes([*((*row, row[4]) for row in ARMS), ("s", "forbidden", "end", 1, 10**9, 3)])
    found = solve(model, CVaR(confidence=0.8, bound=4 * THIRD), route="rounded")
    assert found.lower <= 0.5 <= found.upper <= found.lower + 1e-3 * found.upper


@pytest.mark.parametrize("unit", [Fraction(1, 1000), 1000])
def test_the_mean_breaks_a_tie(unit):
    arms = [("dear", 1, 0), ("cheap", 0.998, 0), ("risky", 0.9979, 1)]
    model = from_outcomes([("s", arm, "end", 1, Fraction(str(cost)) * unit, risk) for arm, cost, risk in arms])
    assert solve(model, BestCVaR(confidence=0.8), route="rounded").mean == approx(0.998 * unit)


@pytest.mark.parametrize(
    ("bracket", "allowed"),
    [((2, 4), 0.04), ((-4, -2), 0.04), ((-1e-8, 1e-8), 5e-9), ((5 * TIE, 1e-8), 5e-9), ((1e-11, 1e-8), 1e-10)],
)
def test_the_width_allowed_is_relative_except_around_zero(bracket, allowed):
    assert Width(0.01, 5).allowed(bracket) == approx(allowed, rel=1e-9, abs=0)


def test_each_of_three_means_keeps_its_own_costs():
    """The goal's mean, the constraint's and the model's own, which breaks ties. `lean` must have a share of 1/2."""
    rows = [("s", "quick", "end", 1, 5, {"fuel": 3, "delay": 1}), ("s", "lean", "end", 1, 7, {"fuel": 1, "delay": 2})]
    model = from_outcomes(rows)
    goal = [Neutral(of="delay"), Chance(threshold=9, bound=0.5, of="delay"), Mean(bound=2, of="fuel")]
    found = solve(model, goal, route="rounded")
    assert found.lower <= 1.5 <= found.upper <= 1.502
