"""Risk measures against their definitions, at atoms and ties."""

from fractions import Fraction
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from dp.errors import InputError
from dp.law import Law
from proofs_check import brute_force
from tests.strategies import CONFIDENCES, laws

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
