"""Problems that have a saddle point with a binding constraint, and the exact checks that they do."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from hypothesis import strategies as st

import refcvar
from dp.evaluate import Walk
from dp.lp import OccupationLP
from dp.programme import Programme
from dp.unroll import unroll
from refcvar.testing.strategies import one_of_the_fractions


@dataclass(frozen=True)
class Saddle:
    """A model of costs and a goal. Each state belongs to one step."""

    model: refcvar.Model
    goal: refcvar.CVaR | refcvar.Chance

    @cached_property
    def solution(self):
        return refcvar.solve(self.model, self.goal)

    @cached_property
    def neutral(self):
        return refcvar.solve(self.model, refcvar.Neutral()).policy

    @cached_property
    def uniform(self):
        legal = self.model.legal
        return legal / legal.sum(axis=1, keepdims=True).clip(min=1)

    @cached_property
    def tightness(self):
        """How far the risk-neutral optimum is past the bound."""
        return self.goal.risk(refcvar.evaluate(self.model, self.neutral).law) - float(self.goal.bound)

    def by_state(self, policy):
        """`probabilities[state, action]` of a policy that needs only the state. Uniform where it has no answer."""
        table = self.uniform.copy()
        for visit in Walk(self.model, refcvar.StatePolicy(self.uniform)):
            answer = policy.at(visit.step, visit.situations)
            table[visit.situations.state[answer.any(axis=1)]] = answer[answer.any(axis=1)]
        return table

    def value_error(self, policy):
        """`|mean - optimum| + lam |risk - bound|`, exactly: 0 only for a policy that is optimal and on the bound."""
        result = refcvar.evaluate(self.model, policy)
        off_bound = abs(self.goal.risk(result.law) - float(self.goal.bound))
        return abs(result.mean - self.solution.upper) + self.solution.lam * off_bound

    def dual_value(self):
        """The least Lagrangian at the solver's `lam`, over every policy and every `nu`, by linear programming."""
        lp, bound = OccupationLP(unroll(self.model)), float(self.goal.bound)
        lam, forms = self.solution.lam, lp.forms(Programme.of(self.model, self.goal).risk).values()
        return min(lp.minimise(lp.cost + lam * row).value + lam * (constant - bound) for constant, row in forms)


@dataclass(frozen=True)
class Road:
    """Legs that are driven slowly, for a fee, or fast, with a chance of a crash that ends the trip.

    J is a toll for each leg, and then either a crash's `loss` or a parking charge of 0 or 1 by a fair coin. Crashes are
    rarer than the tail of 0.4 and the charge of 1 fills the rest, so all policies share one VaR and no gap can open.
    The fees differ by factors of 3. The bound is the risk of driving fast on the legs that are dearer than `fee`, and
    with probability `share` on the leg that costs `fee`.
    """

    fee_ratios: tuple[Fraction, ...]
    fee: Fraction
    share: Fraction
    crash: Fraction
    loss: Fraction
    toll: Fraction
    discount: Fraction

    def rows(self):
        for leg, ratio in enumerate(self.fee_ratios):
            yield leg, "slow", leg + 1, 1, ratio * self.fee, self.toll
            yield leg, "fast", leg + 1, 1 - self.crash, 0, self.toll
            yield leg, "fast", "end", self.crash, 0, self.loss
        for charge in (0, 1):
            yield len(self.fee_ratios), "slow", "end", Fraction(1, 2), 0, charge

    def saddle(self, chance):
        model = refcvar.from_outcomes(self.rows(), discount=self.discount)
        fast = np.zeros(len(model.states))
        for leg, ratio in enumerate(self.fee_ratios):
            fast[list(model.states).index(leg)] = self.share if ratio == 1 else ratio > 1
        table = np.column_stack([fast if action == "fast" else 1 - fast for action in model.actions])
        law = refcvar.evaluate(model, refcvar.StatePolicy(table)).law
        if chance:
            return Saddle(model, refcvar.Chance(threshold=2, bound=law.tail_probability(2)))
        return Saddle(model, refcvar.CVaR(confidence=0.6, bound=law.cvar(0.6)))


def roads():
    others = st.sampled_from([(Fraction(3), Fraction(1, 3)), (Fraction(1, 3),), (Fraction(3),)])
    return st.builds(
        Road,
        fee_ratios=others.flatmap(lambda ratios: st.permutations([Fraction(1), *ratios])).map(tuple),
        fee=one_of_the_fractions("1 0.2 7"),
        share=one_of_the_fractions("0.4 0.5 0.6"),
        crash=one_of_the_fractions("0.1 0.08 0.06"),
        loss=one_of_the_fractions("4 5 8"),
        toll=one_of_the_fractions("0.1 0.25 0"),
        discount=one_of_the_fractions("0.9 0.95 1"),
    )


def stopping(chance):
    goal = refcvar.Chance(threshold=1.5, bound=0.02) if chance else refcvar.CVaR(confidence=0.95, bound=1.8)
    return Saddle(refcvar.load("stopping"), goal)
