"""The optimum of a list of terms, against closed forms and against the frontiers, which mix no policies by an LP."""

from fractions import Fraction

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from proofs_check import brute_force
from proofs_check.brute_force import Measure, Problem, Row, optimum
from refcvar.testing.strategies import CONFIDENCES, cases

ARMS = [("safe", "1", 2), ("risky", "0.9", 0), ("risky", "0.1", 10)]
TWO_ARM = Problem(tuple(Row("s", a, "end", *map(Fraction, (p, c, c))) for a, p, c in ARMS), {"s": Fraction(1)})
MEAN = Measure("mean", lambda row: row.cost)


def risk(kind, parameter):
    return Measure(kind, lambda row: row.constraint_cost, Fraction(parameter))


@pytest.mark.parametrize(
    ("objective", "constraints", "expected"),
    [
        (MEAN, [(risk("cvar", "0.8"), 4)], ("3/2", "3/2")),
        (MEAN, [(risk("cvar", "0.8"), 4), (risk("reaches", 10), "0.02")], ("9/5", "9/5")),
        (MEAN, [(risk("exceeds", 10), 0)], (1, 1)),
        (risk("cvar", "0.8"), [(MEAN, "1.75")], (3, "7/4")),
        (risk("quantile", "0.95"), [], (2, "3/2")),
        (risk("quantile", "0.9"), [], (0, 1)),
        (MEAN, [(risk("cvar", "0.8"), 4), (MEAN, "1.4")], None),
    ],
)
def test_two_arm_by_hand(objective, constraints, expected):
    """Playing risky with probability q has mean 2 - q, CVaR min(2 + 4q, 10 - 5q), and a chance q / 10 of 10."""
    found = optimum(TWO_ARM, [(1, objective)], [(measure, Fraction(bound)) for measure, bound in constraints], MEAN)
    assert found == (expected and tuple(map(Fraction, expected)))


@given(cases(), CONFIDENCES, st.data())
def test_one_bound_gives_the_optimum_of_the_frontiers(case, confidence, data):
    problem = case.problem._replace(horizon=2, start={0: Fraction(1)})
    assume(len(brute_force.deterministic_policies(problem)) <= 60)
    frontiers = brute_force.cvar_frontiers(problem, confidence)
    bound = data.draw(st.sampled_from(brute_force.possible_totals(problem))) + Fraction(1, 7)
    found = optimum(problem, [(1, MEAN)], [(risk("cvar", confidence), bound)])
    assert (found and found[0]) == brute_force.constrained_optimum(frontiers, bound)
