"""A guaranteed bracket on one policy's risk, where its law is out of reach.

A policy that does not read `spent` turns the model into a Markov chain. That is a model with one action, so its least
risk is the policy's risk, and a refinement encloses it.
"""

import contextlib
import dataclasses
from fractions import Fraction

import numpy as np

from dp.errors import TooLargeError
from dp.evaluate.chain import chain_of
from dp.law import EPSILON, Law
from dp.limits import Limits
from dp.methods.grid.sweeps import Grid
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
_FIRST_TOLERANCE, _FIRST_CELLS = 0.1, 1500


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
        width = Width.of(self._programme(own), self.tolerance)
        if isinstance(own, ChanceTerm):
            width = width._replace(zero=0.0)
            low, high = self._chance(own, width)
        else:
            margin = float(self.margin)
            low, high = np.add(self._least(own, self.tolerance * (0.98 if margin else 1)), [-margin, margin]).tolist()
        return term.shown_bracket((low, high)), width.closes((low, high))

    def _programme(self, term: TailTerm) -> Programme:
        return Programme.on(self._chain, ((Fraction(1), term),), (), 1)

    def _least(self, term: TailTerm, tolerance: float) -> Bracket:
        found = Refinement(dataclasses.replace(self._programme(term), tie_break=None), tolerance, self.limits).answer()
        if not isinstance(found, Answer):
            raise TooLargeError("the policy's chain is too large to follow")
        return found.optimum

    def _chance(self, term: ChanceTerm, width: Width) -> Bracket:
        """With no choice to make, a lower bound on the opposite event is an upper bound, and one of second order."""
        fewer, more = (dataclasses.replace(term, threshold=term.threshold + side * self.margin) for side in (1, -1))
        opposite = ChanceTerm(term.total, -term.sign, -more.threshold, not term.success)
        low, high = self._least(more, max(self.tolerance, _FIRST_TOLERANCE))
        low, cells = max(low, 0.0) * (not self.margin), _FIRST_CELLS
        with contextlib.suppress(TooLargeError):
            while not width.closes((low, high)):
                low, high = (
                    max(low, self._at_least(fewer, cells, high)),
                    min(high, 1 - self._at_least(opposite, cells, high) + EPSILON),
                )
                cells *= 3
        return min(low, high), min(high, 1.0)

    def _at_least(self, term: ChanceTerm, cells: int, scale: float) -> float:
        refinement = Refinement(self._programme(term), self.tolerance, self.limits)
        refinement.upper = scale
        self.limits.check((layout := refinement.layout(cells)).size, "the grid of budgets")
        threshold = np.nextafter(refinement.spans[term][1:], np.inf)
        return float(Grid(layout).start((0.0, 1.0), (0.0,)).bound(threshold)[0])
