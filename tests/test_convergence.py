"""Started near a saddle point, the averages of each constrained learner approach it. See docs/convergence.md."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import refcvar
from tests.approach import ROADS, SPSA, STOPPING, Errors, errors_left
from tests.saddles import Saddle, roads, stopping

PURSUES_CHANCE = {"pg-cvar": False, "pg-cc": True, "ac-cvar": False, "ac-cvar-spsa": False, "ac-var": True}
SEEDS = st.integers(0, 2**32)
SHORTER = 100

# The shares of the starting errors that may be left. A lam stuck at its ceiling would leave 0.5.
ON_ROADS = Errors(value=0.3, lam=0.2, nu=0.05)
ON_ROADS_BY_SPSA = Errors(value=0.5, lam=0.25, nu=0.6)  # It resolves nu only to a part of a knot spacing.
ON_STOPPING = Errors(value=0.05, lam=0.4, nu=0.4)  # A run can settle on the next local optimum, nu = 1.185.


def examples(in_a_hundred):
    """A share of the profile's examples. Shrinking would repeat long runs, and a smaller seed explains nothing."""
    count = max(1, settings().max_examples * in_a_hundred // 100)
    return settings(max_examples=count, phases=[Phase.explicit, Phase.generate])


def check_is_a_binding_saddle(saddle):
    best = saddle.solution
    assert saddle.dual_value() == pytest.approx(best.upper, rel=1e-7)
    assert best.lam > 0
    assert saddle.tightness > 0
    # A limit of Boltzmann policies on a table of states.
    assert saddle.value_error(refcvar.StatePolicy(saddle.by_state(best.policy))) < 1e-9


def check_approach(saddle, algorithm, pace, seed, allowed):
    early = errors_left(saddle, algorithm, pace._replace(steps=pace.steps // SHORTER), seed)
    late = errors_left(saddle, algorithm, pace, seed)
    assert late.value < min(allowed.value, early.value)
    assert late.lam < allowed.lam
    assert late.nu < allowed.nu


@examples(20)
@given(roads(), st.booleans())
def test_every_road_has_a_binding_saddle_point(road, chance):
    check_is_a_binding_saddle(road.saddle(chance))


@pytest.mark.parametrize("algorithm", PURSUES_CHANCE)
@examples(5)
@given(road=roads(), seed=SEEDS)
def test_learners_approach_the_saddle_point_of_a_road(algorithm, road, seed):
    saddle = road.saddle(PURSUES_CHANCE[algorithm])
    check_is_a_binding_saddle(saddle)
    check_approach(saddle, algorithm, ROADS, seed, ON_ROADS_BY_SPSA if algorithm == SPSA else ON_ROADS)


@pytest.mark.parametrize("chance", [False, True])
def test_stopping_has_a_binding_saddle_point(chance):
    check_is_a_binding_saddle(stopping(chance))


def test_the_saddle_point_of_stopping_is_the_documented_one():
    best = stopping(chance=False).solution
    assert (best.upper, best.nu, best.lam) == pytest.approx((0.735261, 1.264908, 0.261064), abs=1e-6)


def test_a_duality_gap_is_not_taken_for_a_saddle_point():
    model = refcvar.load("two-arm")
    with pytest.raises(AssertionError):
        check_is_a_binding_saddle(Saddle(model, model.default_goal))


@pytest.mark.parametrize("algorithm", PURSUES_CHANCE)
@examples(1)
@given(seed=SEEDS)
def test_learners_approach_the_saddle_point_of_stopping(algorithm, seed):
    saddle = stopping(PURSUES_CHANCE[algorithm])
    check_approach(saddle, algorithm, STOPPING, seed, ON_STOPPING)
