"""What each route counts towards its size limit, and the work that it leaves undone."""

from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

from dp.errors import TooLargeError
from dp.evaluate import evaluate
from dp.evaluate.dense_step import dense_step
from dp.evaluate.moments import Moments
from dp.goals import BestCVaR, Chance, Neutral
from dp.limits import Limits
from dp.methods.lattice.layout import Lattice
from dp.methods.neutral import neutral_optimum
from dp.model.build import from_outcomes
from dp.policy import StatePolicy
from dp.search.levels import Search, least_risks
from dp.search.rows import Rows
from dp.solve import solve
from dp.unroll import first_arrivals, unroll
from tests.dp.methods import lattice_method, unrolled_method


def test_layers_that_have_grown_large_are_counted_up_to_the_horizon():
    model = from_outcomes([("s", "go", "s", Fraction(1, 400), cost) for cost in range(400)], horizon=100)
    with pytest.raises(TooLargeError, match=f"by step 1 .* {400 + 99 * 400**2:,} transitions"):
        unroll(model, limit=10**6)


def test_a_small_first_layer_is_not_counted_up_to_the_horizon():
    rows = [("a", action, "s", 1, 0) for action in range(100)] + [("s", 0, "s", 1, 1)]
    assert len(unroll(from_outcomes(rows, start="a", horizon=50), limit=149).target) == 149


@pytest.mark.parametrize(("last", "horizon", "steps"), [(0, 100, 100), (49, None, 1)])
def test_a_neutral_policy_counts_four_bytes_for_each_state_and_each_step_that_matters(last, horizon, steps):
    rows = [(x, "go", x + 1, 1, 1) for x in range(49)] + [(49, "go", last, 1, 1)] * (last == 0)
    model = from_outcomes(rows, start=0, horizon=horizon)
    assert solve(model, Neutral(), max_size=2 * 50 * steps).status == "optimal"
    with pytest.raises(TooLargeError):
        solve(model, Neutral(), max_size=2 * 50 * steps - 1)


@pytest.mark.parametrize("discount", [0.5, 1 - Fraction(1, 10**400)])
def test_the_rounds_of_value_iteration_count(discount):
    with pytest.raises(TooLargeError):
        neutral_optimum(from_outcomes([("s", "go", "s", 1, 1)], discount=discount), Limits(100))


def test_an_evaluation_past_its_limit_is_refused():
    model = from_outcomes([("s", "go", "end", 0.1, cost) for cost in range(10)], discount=0.5)
    with pytest.raises(TooLargeError):
        evaluate(model, StatePolicy([[1], [0]]), limit=9)


@pytest.mark.parametrize(
    ("moves", "dense"), [([("a", cost) for cost in range(100)], True), ([("a", 0), ("a", 1), ("b", 10**6)], False)]
)
def test_a_step_is_dense_only_if_its_totals_are(moves, dense):
    rows = [("s", "go", after, Fraction(1, len(moves)), cost) for after, cost in moves]
    model = from_outcomes([*rows, ("a", "go", "b", 1, 0), ("b", "go", "end", 1, 0)], start="s")
    here, moments = first_arrivals(model).going, Moments(np.ones(1), np.zeros(1), np.zeros(1))
    assert (dense_step(model, 0, here, moments, np.ones((1, 1)), spend=True, limit=1000) is not None) == dense


def test_there_is_no_exact_lattice_for_totals_that_floats_cannot_count():
    rows = [("s", "go", "s", 0.5, 1), ("s", "go", "s", 0.5, 2**52)]
    assert Lattice.of(from_outcomes(rows, horizon=3), Limits()) is None


def test_the_lattice_for_the_best_cvar_stops_short_of_a_far_total():
    unit = Fraction(1, 10**9)
    rows = [("s", "safe", "end", 1, unit), ("s", "risky", "end", 0.5, 0), ("s", "risky", "end", 0.5, 10**5 * unit)]
    best = solve(from_outcomes(rows), BestCVaR(confidence=0.8), route="lattice", max_size=10**5)
    assert best.risk == approx(1e-9, abs=0)


def noting(method):
    """The candidates that the method sweeps from now on."""
    swept, sweep = [], method.sweep
    method.sweep = lambda candidate, weights: swept.append(candidate) or sweep(candidate, weights)
    return swept


