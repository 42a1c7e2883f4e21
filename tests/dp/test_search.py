"""The bounds that let the search skip values of `nu`, against sums over one-step models."""

from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

from dp.goals import BestCVaR, Chance, CVaR
from dp.methods.base import Sweep
from dp.model.build import from_outcomes
from dp.search.levels import Search, least_risks
from dp.search.rows import Rows
from dp.solve import solve
from tests.dp.methods import nus_of, unrolled_method

DRAWS, TAIL = 12, 0.3
SAFEST = BestCVaR(confidence=0.7)


def arms(seed, unit="1", goal=SAFEST):
    """Arms of equally likely totals, where a wider spread costs less on average: (means, totals, method)."""
    rng, spread = np.random.default_rng(seed), np.arange(1, 7)
    totals = rng.integers(-300, 1000, (6, DRAWS)) * spread[:, None] + 1000
    means = (7 - spread) ** 2
    rows = [
        ("s", arm, "end", Fraction(1, DRAWS), int(means[arm]) * Fraction(unit), int(total))
        for arm in range(6)
        for total in totals[arm]
    ]
    return means * float(unit), totals, unrolled_method(from_outcomes(rows), goal)


def excesses(totals, nus):
    """`[nu, arm]`."""
    return np.maximum(totals - nus[:, None, None], 0).mean(axis=2)


def best_mixture(means, excess, allowance):
    """The least mean of one arm, or of two that straddle the allowance."""
    safe, risky = np.flatnonzero(excess <= allowance), np.flatnonzero(excess > allowance)
    shares = [(a, b, (allowance - excess[a]) / (excess[b] - excess[a])) for a in safe for b in risky]
    return min([*means[safe], *(means[a] + share * (means[b] - means[a]) for a, b, share in shares)], default=np.inf)


@pytest.mark.parametrize(("on_mean", "on_excess"), [(1, 0.03), (1, 7), (0, 1)])
@pytest.mark.parametrize("run", [slice(0, 9), slice(5, 60), slice(30, 45), slice(60, 70)])
def test_a_chord_joins_the_linear_bounds_at_its_ends_and_stays_below_the_minimum(on_mean, on_excess, run):
    means, totals, method = arms(0)
    nus, chord = nus_of(method)[run], method.chord(run, (on_mean, on_excess))
    beyond = totals > (nus[0] + nus[-1]) / 2
    left, right = ((on_mean * means + on_excess * ((totals - nu) * beyond).mean(axis=1)).min() for nu in nus[[0, -1]])
    line = left + (right - left) * (nus - nus[0]) / (nus[-1] - nus[0])
    assert chord == approx(line, rel=0, abs=1e-7 * on_excess)
    assert (chord < (on_mean * means + on_excess * excesses(totals, nus)).min(axis=1)).all()


@pytest.mark.parametrize("lam", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("mean", "far", "last"), [(0, 10**15, 0), (10**9, 0, 0), (0, 0, 0), (0, 0, 10**12)])
def test_a_chord_allows_for_rounding_where_it_touches_the_minimum(mean, far, last, lam):
    """Only the last total has weight, so the chord is exact. The others may be as far as `far` below it."""
    totals = [*(last - far - Fraction(k, 7) for k in range(9, 0, -1)), last + Fraction(1, 3)]
    rows = [("s", k, "end", 1, mean + (k < 9) * 10**30, total) for k, total in enumerate(totals)]
    chord = unrolled_method(from_outcomes(rows), SAFEST).chord(slice(0, 10), (1, lam))
    assert all(
        Fraction(bound) <= mean + Fraction(lam) * (totals[-1] - nu) for bound, nu in zip(chord, totals, strict=True)
    )


