"""The best mixture of the policies found so far: a small LP, solved in whole numbers from floats or fractions.

    minimise    sum of share[j] * cost[j]
    subject to  sum of share[j] * figure[i, j] <= allowance[i]  for each constraint i,   sum of share[j] = 1

Near the optimum the policies differ in their last digits, and a chance may be 1e-100 beside a cost of 1e9. An exact
simplex method minds neither, and with so few rows it is quicker than a call to a library.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from operator import mul
from typing import Any, NamedTuple

_VIOLATION = math.inf  # The variable that every constraint may lean on, at a price above any cost.


class Mix(NamedTuple):
    """The `shares` of the policies, by number. `prices[0]` is 1, and the others are the constraints' multipliers.

    Where no mixture is feasible, `cost` is infinite and `prices[0]` is 0: at those prices every policy is in breach.
    """

    cost: Any
    shares: dict[int, Any]
    prices: tuple[Any, ...]


class Master:
    """Results are fractions if `exactly`, and otherwise the nearest floats."""

    def __init__(self, allowance: Sequence[Any], *, exactly: bool = False) -> None:
        self._allowance, self._size = [number.as_integer_ratio() for number in allowance], len(allowance) + 1
        self._ratio = Fraction if exactly else _quotient
        # A column is (cost, 1, figures less allowances) times a whole number. The first are the slacks.
        self._columns = [(0, [int(row == slack) for row in range(self._size)]) for slack in range(self._size)]
        # The inverse of the basis is `_inverse / _determinant`, which keeps every entry whole (Edmonds).
        self._inverse, self._determinant = [list(column) for _, column in self._columns], 1
        self._basis: list[Any] = list(range(self._size))

    def add(self, figures: Sequence[Any]) -> None:
        """A policy's cost, and then its figure in each constraint."""
        ratios = [number.as_integer_ratio() for number in figures]
        scale = math.lcm(*[ratio[1] for ratio in ratios + self._allowance])
        cost, *scaled = (top * (scale // bottom) for top, bottom in ratios)
        allowed = [top * (scale // bottom) for top, bottom in self._allowance]
        column = [scale, *map(int.__sub__, scaled, allowed)]
        self._columns.append((cost, column))
        if len(self._columns) == self._size + 1:
            self._pivot(self._size, 0, column)
            self._lean([abs(a) + abs(b) or scale for a, b in zip(scaled, allowed, strict=True)])

    def _lean(self, sizes: list[int]) -> None:
        """Make the first policy feasible, by a violation in proportion to each constraint's size."""
        row = min(range(1, self._size), key=lambda row: Fraction(self._inverse[row][0], sizes[row - 1]), default=0)
        if self._inverse[row][0] < 0:
            self._pivot(_VIOLATION, row, self._in_basis([0, *(-size for size in sizes)]))

    def solve(self) -> Mix:
        while (entering := self._entering(duals := self._duals())) is not None:
            direction = self._in_basis(self._columns[entering][1])
            self._pivot(entering, self._leaving(direction), direction)
        policies = [(row, own) for row, own in zip(self._inverse, self._basis, strict=True) if own != _VIOLATION]
        shares = {
            own - self._size: self._ratio(row[0] * self._columns[own][1][0], self._determinant)
            for row, own in policies
            if own >= self._size and row[0]
        }
        if _VIOLATION in self._basis:
            largest = -min(duals[1:])
            return Mix(math.inf, shares, (0, *(self._ratio(-dual, largest) for dual in duals[1:])))
        cost, *prices = (self._ratio(dual, self._determinant) for dual in duals)
        return Mix(cost, shares, (1, *(0 - price for price in prices)))

    def _duals(self) -> list[int]:
        if _VIOLATION in self._basis:
            return self._inverse[self._basis.index(_VIOLATION)]
        costs = [self._columns[own][0] for own in self._basis]
        return [sum(map(mul, costs, column)) for column in zip(*self._inverse, strict=True)]

    def _entering(self, duals: list[int]) -> int | None:
        """Bland's rule, newest first, which cannot cycle."""
        on_cost = 0 if _VIOLATION in self._basis else self._determinant
        for number in range(len(self._columns) - 1, 0, -1):
            cost, column = self._columns[number]
            if on_cost * cost < sum(map(mul, duals, column)):
                return number
        return None

    def _leaving(self, direction: list[int]) -> int:
        first, *others = (row for row in range(self._size) if direction[row] > 0)
        for row in others:
            lead = self._inverse[first][0] * direction[row] - self._inverse[row][0] * direction[first]
            if lead > 0 or (lead == 0 and self._basis[row] > self._basis[first]):
                first = row
        return first

    def _in_basis(self, column: list[int]) -> list[int]:
        return [sum(map(mul, row, column)) for row in self._inverse]

    def _pivot(self, entering: float, leaving: int, direction: list[int]) -> None:
        pivot, kept = direction[leaving], self._inverse[leaving]
        sign = 1 if pivot > 0 else -1
        self._inverse = [
            [sign * (pivot * own - step * other) // self._determinant for own, other in zip(row, kept, strict=True)]
            for row, step in zip(self._inverse, direction, strict=True)
        ]
        self._inverse[leaving] = [sign * entry for entry in kept]
        self._determinant, self._basis[leaving] = abs(pivot), entering


def _quotient(top: int, bottom: int) -> float:
    return top / bottom
