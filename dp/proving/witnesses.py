"""Witnesses that no choice of levels does better. Floats rule out the clear cases, and fractions the close ones."""

import math
from collections.abc import Sequence
from fractions import Fraction
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from dp.law import FAINT, TIE
from dp.methods.base import Method
from dp.numerics.arrays import Bools, Floats, smallest
from dp.progress import Tell
from dp.search.cutting import Cutting, Line, Mixture, Prices
from dp.search.rows import Rows
from dp.terms import MeanTerm, Term

Cell = tuple[int, ...]  # The place of each penalty's level. One past the last stands for all that are farther.
Span = tuple[Fraction | None, Fraction | None]
_MOST_SWEEPS, _DIGITS, _GOOD_ENOUGH = 8, 6, 0.75
_MARGIN = 1e-9  # Floats are trusted only where a bound holds by this much, relative to its terms.


class Witness(NamedTuple):
    """At these `prices` on the rows, no policy whose levels are in the `box` meets them all. Spans are in costs.

    The same holds with the box's one span moved to each of the `others`. The bound holds by `slack`, or exactly if 0.
    """

    prices: tuple[Fraction, ...]
    box: dict[Term, Span]
    others: list[Fraction]
    slack: float


class TooFewLevelsError(Exception):
    """A level past those that the method has may do better."""


