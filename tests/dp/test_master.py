"""The best mixture of listed policies, against HiGHS and against duality in fractions."""

import math
from fractions import Fraction
from operator import mul

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

from dp.search.master import Master

# So few values make ties, and degenerate bases, common.
FIGURES = st.integers(-4, 4).map(lambda number: Fraction(number, 2))


@st.composite
def problems(draw):
    count = draw(st.integers(0, 3))
    policy = st.lists(FIGURES, min_size=count + 1, max_size=count + 1)
    return draw(st.lists(policy, min_size=1, max_size=7)), draw(policy)[1:]


@given(problems())
def test_each_policy_added_gives_the_optimum_with_prices_that_prove_it(problem):
    policies, allowance = problem
    master = Master(allowance, exactly=True)
    for count, policy in enumerate(policies, 1):
        master.add(policy)
        (cost, shares, prices), (costs, *figures) = master.solve(), np.array(policies[:count], float).T
        limits = (figures, list(map(float, allowance))) if allowance else (None, None)
        highs = linprog(costs, *limits, np.ones((1, count)), [1])
        dual = min(sum(map(mul, prices, one)) for one in policies[:count]) - sum(map(mul, prices[1:], allowance))
        assert min(prices) >= 0
        if not highs.success:
            assert cost == math.inf and prices[0] == 0 and dual > 0
            continue
        mixed = [sum(share * policies[j][i] for j, share in shares.items()) for i in range(len(policy))]
        assert cost == dual == mixed[0] == approx(highs.fun, abs=1e-9)
        assert sum(shares.values()) == 1 and all(own <= most for own, most in zip(mixed[1:], allowance, strict=True))


def test_a_tiny_chance_beside_a_huge_cost_keeps_its_digits():
    master = Master([1e-100])
    master.add([1e9, 0.0])
    master.add([0.0, 4e-100])
    assert master.solve() == (7.5e8, {0: 0.75, 1: 0.25}, (1, approx(2.5e108)))
