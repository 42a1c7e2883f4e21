"""A guaranteed bracket on one policy's risk, where its law is out of reach.

A policy that does not read `spent` turns the model into a Markov chain. That is a model with one action, so its least
risk is the policy's risk, and a refinement encloses it.
"""

import dataclasses
from fractions import Fraction

import numpy as np

from dp.errors import TooLargeError
from dp.evaluate.chain import chain_of
from dp.law import Law
from dp.limits import Limits
from dp.model import Model
from dp.numerics.arrays import Bracket
from dp.policy import Policy, is_stationary
from dp.programme import Programme
from dp.search.answer import Answer
from dp.search.brackets.refinement import Refinement
from dp.search.brackets.width import Width
from dp.terms import ChanceTerm, TailTerm

# An endless chain that needs the step is cut where the discount is this share of the tolerance.
_CUT_SHARE, _LEAST_CUT = 1e-3, 1e-12


class Chain:
    """A policy's chain, whose totals are within `margin` of the true ones."""

    def __init__(self, model: Model, policy: Policy, tolerance: float, limits: Limits) -> None:
        self.model, self.tolerance, self.limits = model, tolerance, limits
        steps, self.margin = model.longest_episode, Fraction(0)
        if model.endless and not is_stationary(policy):
            steps = model.clock.steps(max(_CUT_SHARE * tolerance, _LEAST_CUT))
            largest = np.abs(model.constraint_cost.floats).max()
            self.margin = Fraction(largest * model.clock.remainder(steps) * (1 + 1e-6))
        self._chain = chain_of(model, policy, steps, limits)

    def risk(self, term: TailTerm) -> tuple[Bracket, bool]:
        """A bracket in the user's units, and whether it closed to the tolerance."""
        if self._chain.longest_episode == 0:  # The policy stays for ever where nothing is spent.
            return (term.of_law(Law([0], [1])),) * 2, True
        own = dataclasses.replace(term, total=self._chain.constraint_name, sign=term.sign * self.model.constraint_sign)
        if isinstance(own, ChanceTerm):
            moved = (dataclasses.replace(own, threshold=own.threshold - side * self.margin) for side in (-1, 1))
            brackets = [self._least(one) for one in dict.fromkeys(moved)]
            low, high = max(brackets[0][0], 0.0), min(brackets[-1][1], 1.0)
        else:
            low, high = np.add(self._least(own), [-float(self.margin), float(self.margin)]).tolist()
        closed = Width.of(self._programme(own), self.tolerance).closes((low, high))
        low, high = sorted(map(term.shown, (low, high)))
        return (low, high), closed

    def _programme(self, term: TailTerm) -> Programme:
        return Programme.on(self._chain, ((Fraction(1), term),), (), 1)

    def _least(self, term: TailTerm) -> Bracket:
        tolerance = self.tolerance * (1 - 10 * _CUT_SHARE * bool(self.margin))
        found = Refinement(self._programme(term), tolerance, self.limits).answer()
        if not isinstance(found, Answer):
            raise TooLargeError("the policy's chain is too large to follow")
        return found.optimum
