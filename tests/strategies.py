"""Goals with their brute-force answers."""

from dataclasses import dataclass
from fractions import Fraction

from hypothesis import strategies as st

from dp.goals import BestCVaR, Chance, CVaR
from proofs_check import brute_force
from refcvar.testing.strategies import (
    CONFIDENCES,
    Case,
    one_of_the_fractions,
)


@dataclass(frozen=True)
class Question:
    """A goal with its exact answer, as costs. If it is infeasible, `mean` is the best at the least risk."""

    case: Case
    goal: object
    mean: Fraction
    least_risk: Fraction
    bound: Fraction

    @property
    def feasible(self):
        return self.bound >= self.least_risk


@st.composite
def bounds(draw, frontiers, atoms):
    """Mostly between the least risk and that of the best mean; also on those, on a corner or atom, and outside."""
    least = brute_force.least_risk(frontiers)
    free = min((corners[-1][1], corners[-1][0]) for corners in frontiers)[1]
    between = least + draw(one_of_the_fractions("1/2 1/10 9/10 1/3")) * (free - least)
    corner = draw(st.sampled_from(sorted({risk for corners in frontiers for risk, _ in corners})))
    atom, outside = draw(st.sampled_from(atoms)), (atoms[-1] - atoms[0] or 1) / Fraction(100)
    return draw(st.sampled_from([between, between, between, least, free, corner, atom, least - outside]))


def _question(case, goal, frontiers, bound):
    least = brute_force.least_risk(frontiers)
    return Question(case, goal, brute_force.constrained_optimum(frontiers, max(bound, least)), least, bound)


@st.composite
def cvar_questions(draw, cases):
    case, confidence = draw(cases), draw(CONFIDENCES)
    frontiers = brute_force.cvar_frontiers(case.problem, confidence)
    bound = draw(bounds(frontiers, brute_force.possible_totals(case.problem)))
    return _question(case, CVaR(confidence=confidence, bound=case.constraint_sign * bound), frontiers, bound)


@st.composite
def best_cvar_questions(draw, cases):
    case, confidence = draw(cases), draw(CONFIDENCES)
    frontiers = brute_force.cvar_frontiers(case.problem, confidence)
    return _question(case, BestCVaR(confidence=confidence), frontiers, brute_force.least_risk(frontiers))


@st.composite
def chance_questions(draw, cases):
    case = draw(cases)
    threshold = draw(st.sampled_from(brute_force.possible_totals(case.problem)[::-1]))
    threshold += draw(one_of_the_fractions("0 0 -0.05 1e-20"))
    frontiers = [brute_force.chance_frontier(case.problem, threshold)]
    bound = max(draw(bounds(frontiers, [Fraction(0), Fraction(1)])), 0)
    return _question(case, Chance(threshold=case.constraint_sign * threshold, bound=bound), frontiers, bound)


def questions(cases):
    """Every kind of risk goal, on the given strategy of cases."""
    return cvar_questions(cases) | chance_questions(cases) | best_cvar_questions(cases)
