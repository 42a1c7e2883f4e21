"""A programme at each choice of levels, as an LP over a method's figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from operator import mul
from typing import Any

import numpy as np

from dp.law import FAINT, TIE
from dp.methods.base import Method
from dp.numerics.arrays import Floats
from dp.programme import Objective, Programme
from dp.search.cutting import Line, Prices
from dp.terms import MeanTerm, PenaltyTerm, Term


@dataclass(frozen=True, eq=False)
class Rows:
    """Each row is a weighted sum of terms. The first is minimised, and each of the others has a bound.

    A constraint's row is weighted by its tail, so that it bounds the term's expectation itself.
    """

    method: Method
    sums: tuple[Objective, ...]
    bounds: tuple[Fraction, ...]

    @classmethod
    def of(cls, method: Method, programme: Programme) -> "Rows":
        constraints = [((one.term.tail, one.term),) for one in programme.constraints]
        bounds = [one.bound * one.term.tail for one in programme.constraints]
        return cls(method, (programme.objective, *constraints), (Fraction(0), *bounds))

    def then(self, tie_break: MeanTerm, optimum: Fraction) -> "Rows":
        """The best `tie_break` among the policies that attain the optimum."""
        return replace(
            self, sums=(((Fraction(1), tie_break),), *self.sums[1:], self.sums[0]), bounds=(*self.bounds, optimum)
        )

    @cached_property
    def exact_matrix(self) -> list[list[Fraction]]:
        """`[row, term]`: what the term's expectation counts for."""
        return [
            [sum((weight / own.tail for weight, own in row if own == term), Fraction(0)) for term in self.method.terms]
            for row in self.sums
        ]

    @cached_property
    def matrix(self) -> list[list[float]]:
        return [list(map(float, row)) for row in self.exact_matrix]

    def exact_allowance(self, candidate: int) -> list[Fraction]:
        """What the levels leave of each bound, for the row's expectations."""
        level = self.method.level(candidate)
        return [
            bound - sum(weight * term.offset(level[term]) for weight, term in row if term in level)
            for row, bound in zip(self.sums, self.bounds, strict=True)
        ]

    @cached_property
    def allowance(self) -> Floats:
        """`[row, candidate]`. Levels are measured from a constraint's own bound, so nothing cancels near it."""
        method, allowance = self.method, np.empty((len(self.sums), *self.method.shape))
        for own, row, bound in zip(allowance[:, None], self.sums, self.bounds, strict=True):
            free = [(weight, method.levels[term], term) for weight, term in row if term.has_free_level]
            own[:] = float(bound - sum(weight * levels.reference for weight, levels, _ in free))
            for weight, levels, term in free:
                own -= float(weight) * method.along(term, levels.floats)
        allowance = allowance.reshape(len(self.sums), -1)
        for own, (row, bound) in zip(allowance[1:], list(zip(self.sums, self.bounds, strict=True))[1:], strict=True):
            if len(row) == 1 and row[0][0] * self._ceiling(row[0][1]) <= bound:
                own += np.abs(own) + 1  # No policy can break it, so it need never be a tie.
        return allowance

    def _ceiling(self, term: Term) -> Fraction | float:
        """A value that no policy passes, where one is easy to see."""
        model = self.method.model
        if isinstance(term, MeanTerm) and model.discount == 1 and not model.endless:
            costs = model.costs(term.total, term.sign)
            return max(*costs.take([costs.floats.argmax()]).fractions(), Fraction(0)) * model.clock.steps()
        return 1 if isinstance(term, PenaltyTerm) and not term.slope else math.inf

    @cached_property
    def doubt(self) -> Floats:
        """By how much floats may misjudge whether a row is within its allowance."""
        cancelling = np.abs(self.matrix) @ self.method.cancelling
        doubt = self.method.rounding * (np.abs(self.allowance) + cancelling[:, None]) + FAINT / TIE * (
            self.allowance > 0
        )
        doubt[0] = 0
        return doubt

    @property
    def hopeful(self) -> Floats:
        """A figure that seems to be past this is truly past its allowance."""
        return self.allowance + self.doubt

    @property
    def careful(self) -> Floats:
        """A figure that seems to be within this is truly within its allowance."""
        tighter = self.allowance - self.doubt
        return np.where((tighter < 0) & (self.allowance > 0) & (self.doubt < 2 * FAINT / TIE), 0, tighter)

    def weights(self, prices: Prices, *, exactly: bool = False) -> tuple[Any, ...]:
        matrix = self.exact_matrix if exactly else self.matrix
        return tuple(sum(map(mul, prices, column)) for column in zip(*matrix, strict=True))

    def line(self, prices: Prices | None, weights: tuple[Any, ...], figures: Sequence[Any]) -> Line:
        matrix = self.exact_matrix if isinstance(figures[0], Fraction) else self.matrix
        return Line(prices, weights, figures, [sum(map(mul, row, figures)) for row in matrix])
