"""Random small problems, policies, laws and goals, each with its twin for the brute-force route."""

import zlib
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from hypothesis import strategies as st

from dp.build import from_outcomes
from dp.goals import BestCVaR, Chance, CVaR
from dp.policy import FunctionPolicy
from proofs_check import brute_force
from proofs_check.brute_force import Problem, Row


def one_of_the_fractions(text):
    return st.sampled_from([Fraction(word) for word in text.split()])


COSTS = one_of_the_fractions("0 1 2 -1 5 10 -3 0.1 0.7 0.8 -0.3 2.5 1/3")
WEIGHTS = one_of_the_fractions("1 2 3 4 9")
CONFIDENCES = one_of_the_fractions("0.5 0.8 0.75 0.9 0.25 2/3 0.95 0.1 0")
DISCOUNTS = one_of_the_fractions("1 1 0.5 0.9 0.95")


@dataclass(frozen=True)
class Case:
    """`problem` holds costs. `model` is the same problem as a user writes it, in rewards if `sign` is -1."""

    problem: Problem
    sign: int = 1
    separate: bool = False

    @property
    def constraint_sign(self):
        return 1 if self.separate else self.sign

    @cached_property
    def model(self):
        rows, start, discount, horizon = self.problem
        outcomes = [(*row[:4], self.sign * row.cost, row.constraint_cost)[: 5 + self.separate] for row in rows]
        objective = "cost" if self.sign > 0 else "reward"
        return from_outcomes(outcomes, start=start, horizon=horizon, discount=discount, objective=objective)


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
def distributions(draw, size, weights=WEIGHTS):
    drawn = [draw(weights) for _ in range(size)]
    return [weight / sum(drawn) for weight in drawn]


@st.composite
def cases(draw, costs=COSTS, weights=WEIGHTS):
    """States are 0, 1, ...; the last has no rows. Outcomes may share a next state."""
    size, cyclic, separate = draw(st.integers(1, 3)), draw(st.booleans()), draw(st.booleans())
    rows = []
    for state in range(size):
        # The start always has a choice, and a way out, so that it never counts as an end.
        for action in draw(st.sampled_from(["ab", "abc", "cb"] if state == 0 else ["ab", "ca", "b"])):
            for probability in draw(distributions(draw(st.sampled_from([2, 1, 2, 3])), weights)):
                successor = draw(st.integers(0 if cyclic and rows else state + 1, size))
                cost = draw(costs)
                rows.append(Row(state, action, successor, probability, cost, draw(costs) if separate else cost))
    starts = sorted({0} | draw(st.sets(st.sampled_from([row.next_state for row in rows]), max_size=2)))
    start = dict(zip(starts, draw(distributions(len(starts), weights)), strict=True))
    horizon = draw(st.sampled_from([2, 3, 1] if cyclic else [None, 2, 5]))
    return Case(Problem(tuple(rows), start, draw(DISCOUNTS), horizon), draw(st.sampled_from([1, -1])), separate)


def models():
    return cases().map(lambda case: case.model)


def policies(model):
    """Randomised policies that read the step, the state and what has been spent."""
    return st.integers(0, 2**32).map(lambda seed: FunctionPolicy(scrambled(model, seed)))


def scrambled(model, seed):
    """A batched function whose probabilities, zeros among them, jump with each of its arguments."""

    def row(step, state, spent):
        code = zlib.crc32(f"{seed} {step} {state} {spent + 0.0:.12g}".encode())
        weights = np.array([code >> 2 * action & 3 for action in range(len(model.actions))]) * model.legal[state]
        weights = weights if weights.any() else model.legal[state]
        return weights / weights.sum()

    return lambda step, state, spent: np.array([row(step, *pair) for pair in zip(state, spent, strict=True)])


@st.composite
def laws(draw):
    """A dictionary from values to their probabilities, in fractions."""
    values = draw(st.lists(COSTS, min_size=1, max_size=6, unique=True))
    return dict(zip(values, draw(distributions(len(values))), strict=True))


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
