"""Each part of the bracket's guarantee, on models whose totals lie between lattice points."""

import math
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

from dp.goals import BestCVaR, Chance, CVaR
from dp.law import TIE
from dp.limits import Limits
from dp.methods.lattice.layout import DOWN, UP
from dp.methods.neutral import neutral_optimum
from dp.model.build import from_outcomes
from dp.programme import Programme
from dp.search.levels import Search, least_risks
from dp.search.rounding import Refinement, least_risk_bracket
from dp.solve import solve

THIRD = Fraction(1, 3)
ARMS = [("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10 * THIRD), ("s", "safe", "end", 1, 2 * THIRD)]
BEST = BestCVaR(confidence=0.8)


def refining(rows=ARMS, goal=BEST, tolerance=1e-3, size=10**6, **options):
    model = from_outcomes(rows, **options)
    return Refinement(Programme.of(model, goal), tolerance, Limits(size))


def rounded(rows, goal, tolerance, size=10**6, **options):
    return solve(from_outcomes(rows, **options), goal, route="rounded", tolerance=tolerance, max_size=size)


@pytest.mark.parametrize(
    ("bracket", "allowed"),
    [
        ((2, 4), 0.04), ((-4, -2), 0.04), ((3, math.inf), 0.03), ((-math.inf, math.inf), 5e-9),
        ((-1e-8, 1e-8), 5e-9), ((5 * TIE, 1e-8), 5e-9), ((-1e-8, -5 * TIE), 5e-9),
        ((1e-11, 1e-8), 1e-10), ((-1e-8, -1e-11), 1e-10),
    ],
)  # fmt: skip
def test_the_width_allowed_is_relative_except_around_zero(bracket, allowed):
    assert refining(tolerance=0.01).allowed(bracket, 5) == approx(allowed, rel=1e-9, abs=0)


def test_a_tolerance_of_zero_allows_for_rounding():
    assert [refining(tolerance=0).allowed((end, end), 5) for end in (2, 50)] == approx([2e-9, 5e-9], rel=1e-9, abs=0)


def test_a_huge_cost_that_is_never_paid_does_not_widen_the_bracket():
    rows = [*((*row, row[4]) for row in ARMS), ("s", "forbidden", "end", 1, 10**9, 3)]
    answer = rounded(rows, CVaR(confidence=0.8, bound=4 * THIRD), 1e-3)
    assert not answer.stopped_short
    assert answer.lower <= 0.5 <= answer.upper <= answer.lower + 1e-3 * answer.upper


@pytest.mark.parametrize(
    ("lower", "closes", "shrinking"), [(15, True, 8), (14.5, False, 2), (14, False, 3), (1, False, 8)]
)
def test_the_unit_shrinks_a_little_more_than_the_width_must(lower, closes, shrinking):
    refinement = refining(tolerance=1 / 16)
    assert (refinement.closes((lower / 8, 2), 1), refinement.shrinking) == (closes, shrinking)


@pytest.mark.parametrize(
    ("cost", "options", "span"),
    [
        (3, {"horizon": 10}, 32), (-3, {"discount": 0.9}, 32), (3, {"discount": 0.99, "horizon": 2}, 8),
        (3, {"discount": 0.5, "horizon": 20}, 8), (0, {"horizon": 1}, 1),
    ],
)  # fmt: skip
def test_the_first_lattice_cuts_the_largest_total_into_about_a_thousand_units(cost, options, span):
    assert refining([("s", "go", "s", 1, 1000, cost)], **options).unit == Fraction(span, 1024)


@pytest.mark.parametrize(("shrinking", "powers"), [(8, range(10, 47, 3)), (2, range(10, 45))])
def test_refinement_ends_while_floats_can_still_count_the_units(shrinking, powers):
    refinement = refining([("s", "go", "end", 1, 3)])
    refinement.shrinking = shrinking
    assert [4 / down.lattice.unit for down, _ in refinement.methods()] == [2**power for power in powers]


@pytest.mark.parametrize(("size", "cells"), [(200_000, 2048), (400_000, 4096)])
def test_a_lattice_past_the_limit_is_tried_again_with_a_coarser_unit(size, cells):
    """The totals span 854 of the first units, and each candidate counts 100."""
    assert [4 / down.lattice.unit for down, _ in refining(size=size).methods()] == [1024, cells]


def test_no_nu_above_the_bound_is_a_candidate():
    refinement = refining(goal=CVaR(confidence=0.8, bound=1))
    for high, last in (None, 1), (2, 1), (Fraction(1, 2), Fraction(1, 2)):
        refinement.span = None, high
        method = refinement.method(DOWN, 0)
        assert method.levels[method.term].exact.fractions()[-1] == last


@pytest.mark.parametrize(("kept", "cells"), [([], (None, 999)), ([5, 7, 9], (4, 10)), ([5, 7, 853], (4, 999))])
def test_the_cells_on_both_sides_of_an_open_nu_are_kept(kept, cells):
    refinement = refining()
    method, unit = refinement.method(DOWN, 0), refinement.unit
    refinement.span = None, 999 * unit
    refinement.keep_levels(method, np.isin(np.arange(854), kept))
    assert refinement.span == tuple(cell and cell * unit for cell in cells)


@pytest.mark.parametrize(("options", "total"), [({"horizon": 30}, 10), ({"discount": 0.99}, 100 * THIRD)])
def test_the_nu_of_totals_that_are_rounded_up_is_a_candidate(options, total):
    """The worst total is the CVaR. An early end keeps the lower totals on the lattice."""
    rows = [("s", "go", "s", 1, THIRD), ("a", "go", "s", 0.9, THIRD), ("a", "go", "end", 0.1, 0)]
    refinement = refining(rows, start="a", size=10**7, **options)
    refinement.span = total, total
    method = refinement.method(UP, 0)
    assert least_risks(method)[0] == approx(float(method.lattice.total_range[1] * refinement.unit))


@pytest.mark.parametrize("unit", [1, Fraction(1, 10**12)])
def test_the_range_of_nu_closes_in_on_the_value_at_risk(unit):
    refinement = refining([(*row[:4], row[4] * unit) for row in ARMS], tolerance=1e-7)
    (lower, upper), closed, _ = least_risk_bracket(refinement)
    assert refinement.span[0] <= 2 * THIRD * unit <= refinement.span[1]
    assert closed and lower <= 2 * THIRD * unit <= upper <= lower + 1e-7 * unit


def test_a_margin_widens_the_bracket_both_ways():
    (lower, upper), closed, _ = least_risk_bracket(refining(tolerance=0.5), Fraction(1, 10))
    assert closed and 0 <= 2 / 3 - 0.1 - lower < 0.01 and 0 <= upper - 2 / 3 - 0.1 < 0.01
    rows = [("s", "go", "end", 0.25, cost) for cost in (0, 0.9, 1.1, 2)]
    chance = refining(rows, Chance(threshold=1, bound=0), size=200_000)
    assert least_risk_bracket(chance, Fraction(1, 5))[:2] == ((0.25, 0.75), False)


@pytest.mark.parametrize("unit", [Fraction(1, 10**12), 1, 10**12])
def test_a_fine_bracket_closes_on_a_lattice_that_could_not_hold_every_nu(unit):
    """The risky share is 1/2. The objective has a unit of its own."""
    answer = rounded([(*row[:4], row[4] * unit, row[4]) for row in ARMS], CVaR(confidence=0.8, bound=4 * THIRD), 1e-5)
    assert not answer.stopped_short
    assert answer.lower <= unit / 2 <= answer.upper <= answer.lower + 1e-5 * answer.upper
    assert (answer.mean, answer.risk, answer.nu) == approx((answer.upper, 4 / 3, 2 / 3), rel=1e-4, abs=0)


@pytest.mark.parametrize("unit", [Fraction(1, 1000), 1000])
def test_the_mean_breaks_a_tie_to_a_tenth_of_the_tolerance(unit):
    arms = [("dear", 1, 0), ("cheap", 0.998, 0), ("risky", 0.9979, 1)]
    rows = [("s", arm, "end", 1, Fraction(str(cost)) * unit, risk) for arm, cost, risk in arms]
    assert rounded(rows, BEST, 0.01).mean == approx(0.998 * unit)


def test_the_error_of_value_iteration_comes_off_the_lower_end(monkeypatch):
    monkeypatch.setattr(
        "dp.search.rounding.neutral_optimum", lambda *given: neutral_optimum(*given)._replace(error=0.01)
    )
    answer = rounded([("s", "go", "s", 1, 1)], Chance(threshold=9, bound=0), 0.1, discount=0.5)
    assert (answer.lower, answer.upper) == approx((1.99, 2))


@pytest.mark.parametrize(("threshold", "status", "bounds"), [(0.5, "infeasible", (1, 1)), (1, "undecided", (0, 1))])
def test_a_chance_goal_is_infeasible_only_if_it_is_so_rounded_down(threshold, status, bounds):
    answer = rounded([("s", "go", "end", 1, 1)], Chance(threshold=threshold, bound=0.5), 0.01)
    assert (answer.status, answer.best_risk_bounds, answer.risk) == (status, bounds, 1)
    assert answer.stopped_short == (status == "undecided")


def test_the_floor_is_a_share_of_the_largest_cost_or_of_certainty():
    rows = [("s", "go", "end", 0.5, -7, 1), ("s", "go", "end", 0.5, 2, -3)]
    by_cvar, by_chance = refining(rows), refining(rows, Chance(threshold=0, bound=1))
    assert (by_cvar.cost_size, by_cvar.risk_size, by_chance.risk_size) == (7, 3, 1)


@pytest.mark.parametrize(("goal", "huge"), [(CVaR(confidence=0.8, bound=4 * THIRD), (10**9, 3)), (BEST, (0, 10**6))])
def test_the_cell_of_the_best_nu_has_an_open_end_at_every_level(monkeypatch, goal, huge):
    """A huge cost makes the margin for rounding wider than the bracket."""
    keep_levels, distances = Refinement.keep_levels, []

    def watched(refinement, method, still_open):
        nus = (method.level(int(candidate))[method.term] for candidate in np.flatnonzero(still_open))
        distances.append(min((abs(nu - 2 * THIRD) for nu in nus), default=math.inf) / refinement.unit)
        keep_levels(refinement, method, still_open)

    monkeypatch.setattr(Refinement, "keep_levels", watched)
    rounded([*((*row, row[4]) for row in ARMS), ("s", "forbidden", "end", 1, *huge)], goal, 1e-5)
    assert max(distances) < 1


def test_the_two_searches_leave_most_of_the_tolerance_to_the_rounding(monkeypatch):
    gaps = []
    monkeypatch.setattr(
        "dp.search.rounding.Search", lambda *given, **named: gaps.append(named["gap"]) or Search(*given, **named)
    )
    answer = rounded(ARMS, CVaR(confidence=0.8, bound=4 * THIRD), 1e-3)
    assert len(gaps) > 2 and 2 * max(gaps) < 1e-3 * answer.upper / 2


def test_a_bracket_keeps_the_best_ends_of_its_levels():
    """2/3 lies between 682 and 683 of the finer lattice's units."""
    refinement = refining(size=400_000)
    finest_first = list(refinement.methods())[::-1]
    refinement.methods = lambda _: finest_first
    assert least_risk_bracket(refinement, Fraction(1, 10))[0] == approx((682 / 1024 - 0.1, 683 / 1024 + 0.1))


def test_the_guaranteed_risk_of_two_risky_arms_is_that_of_their_mixture():
    arms = [("dear", 2, Fraction(1, 10)), ("cheap", 1, Fraction(1, 2))]
    rows = [("s", arm, "end", p, cost, lost) for arm, cost, risk in arms for p, lost in ((risk, 1), (1 - risk, 0))]
    answer = rounded(rows, Chance(threshold=0.5, bound=0.2), 0.01)
    assert (answer.mean, answer.risk) == approx((1.75, 0.2))
