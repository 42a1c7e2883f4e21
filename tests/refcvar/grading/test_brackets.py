"""Grades, frontiers and advice where the optimum is only bracketed. The total of `toss` is uniform on [0, 2]."""

import re

import pytest
from pytest import approx

import refcvar
from refcvar import BestCVaR, BestVaR, Chance, CVaR
from tests.dp.test_grid import coin_tosses

MODEL, GOAL = coin_tosses(0.5), CVaR(confidence=0.9, bound=1.545)
TOSS, SURE = {"s": "toss", "t": "toss"}, {"s": "sure", "t": "toss"}


@pytest.mark.parametrize(
    ("goal", "risk"), [(GOAL, 1.9), (Chance(threshold=1.9, bound=0.01), 0.05), (BestVaR(confidence=0.55), 1.1)], ids=str
)
def test_the_risk_of_a_policy_that_reads_its_state_closes(goal, risk):
    marks = refcvar.grade(MODEL, goal, TOSS)
    low, high = marks.risk_bounds
    assert (marks.method, marks.stopped_short, marks.mean) == ("bounded", False, approx(1))
    assert low <= risk <= high <= low + 1e-3 * high


def test_a_saved_policy_is_graded_as_its_solver_said(tmp_path):
    best = refcvar.solve(MODEL, GOAL)
    refcvar.save_policy(MODEL, best.policy, tmp_path / "policy.csv")
    marks = refcvar.grade(MODEL, GOAL, tmp_path / "policy.csv", optimum=best)
    share = (1.3 - best.mean) / 0.3
    assert (marks.method, marks.feasible, marks.mean) == ("bounded", True, approx(best.mean, rel=1e-10))
    assert marks.risk_bounds[0] <= 1.3 + 1.225 * share <= marks.risk_bounds[1] == best.risk
    assert marks.end_probability == approx(1 - share)


def test_a_rounded_policy_is_estimated_at_levels_that_it_was_not_made_for():
    best = refcvar.solve(MODEL, GOAL)
    marks = refcvar.grade(MODEL, Chance(threshold=1.8, bound=0.5), best.policy)
    assert marks.risk_bounds[0] <= 0.1 * (1.3 - best.mean) / 0.3 <= marks.risk_bounds[1] < 0.03


def test_losses_beside_a_bracket_add_up_to_the_lagrangian_gap():
    """At nu = 1.3, tossing has 1.3 + 0.7^2 / 4 / 0.1 where the best has 1.3."""
    found = refcvar.grade(MODEL, BestCVaR(confidence=0.9), TOSS).losses
    assert (found.method, found.total) == ("estimated", approx(1.225, rel=0.01))
    assert found.places[0][:2] == ("s", "toss") and found.places[0].better == "sure"
    assert "(estimated)" in found.facts()[0][1]


def test_losses_are_exact_where_the_bound_costs_nothing():
    found = refcvar.grade(MODEL, CVaR(confidence=0.9, bound=3), SURE).losses
    assert (found.method, found.total) == ("exact", approx(0.3))


def test_the_points_of_a_frontier_share_sweeps_and_hold_the_closed_form():
    bounds, together, apart = [1.2, 1.35, 1.4, 1.45, 1.5, 1.55, 1.6], [], []
    points = refcvar.frontier(MODEL, confidence=0.9, bounds=bounds, progress=together.append).points
    assert points[0].status == "infeasible"
    for point in points[1:]:
        assert point.lower <= 1.3 - 0.3 * (point.bound - 1.3) / 1.225 <= point.upper <= 1.001 * point.lower
        refcvar.solve(MODEL, CVaR(confidence=0.9, bound=point.bound), progress=apart.append)
    assert 2 * sum(text.startswith("sweep") for text in together) < len(apart)


@pytest.mark.parametrize("goal", [CVaR(confidence=0.9, bound=1.3), Chance(threshold=1, bound=0.5)], ids=str)
def test_an_undecided_answer_names_a_bound_that_works(goal):
    stuck = refcvar.solve(MODEL, goal, max_size=3e6)
    assert stuck.status == "undecided" and "lies in [" in str(stuck) and stuck.next_step in str(stuck)
    bound = re.search(r" to ([\d.]+), which", stuck.next_step)[1]
    assert float(bound) < 1.02 * float(goal.bound)
    assert refcvar.solve(MODEL, type(goal)(**goal.given() | {"bound": bound}), max_size=3e6).status == "bounded"


def test_an_answer_that_stopped_short_names_a_tolerance_that_works():
    stuck = refcvar.solve(MODEL, GOAL, tolerance=1e-8, max_size=1e6)
    assert stuck.stopped_short
    tolerance = re.search(r"`tolerance=([^`]+)`", stuck.next_step)[1]
    again = refcvar.solve(MODEL, GOAL, tolerance=tolerance, max_size=1e6)
    assert (again.stopped_short, again.next_step) == (False, None)
    assert refcvar.solve(MODEL, GOAL, tolerance=1e-8, max_size=4e6).lower > stuck.lower


@pytest.mark.parametrize("broken", [0, 1], ids=["cvar", "mean"])
def test_an_endless_answer_has_every_figure_when_one_constraint_cannot_be_met(broken):
    """The nearest policy is `sure` for the CVaR, and `toss` for the mean."""
    goal = [CVaR(confidence=0.9, bound=[1.2, 3][broken]), refcvar.Mean(bound=[3, 0.9][broken])]
    nearest = refcvar.solve(MODEL, goal)
    assert (nearest.status, nearest.conflict, nearest.exact) == ("infeasible", (broken,), False)
    assert nearest.risks == approx([(1.3, 1.3), (1.9, 1)][broken], rel=1e-3) and "guaranteed" in str(nearest)