class Cover:
    """For `rows` on a method in floats, and the same method in fractions. The first row has the bound `value`.

    It is that of the `best` mixture, which improves if a better one turns up. With none, no policy may attain `value`.
    `open_ended` has the terms whose levels go on past the method's, with 1 if they rise and -1 if they fall.
    """

    def __init__(
        self, rows: Rows, exact: Method, best: Mixture | None, value: Fraction, open_ended: dict[Term, int]
    ) -> None:
        self.rows, self.floats, self.exact, self.best, self.value = rows, rows.method, exact, best, value
        self.open_ended, self.terms = open_ended, list[Term](rows.method.penalties)
        self.witnesses: list[Witness] = []
        self._anchors: dict[Term, int] = {}  # Where the farther levels begin, if that is not at the method's last.
        self._guess: Prices = best.prices if best else (1.0,) * len(rows.sums)
        self._open = np.ones(
            [size + (term in open_ended) for term, size in zip(self.terms, self.floats.shape, strict=True)], bool
        )
        for row, bound in zip(rows.sums, (value, *rows.bounds[1:]), strict=True):
            if len(row) == 1 and (term := row[0][1]).has_free_level:  # A CVaR is no better than its level.
                past = self.floats.levels[term].exact.minus(bound / row[0][0]).numerators > 0
                np.moveaxis(self._open, self.terms.index(term), 0)[np.flatnonzero(past)] = False

    def run(self, tell: Tell, outwards: tuple[Term, int] | None = None) -> "Cover":
        """`outwards` is the only penalty, with the direction in which one witness had best cover all far levels."""
        if self.best:
            self._add_exact(tuple(self.floats.places(self.best.candidate)), self.best.prices)
        if outwards and self.best:
            self._reach_out(*outwards, self.best.candidate)
        while len(cells := np.argwhere(self._open)):
            tell(f"witness {len(self.witnesses) + 1}, with {len(cells):,} choices of levels to go")
            index = -1  # A box reaches down from its cell. One sweep for all levels is best aimed near the optimum.
            if self.floats.sweeps_every_level and self.best and self.terms:
                index = int(np.abs(cells[:, 0] - self.best.candidate).argmin())
            cell = tuple(cells[index].tolist())
            if not self._in_floats(cell):
                self._in_fractions(cell)
        return self

    def _reach_out(self, term: Term, direction: int, best: int) -> None:
        """It need only tell totals apart up to where it begins, so the nearer to the optimum the better."""
        levels, distance = self.floats.levels[term].floats, smallest(self.floats.model.constraint_cost.floats)
        beyond, known = (len(levels),), len(self.witnesses)
        self.open_ended, self._open = {term: direction}, np.append(self._open, False)
        while self._open.any() and len(self.witnesses) == known:
            anchor, distance = int(np.searchsorted(levels, levels[best] + direction * distance)), 1.5 * distance
            if not (0 < anchor < len(levels) and distance):
                break
            self._anchors = {term: anchor}
            self._in_floats(beyond)

    def _candidate(self, cell: Cell) -> int:
        places = [
            place if place < size else self._anchors.get(term, (size - 1) * (self.open_ended[term] > 0))
            for term, place, size in zip(self.terms, cell, self.floats.shape, strict=True)
        ]
        return self.floats.candidate(places)

    def _farther(self, cell: Cell) -> dict[Term, int]:
        places = zip(self.terms, cell, self.floats.shape, strict=True)
        return {term: self.open_ended[term] for term, place, size in places if place == size}

    def _linear(self, cell: Cell) -> tuple[list[list[Fraction]], list[Fraction]]:
        """Each row's weights on the method's terms, and what the levels leave of its bound.

        With its level from `a` up, a CVaR is at least `a + E[(J - a)+]`. With it from `b` down, it is at least
        `E[J] + (1 / tail - 1) E[(J - b)+]`.
        """
        candidate, farther, terms = self._candidate(cell), self._farther(cell), self.floats.terms
        matrix, allowance = [list(row) for row in self.rows.exact_matrix], self.rows.exact_allowance(candidate)
        allowance[0] += self.value
        for row, summands in enumerate(self.rows.sums):
            for weight, term in (summand for summand in summands if summand[1] in farther):
                matrix[row][terms.index(term)] -= weight * (1 / term.tail - 1 if farther[term] > 0 else 1)
                if farther[term] < 0:
                    matrix[row][terms.index(MeanTerm(term.total, term.sign))] += weight
                    allowance[row] += weight * self.floats.level(candidate)[term]
        return matrix, allowance

    def _in_fractions(self, cell: Cell) -> None:
        (matrix, allowance), candidate = self._linear(cell), self._candidate(cell)
        guess = 1, *(Fraction(f"{float(min(price, 10**300)):.9g}") for price in self._guess[1:])
        cutting = Cutting(candidate, [allowance[0] - self.value, *allowance[1:]], guess, exactly=True)
        while not cutting.settled:
            weights = _weights(prices := cutting.next_prices(), matrix)
            cutting.add([_line(prices, weights, matrix, self.exact.sweep(candidate, weights).figures[:, 0].tolist())])
        if (found := cutting.mixture) and (found.value < self.value or (found.value == self.value and not self.best)):
            if self._farther(cell):
                raise TooFewLevelsError
            if not self.best:
                raise ArithmeticError("fractions found a policy that floats had ruled out; please report this model")
            self.best, self.value = found, found.value
        self._add_exact(cell, cutting.prices)

    def _add_exact(self, cell: Cell, prices: Prices) -> None:
        prices = tuple(map(Fraction, prices))
        witness, covered = self._boxed(cell, prices, 0.0)
        if self._can_shift(cell, prices):
            matrix = np.array(self.rows.matrix)
            scaled = np.array([float(price / max(prices)) for price in prices])
            slack = self._slacks(cell, scaled, self.floats.sweep(0, tuple(scaled @ matrix)).figures)
            witness, covered = self._shifted(cell, prices, slack)
        self._add(witness._replace(slack=0.0), covered)

    def _add(self, witness: Witness, covered: Bools) -> None:
        self.witnesses.append(witness)
        self._open &= ~covered

    def _in_floats(self, cell: Cell) -> bool:
        """Seek the prices that reach farthest: those that show a CVaR's row to be most in breach, given the others."""
        (matrix, allowance), candidate, sums = self._linear(cell), self._candidate(cell), self.rows.sums
        lead = next((row for row, own in enumerate(sums) if any(term.has_free_level for _, term in own)), 0)
        order = [lead, *(row for row in range(len(sums)) if row != lead)]
        rows, pivot = np.array(matrix, float)[order], self._guess[lead] or 1
        guess = 1, *(float(min(self._guess[row] / pivot, 10**100)) for row in order[1:])
        cutting, found = Cutting(candidate, [float(allowance[row]) for row in order], guess), []
        for _ in range(_MOST_SWEEPS * len(sums)):
            tried = tuple(float(f"{price:.{_DIGITS}g}") for price in cutting.next_prices())
            sweep, prices = (
                self.floats.sweep(candidate, tuple(np.array(tried) @ rows)),
                np.array(tried)[np.argsort(order)],
            )
            slack, place = self._slacks(cell, prices, sweep.figures), candidate - sweep.first
            if slack[place] > 0:
                exactly = tuple(Fraction(repr(price)) for price in prices.tolist())
                can_shift = self._can_shift(cell, exactly)
                found.append(
                    self._shifted(cell, exactly, slack) if can_shift else self._boxed(cell, exactly, slack[place])
                )
            cutting.add([_line(tried, sweep.weights, rows.tolist(), sweep.figures[:, place].tolist())])
            most = mixture.value if (mixture := cutting.mixture) else math.inf
            if (
                most <= 0
                or cutting.settled
                or slack[place] > _GOOD_ENOUGH * most * tried[0]
                or (found and not tried[0])
            ):
                break
        if found:
            self._add(*max(found, key=lambda one: np.count_nonzero(one[1] & self._open)))
            self._guess = self.witnesses[-1].prices if self.witnesses[-1].prices[lead] else self._guess
        return bool(found)

    def _slacks(self, cell: Cell, prices: Floats, figures: Floats) -> Floats:
        """By how much each candidate of a sweep is surely ruled out, in the form that holds for this cell."""
        matrix, allowance = (np.array(part, float) for part in self._linear(cell))
        weights, allowed = prices @ matrix, allowance[:, None]
        if figures.shape[1] > 1 and not self._farther(cell):
            allowed = allowed + (self._offsets - self._offsets[:, cell])
        size = weights @ (np.abs(figures) + self.floats.cancelling[:, None]) + prices @ np.abs(allowed)
        return np.asarray(weights @ figures - prices @ allowed - _MARGIN * size - FAINT / TIE * weights.sum())

    @property
    def _offsets(self) -> Floats:
        """`[row, candidate]`, of a method with one free level."""
        return -np.outer(self._level_weights(self.terms[0]), self.floats.levels[self.terms[0]].floats)

    def _level_weights(self, term: Term) -> list[float]:
        return [float(sum(weight for weight, own in row if own == term)) for row in self.rows.sums]

    def _is_priced(self, term: Term, prices: Sequence[Fraction]) -> bool:
        return any(price and weight for price, weight in zip(prices, self._level_weights(term), strict=True))

    def _can_shift(self, cell: Cell, prices: Sequence[Fraction]) -> bool:
        is_free = self.floats.sweeps_every_level and any(term.has_free_level for term in self.terms)
        return (
            is_free and self.floats.shape[0] > 1 and not self._farther(cell) and self._is_priced(self.terms[0], prices)
        )

    def _shifted(self, cell: Cell, prices: tuple[Fraction, ...], slack: Floats) -> tuple[Witness, Bools]:
        covered, levels = np.zeros_like(self._open), self.floats.levels[self.terms[0]].exact
        covered[: len(slack)] = (slack > 0) & self._open[: len(slack)]
        covered[cell] = True
        others = [levels.fraction(place) for place in np.flatnonzero(covered).tolist() if place != cell[0]]
        least = float(slack[covered[: len(slack)]].min())
        return Witness(prices, {self.terms[0]: (levels.fraction(cell[0]),) * 2}, others, least), covered

    def _boxed(self, cell: Cell, prices: tuple[Fraction, ...], slack: float) -> tuple[Witness, Bools]:
        """Lowering a level by some amount gains no more than that amount. The priced levels share the slack."""
        free = [term for term in self.terms if term.has_free_level]
        priced, farther = [term for term in free if self._is_priced(term, prices)], self._farther(cell)
        box, places = dict[Term, Span](), []
        for term, place in zip(self.terms, cell, strict=True):
            levels, span = self.floats.levels[term], slice(place, place + 1)
            if term not in priced:
                box[term], span = (None, None), slice(None)
            elif term in farther:
                level = self.floats.level(self._candidate(cell))[term]
                box[term] = (level, None) if farther[term] > 0 else (None, level)
                if term in self._anchors:
                    span = slice(self._anchors[term], None) if farther[term] > 0 else slice(self._anchors[term] + 1)
            else:
                rate = slack and float(sum(map(mul, prices, self._level_weights(term))))
                room = slack and 0.99 * slack / len(priced) / rate - _MARGIN * abs(levels.floats[place])
                lowest = place if room <= 0 else int(np.searchsorted(levels.floats, levels.floats[place] - room))
                if len(cell) == 1:  # A box that reaches no farther than it must has the shorter pass.
                    lowest += int(self._open[lowest : place + 1].argmax())
                box[term], span = (
                    (levels.exact.fraction(lowest), levels.exact.fraction(place)),
                    slice(lowest, place + 1),
                )
            places.append(span)
        covered = np.zeros_like(self._open)
        covered[tuple(places)] = True
        return Witness(prices, {term: box[term] for term in free}, [], 0.01 * slack), covered


def _weights(prices: Prices, matrix: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    return tuple(sum(map(mul, prices, column)) for column in zip(*matrix, strict=True))


def _line(prices: Prices, weights: tuple[Any, ...], matrix: Sequence[Sequence[Any]], figures: list[Any]) -> Line:
    return Line(prices, weights, figures, [sum(map(mul, row, figures)) for row in matrix])
