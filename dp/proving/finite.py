"""A proof laid out on a model whose episodes have a last step. The checker works out the values itself."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache

from dp.methods.base import Weights
from dp.methods.rational import RationalMethod
from dp.programme import Objective
from dp.proving.frames import Frame, Move, Values, denominator_of
from dp.proving.stages import Proof, tick_of, way_of
from dp.proving.witnesses import Span
from dp.terms import Term


class FiniteFrame(Frame):
    def __init__(self, proof: Proof) -> None:
        exact = proof.stages[-1].exact
        assert isinstance(exact, RationalMethod)
        self.exact, model, steps, self._way = exact, exact.model, exact.stages.steps, way_of(exact.model)
        unit = Fraction(model.constraint_sign * self._way, model.constraint_cost.levels[0].denominator)
        ends = [(step.least, step.most)[:: self._way] for step in steps]
        super().__init__(proof, unit, tick_of(model), int((self._way * ends[0][1]).max()) * exact.stages.tick)
        self._amount = cache(lambda ticks: model.constraint_sign * ticks * exact.stages.tick)
        self.least = [
            list(zip(step.state.tolist(), map(self._amount, least.tolist()), strict=True))
            for step, (least, _) in zip(steps, ends, strict=True)
        ]
        self._exactly = math.prod(step.denominator for step in steps) * self.start_denominator

    def _witnessed(self, priced: Objective, box: dict[Term, Span], slack: float) -> tuple[int, Values]:
        """Each step rounds away less than 1."""
        whole = denominator_of(priced)
        if not slack:
            return whole * self._exactly, []
        digits = math.ceil(math.log10(2 * len(self.least) + 4) - math.log10(slack) - math.log10(whole))
        return whole * 10 ** max(digits, 0), []

    def moves(self, weights: Weights) -> Iterator[Move]:
        for step, states, spents, actions in self.exact.runs(self.best.candidate, weights, self._way):
            for state, spent, action in zip(states.tolist(), spents.tolist(), actions.tolist(), strict=True):
                yield step, state, self._amount(spent), action

    def attained(self, weights: Weights) -> list[tuple[int, Values]]:
        return [(denominator_of(own) * self._exactly, []) for own, _ in self.proof.attained]
