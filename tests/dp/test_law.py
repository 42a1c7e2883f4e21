"""Risk measures against their definitions, at atoms and ties."""

import math
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from dp.errors import InputError
from dp.law import Law
from proofs_check import brute_force
from refcvar.testing.strategies import CONFIDENCES, laws

SIGNS = st.sampled_from([1, -1])


def as_law(costs, sign):
    return Law([sign * value for value in costs], map(float, costs.values()), sign)


@given(laws(), SIGNS, CONFIDENCES)
def test_var_and_cvar_match_their_definitions_on_and_off_every_tie(costs, sign, drawn):
    law = as_law(costs, sign)
    ties = list(accumulate(costs[value] for value in sorted(costs)))[:-1]
    for confidence in [drawn, *(tie + Fraction(nudge, 10**9) for tie in ties for nudge in (-1, 0, 1))]:
        assert law.var(confidence) == float(sign * brute_force.value_at_risk(costs, confidence))
        assert law.cvar(confidence) == approx(float(sign * brute_force.cvar(costs, confidence)), 1e-12, 1e-13)


@given(laws(), SIGNS)
def test_the_tail_includes_an_atom_on_its_threshold(costs, sign):
    for threshold in (value + Fraction(nudge, 10**30) for value in costs for nudge in (-1, 0, 1)):
        expected = float(brute_force.tail_probability(costs, threshold))
        assert as_law(costs, sign).tail_probability(sign * threshold) == approx(expected, 1e-12, 0)


@given(laws(), SIGNS)
def test_the_moments_match_their_definitions(costs, sign):
    law = as_law(costs, sign)
    assert (law.mean, law.variance) == approx(
        (sign * brute_force.mean(costs), brute_force.variance(costs)), 1e-12, 1e-13
    )


@pytest.mark.parametrize("confidence", [1, -0.1, 95, float("nan")])
def test_a_confidence_out_of_range_is_refused(confidence):
    with pytest.raises(InputError, match="confidence is"):
        Law([1], [1]).cvar(confidence)


@pytest.mark.parametrize("probabilities", [[1], [0.5, 0.25, 0.25], [1.5, -0.5], [0.5, 0.49999], [0.5, float("nan")]])
def test_what_is_no_distribution_is_refused(probabilities):
    with pytest.raises(InputError, match="one probability for each value"):
        Law([1, 2], probabilities)


def test_a_law_is_of_a_cost_and_has_no_atom_without_mass():
    law = Law([-5, 1, 3, 9], [0, 0.75, 0.25, 0])
    assert (list(law.values), law.var(0), law.cvar(0.5)) == ([1, 3], 1, 2)


def test_probabilities_that_nearly_sum_to_one_are_scaled_to_it():
    assert list(Law([0, 1], [0.4999999, 0.4999999]).probabilities) == [0.5, 0.5]


@pytest.mark.parametrize("size", range(1, 25))
def test_rounding_never_takes_a_probability_past_one(size):
    assert 1 - 1e-15 <= Law(range(size), [1 / size] * size).tail_probability(0) <= 1


def test_a_far_and_rare_atom_does_not_blur_the_variance():
    law = Law([-1e17, 1, 3], [1e-60, 0.5, 0.5])
    assert law.variance == approx(1, 1e-12)


def test_a_far_constant_does_not_blur_the_variance():
    law = Law([2**52 + 1, 2**52 + 2], [0.25, 0.75])
    assert law.variance == approx(3 / 16, 1e-12)


@pytest.mark.parametrize("sign", [1, -1])
def test_entropic_risk_of_a_coin(sign):
    law = Law([0, 2], [0.5, 0.5], sign)
    for aversion in (1e-3, 0.5, 3, -2):
        assert law.entropic(aversion) == pytest.approx(1 + sign * math.log(math.cosh(aversion)) / aversion, rel=1e-12)
    assert law.entropic([0, math.inf, -math.inf]).tolist() == [1, 1 + sign, 1 - sign]
    assert law.entropic(1e-12) - 1 == pytest.approx(sign * 5e-13, rel=1e-3, abs=0)
    huge = Law([0, 2e90], [0.5, 0.5], sign)
    assert huge.entropic(5) == pytest.approx(2e90 if sign > 0 else math.log(2) / 5, rel=1e-12)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("scale", [1e-80, 1, 1e80])
@pytest.mark.parametrize("tilted", [0.101, 0.5, 0.999])
def test_evar_is_the_mean_of_the_worst_law_within_a_relative_entropy(sign, scale, tilted):
    radius = tilted * math.log(tilted / 0.1) + (1 - tilted) * math.log((1 - tilted) / 0.9)
    law = Law([0, sign * scale], [0.9, 0.1], sign)
    assert law.evar(-math.expm1(-radius)) == pytest.approx(sign * scale * tilted, rel=1e-9, abs=0)


def test_evar_runs_from_the_mean_to_the_worst_total_above_cvar():
    law, levels = Law([-1e9, 1, 2, 5], [0.1, 0.4, 0.3, 0.2]), np.linspace(0, 0.99, 100)
    assert law.evar([0, 0.81, 0.99]).tolist() == [law.mean, 5, 5]
    assert law.evar(0.8) == pytest.approx(5, rel=1e-12)
    assert law.evar(1e-30) == pytest.approx(law.mean, rel=1e-12)
    assert (law.evar(levels)[1:] >= law.cvar(levels)[1:]).all()
    assert (np.diff(law.evar(levels)) >= 0).all()
    assert Law([3], [1]).evar(0.5) == 3


@pytest.mark.parametrize("name", ["value_at_risk", "var", "cvar", "evar", "entropic", "excess", "tail_probability"])
def test_each_measure_takes_an_array_of_levels(name):
    measure, levels = getattr(Law([0, 0.7, 3], [0.7, 0.2, 0.1]), name), [[0.1, 0.7], [0.9, 0.95]]
    each = [[measure(level) for level in row] for row in levels]
    assert measure(levels).tolist() == measure(np.array(levels)).tolist() == each
    assert type(measure(np.float64(0.5))) is float


def test_a_level_may_be_named():
    law = Law([0, 1], [0.5, 0.5])
    assert (law.var(confidence=0.6), law.value_at_risk(confidence=["1/2", 0.6]).tolist()) == (1, [0, 1])