@pytest.mark.parametrize(("weights", "bounds"), [((1, 2), [11, 11, 11, 7, -3]), ((0, 1), [3, 3, 3, 1, -4])])
@pytest.mark.parametrize("unit", [1.0, 2.0**70])
def test_one_sweep_bounds_the_other_candidates_by_the_slopes_zero_and_one(weights, bounds, unit):
    model = from_outcomes([("s", "go", "end", 0.2, total * int(unit)) for total in (0, 1, 2, 4, 9)])
    found = unrolled_method(model, SAFEST).bounds(Sweep(weights, 2, np.array([[5 * unit], [3 * unit]]))) / unit
    assert found == approx(bounds, abs=1e-10) and (found[3:] < bounds[3:]).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_least_risk_of_many_totals_is_that_of_trying_every_nu(seed):
    for confidence in 0.95, 0.7, 0.1:
        _, totals, method = arms(seed, goal=BestCVaR(confidence=confidence))
        risks = nus_of(method) + excesses(totals, nus_of(method)).min(axis=1) / (1 - confidence)
        least, candidates = least_risks(method)
        assert least == approx(risks.min(), 1e-12)
        assert candidates.tolist() == np.flatnonzero(np.isclose(risks, least, rtol=1e-12, atol=0)).tolist()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("unit", "guess"), [("1", (1, 0.01)), ("1e-18", None)])
def test_every_candidate_keeps_a_true_lower_bound_and_the_best_is_found(seed, unit, guess):
    for bound in 1200, 2000, 3000, 4500, 9000:
        means, totals, method = arms(seed, unit, CVaR(confidence=0.7, bound=bound))
        nus, rows = nus_of(method) + bound, Rows.of(method, method.programme)
        allowance = (bound - nus) * TAIL
        optima = np.array([best_mixture(means, *pair) for pair in zip(excesses(totals, nus), allowance, strict=True)])
        search = Search(rows, rows.hopeful, guess=guess).run()
        best = approx(optima.min(), rel=1e-9, abs=0)
        assert (search.lower <= optima * (1 + 1e-9)).all()
        assert (search.lower_bound, search.best.value if search.best else np.inf) == (best, best)
        assert Search(rows, rows.hopeful, gap=10 * float(unit)).run().lower_bound <= optima.min() * (1 + 1e-9)


def parabola(rarity=1, unit=1, base=0):
    """Arm `k` fails with probability `k / 41` and costs `(40 - k)^2`, so an optimum mixes two neighbours."""
    chances = [rarity * Fraction(k, 41) for k in range(1, 41)]
    return from_outcomes(
        [
            ("s", k, "end", p, base + (40 - k) ** 2 * unit, failed)
            for k, chance in enumerate(chances, 1)
            for p, failed in ((chance, 1), (1 - chance, 0))
        ]
    )


def test_lam_is_a_slope_of_the_optimum_at_each_corner_and_beside_a_large_mean():
    model, raised = parabola(), parabola(base=10**13)
    for k in range(2, 40):
        at_corner = solve(model, Chance(threshold=1, bound=Fraction(k, 41)), route="bellman")
        between = solve(raised, Chance(threshold=1, bound=Fraction(2 * k + 1, 82)), route="bellman")
        assert at_corner.lam / 41 == approx(80 - 2 * k, abs=1 + 1e-9)
        assert between.lam / 41 == approx(79 - 2 * k, abs=0.01)
    assert solve(model, Chance(threshold=1, bound=1), route="bellman").lam == 0


def test_a_constraint_that_costs_nothing_takes_one_sweep():
    told = []
    assert solve(parabola(), Chance(threshold=1, bound=0.99), route="bellman", progress=told.append).mean == 0
    assert len(set(told)) <= 2  # The other rebuilds the policy.


@pytest.mark.parametrize("rarity", [1, Fraction(1, 10**18)])
@pytest.mark.parametrize("unit", [Fraction(1, 10**18), 1, 10**18])
def test_the_search_for_lam_does_not_stop_early_in_any_unit(rarity, unit):
    best = solve(parabola(rarity, unit), Chance(threshold=1, bound=rarity * Fraction(25, 82)), route="bellman")
    mean = float(unit) * (28**2 + 27**2) / 2
    assert (best.lower, best.upper, best.lam) == approx((mean, mean, float(55 * 41 * unit / rarity)), rel=1e-9, abs=0)