def test_a_candidate_past_the_least_risk_is_not_swept():
    model = from_outcomes([("s", "go", "end", 0.5, total) for total in (0, 1)] + [("s", "no", "end", 1, 2)])
    swept = noting(method := unrolled_method(model, BestCVaR(confidence=0.25)))
    assert least_risks(method)[0] == approx(2 / 3)
    assert 2 not in swept


def test_a_gap_saves_sweeps_and_still_bounds_the_optimum():
    """An arm that fails with probability `p` costs `(1 - p)^2`."""
    chances = [Fraction(k, 1000) for k in range(1, 1000)]
    rows = [("s", k, "end", q, (1 - p) ** 2, lost) for k, p in enumerate(chances) for q, lost in ((p, 1), (1 - p, 0))]
    method = unrolled_method(from_outcomes(rows), Chance(threshold=1, bound=0.3))
    rows, swept = Rows.of(method, method.programme), noting(method)
    rough, few = Search(rows, rows.allowance, gap=0.05).run(), len(swept)
    assert Search(rows, rows.allowance).run().best.value == approx(0.49)
    assert 0.44 <= rough.lower_bound <= 0.49 < rough.best.value <= 0.54
    assert few < len(swept) - few


def test_a_transition_of_the_neutral_solver_counts_for_less_than_a_triple():
    model = from_outcomes([("s", "go", "s", Fraction(1, 200), cost) for cost in range(200)], horizon=10)
    assert solve(model, Neutral(), max_size=1000).mean == approx(995)


def test_an_evaluation_counts_only_the_outcomes_that_are_played():
    model = from_outcomes([("s", action, "end", 1, action) for action in range(100)], discount=0.5)
    assert evaluate(model, StatePolicy([np.eye(100)[99], np.zeros(100)]), limit=10).mean == 99


def test_no_step_is_dense_once_floats_cannot_count_its_totals():
    model = from_outcomes([("s", "go", "s", 0.5, 2**52 + cost) for cost in (0, 1)], horizon=3)
    here, moments = first_arrivals(model).going, Moments(np.ones(1), np.zeros(1), np.zeros(1))
    steps = [dense_step(model, step, here, moments, np.ones((1, 1)), spend=True, limit=1000) for step in (0, 1)]
    assert [step is None for step in steps] == [False, True]


@pytest.mark.parametrize(("states", "outcomes"), [(50, 1), (1, 500)])
def test_a_lattice_with_too_many_rows_or_transitions_is_refused_while_it_is_listed(states, outcomes):
    rows = [(x, "go", x, Fraction(1, outcomes), cost) for x in range(states) for cost in range(1, outcomes + 1)]
    model = from_outcomes(rows, start=dict.fromkeys(range(states), Fraction(1, states)), horizon=10)
    with pytest.raises(TooLargeError, match="a table of 10 steps"):
        _ = Lattice.of(model, Limits(2000)).total_range


@pytest.mark.parametrize(("totals", "actions", "step"), [(100, 1000, 2), (11, 9091, 1)])
def test_only_a_layer_of_over_100_000_transitions_is_counted_up_to_the_horizon(totals, actions, step):
    rows = [("a", cost, "s", 1, cost) for cost in range(totals)] + [("s", k, "s", 1, 1) for k in range(actions)]
    with pytest.raises(TooLargeError, match=f"by step {step} "):
        unroll(from_outcomes(rows, start="a", horizon=10), limit=150_000)


def test_value_iteration_runs_until_the_discount_leaves_only_rounding():
    """2^-52 is the first power of a half below 4e-16."""
    rows = [("s", "go", "s", 1, 1)]
    assert solve(from_outcomes(rows, discount=1e-10), Neutral()).upper == approx(1)
    with pytest.raises(TooLargeError, match="over 52 steps"):
        neutral_optimum(from_outcomes(rows, discount=0.5), Limits(100))


def test_a_candidate_counts_as_a_hundred_triples():
    model = from_outcomes([("s", "go", "end", Fraction(1, 3), cost) for cost in (0, 1, 999)])
    assert lattice_method(model, BestCVaR(confidence=0.5)).size == 100 * 1000
