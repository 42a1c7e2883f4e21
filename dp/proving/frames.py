"""The augmented model as a checker sees it, and a proof's policies and witnesses laid out on it.

Amounts are of the tracked total, in the user's units.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from dp.methods.base import Weights
from dp.numerics.exact import Multiples
from dp.programme import Objective
from dp.proving.stages import Proof, Stage
from dp.proving.witnesses import Span, Witness
from dp.terms import Term

Values = list[tuple[int, Fraction, int]]  # A state, an amount spent, and the value there.
Move = tuple[int, int, Fraction, int]  # In a step and a state, from an amount spent on, an action.


class Pass(NamedTuple):
    """Its prices are large enough for whole numbers to serve. Its box has a span for each CVaR."""

    prices: list[Fraction]
    cap: Fraction
    box: list[Span]
    shifts: list[Fraction]
    values: Values


def free_terms(sums: Sequence[Objective]) -> list[Term]:
    return list(dict.fromkeys(term for own in sums for _, term in own if term.has_free_level))


class Frame(ABC):
    """Totals count in multiples of `unit`, which points the way that they are followed. Past `cap`, no level lies."""

    least: list[list[tuple[int, Fraction]]]

    def __init__(self, proof: Proof, unit: Fraction, tick: Fraction, most: Fraction | None) -> None:
        """No total is more than `most` in the unit's direction, if episodes have a last step."""
        self.proof, self.unit, self.tick, self.way = proof, unit, tick, 1 if unit > 0 else -1
        last = proof.stages[-1]
        assert last.best
        self.model, self.best, self.nu = last.exact.model, last.best, last.exact.level(last.best.candidate)
        self.start_denominator = Multiples.of(self.model.start.values()).denominator
        self.witnesses = [[*stage.witnesses, *self._past_bounds(stage)] for stage in proof.stages]
        extents = [self._extent(*both, most) for both in zip(proof.stages, self.witnesses, strict=True)]
        self.cap = max(own := self._past(self.nu.items()), *extents, key=lambda cap: self.way * cap)
        self.policy_cap = self.cap if self.model.endless else own

    def _past(self, levels: Iterable[tuple[Term, Fraction | None]]) -> Fraction:
        """The first amount that is past these levels, which are costs."""
        ticks = (math.floor(self._along(term, level) / self.tick) + 1 for term, level in levels if level is not None)
        return self.way * self.tick * max(ticks, default=0)

    def _cap_of(self, witness: Witness) -> Fraction:
        stages = self.proof.stages  # A quantile's row is stated at the next stage's threshold.
        fixed = [(t, t.fixed_level) for stage in stages for t in stage.exact.penalties if not t.has_free_level]
        return self._past(
            fixed + [(term, end) for term, span in witness.box.items() for end in (*span, *witness.others)]
        )

    def _extent(self, stage: Stage, witnesses: list[Witness], most: Fraction | None) -> Fraction:
        """Totals past it need no witness, or have one whose box is open on that side."""
        caps, axes = [self._cap_of(witness) for witness in witnesses], self._axes(stage)
        is_open = len(axes) == 1 and any(one.box[axes[0]][axes[0].sign == self.way] is None for one in witnesses)
        if most is not None and axes and not is_open:
            caps.append(self._past((t, self._along(t, Fraction(min(self._bound(stage, t), most)))) for t in axes))
        return max(caps, key=lambda cap: self.way * cap, default=Fraction(0))

    def _along(self, term: Term, level: Fraction) -> Fraction:
        return self.way * term.sign * level

    @staticmethod
    def _axes(stage: Stage) -> list[Term]:
        return free_terms([own for own, _ in stage.rows])

    def _bound(self, stage: Stage, term: Term) -> Fraction | float:
        """A level past this one breaks a row by itself."""
        bounds = (bound / own[0][0] for own, bound in stage.rows if [term] == [summand for _, summand in own])
        return min(bounds, default=math.inf) if term.sign == self.way else math.inf

    def _past_bounds(self, stage: Stage) -> Iterator[Witness]:
        """The checker sees that for itself only on the side of the cap."""
        for index, (((weight, term), *others), bound) in enumerate(stage.rows):
            if term.has_free_level and not others and term.sign != self.way:
                box: dict[Term, Span] = dict.fromkeys(self._axes(stage), (None, None))
                box[term] = (math.floor(bound / weight / self.tick) + 1) * self.tick, None
                yield Witness(tuple(Fraction(row == index) for row in range(len(stage.rows))), box, [], 0.0)

    def passes(self, number: int) -> Iterator[Pass]:
        """Those of a stage's witnesses."""
        stage = self.proof.stages[number]
        for witness in self.witnesses[number]:
            (prices, box, others, slack), shifts = witness, [Fraction(0)]
            if others:
                ((term, (level, _)),) = box.items()
                levels = [one for one in (level, *others) if one is not None]
                top = max(levels, key=lambda one, term=term: self._along(term, one))  # type: ignore[misc]
                box, shifts = {term: (top, top)}, sorted(term.sign * (top - one) for one in levels)
            priced = tuple(
                (price * weight, term)
                for price, (own, _) in zip(prices, stage.rows, strict=True)
                for weight, term in own
                if price
            )
            scale, values = self._witnessed(priced, box, slack)
            spans = [self._shown(term, box[term]) for term in self._axes(stage)]
            cap = self.cap if self.model.endless else self._cap_of(witness)
            yield Pass([price * scale for price in prices], cap, spans, shifts, values)

    def _shown(self, term: Term, span: Span) -> Span:
        """With the end that is farther from the cap first."""
        first, second = (end and term.sign * end for end in span[:: term.sign * self.way])
        return first, second

    @abstractmethod
    def _witnessed(self, priced: Objective, box: dict[Term, Span], slack: float) -> tuple[int, Values]:
        """What to multiply the prices by, and the values at the new prices."""

    @abstractmethod
    def moves(self, weights: Weights) -> Iterator[Move]:
        """Of the mixture's policy that these weights found."""

    @abstractmethod
    def attained(self, weights: Weights) -> list[tuple[int, Values]]:
        """For each row that the mixture meets, a price and that policy's values of the row's negative."""


def denominator_of(priced: Objective) -> int:
    return math.lcm(*((weight / part).denominator for weight, term in priced for part in (1, term.tail)))