@pytest.mark.parametrize("tail", [Fraction(1, 2), Fraction(1, 10**12)])
def test_a_cvar_that_is_worse_by_more_than_four_spacings_is_no_tie(tail):
    rare, above = tail * Fraction(9, 10), 1 + Fraction(5, 2**52)
    cheap = [("s", "cheap", "end", 1 - rare, 0, 1), ("s", "cheap", "end", rare, 0, above)]
    wide = [("s", "wide", "end", 0.5, 9, 0), ("s", "wide", "end", 0.5, 9, 5)]
    model = from_outcomes([("s", "sure", "end", 1, 7, 1), *cheap, *wide])
    assert solve(model, BestCVaR(confidence=1 - tail), route="bellman").mean == 7


@pytest.mark.parametrize("route", ["bellman", "lattice"])
@pytest.mark.parametrize("total", [Fraction(1, 3), 1000, 10**6 + Fraction(1, 7)])
def test_a_tiny_excess_on_a_large_nu_still_has_a_safest_policy(route, total):
    """The least CVaR rounds to `total`, which leaves no allowance for the excess."""
    rare = Fraction(1, 10**20)
    rows = [("s", "go", "end", p, total * k) for p, k in ((Fraction(1, 4), 0), (Fraction(3, 4) - rare, 1), (rare, 2))]
    assert solve(from_outcomes(rows), CVaR(confidence=0.5, bound=0), route=route).best_risk == approx(float(total))


@pytest.mark.parametrize("route", ["bellman", "lattice"])
def test_a_chance_goal_out_of_reach_gives_the_least_chance_and_then_the_least_mean(route):
    arms = [("dear", 3e-9, Fraction(1, 4)), ("cheap", 2e-9, Fraction(1, 4)), ("risky", 1e-9, Fraction(1, 2))]
    rows = [("s", arm, "end", p, cost, lost) for arm, cost, risk in arms for p, lost in ((risk, 1), (1 - risk, 0))]
    best = solve(from_outcomes(rows), Chance(threshold=1, bound=0.1), route=route)
    assert (best.status, best.best_risk, best.mean) == ("infeasible", 0.25, approx(2e-9))


def test_a_best_cvar_of_nothing_is_found_above_the_lowest_total():
    model = from_outcomes([("s", "go", "end", 0.25, -10), ("s", "go", "end", 0.75, 0), ("s", "no", "end", 1, 1)])
    assert solve(model, BestCVaR(confidence=0.5), route="lattice").upper == 0


def test_a_chance_that_passes_its_bound_only_by_rounding_meets_it():
    rows = [("s", "go", "end", p, cost) for p, cost in ((0.1, 1), (0.2, 2), (0.7, 0))]
    assert solve(from_outcomes(rows), Chance(threshold=1, bound=0.3), route="bellman").status == "optimal"


def test_chords_save_most_of_the_passes_over_many_totals(monkeypatch):
    """The worst 30% of the totals run from 2,100 to 2,999."""
    rows = [("s", "go", "end", Fraction(1, 3000), total) for total in range(3000)]
    method = unrolled_method(from_outcomes(rows), SAFEST)
    passes, backward = [], method._start_values
    monkeypatch.setattr(method, "_start_values", lambda *given: passes.append(1) or backward(*given))
    counts = []
    for _ in range(2):
        passes.clear()
        assert least_risks(method)[0] == approx(2549.5)
        counts.append(len(passes))
        monkeypatch.setattr(method, "has_chord", lambda run: False)
    assert 2 * counts[0] < counts[1]


def test_an_excess_of_nothing_meets_an_allowance_of_nothing():
    rows = [("s", "risky", "end", 1, 0, 1), ("s", "safe", "end", 1, 1, 0)]
    assert solve(from_outcomes(rows), Chance(threshold=1, bound=0), route="bellman").status == "optimal"
