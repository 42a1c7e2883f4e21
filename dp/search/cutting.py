"""The multipliers at one choice of levels, by column generation, in floats or in fractions.

A sweep at some prices finds the deterministic policy with the least Lagrangian: one line under the concave dual. The
master mixes the lines so far, and its duals price the next sweep. Once that gains nothing, the mixture is optimal.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from operator import mul, sub
from typing import Any, NamedTuple

from dp.law import TIE
from dp.search.master import Master, Mix

Prices = tuple[Any, ...]  # Of the objective, which is 1 or 0, and of each constraint.
FIRST_STRIDE, _LAST_STRIDE = 1.03, 100
_NUDGE = 1 + Fraction(1, 10**7)  # A guess in fractions is the answer in floats.


class Line(NamedTuple):
    """The policy that a sweep found at `weights`, with its `figures` for the method's terms and the LP's `rows`."""

    prices: Prices | None
    weights: tuple[Any, ...]
    figures: Sequence[Any]
    rows: Sequence[Any]


class Mixture(NamedTuple):
    """At one candidate, each of the `lines` is followed with its share. `value` is the objective."""

    candidate: int
    lines: list[Line]
    shares: list[Any]
    prices: Prices
    value: Any

    @property
    def policies(self) -> list[tuple[tuple[Any, ...], Any]]:
        """The weights that found each line, with its share, the greatest first."""
        return sorted(zip((line.weights for line in self.lines), self.shares, strict=True), key=lambda pair: -pair[1])

    @property
    def figures(self) -> list[Any]:
        return [sum(map(mul, self.shares, column)) for column in zip(*(one.figures for one in self.lines), strict=True)]


class Cutting:
    """`allowance[0]` is taken off the objective, and the others bound the constraints. A `guess` saves sweeps.

    The first prices after the guess are `stride` times as high or as low.
    """

    def __init__(
        self,
        candidate: int,
        allowance: Sequence[Any],
        guess: Prices,
        *,
        stride: float = FIRST_STRIDE,
        exactly: bool = False,
    ) -> None:
        self.candidate, self.allowance, self.exactly, self.settled = candidate, allowance, exactly, False
        self.lines: list[Line] = []
        self._master, self._guess, self._mix = Master(allowance[1:], exactly=exactly), guess, Mix(math.inf, {}, guess)
        self._stride = math.inf if not any(guess[1:]) else _NUDGE if exactly else stride
        self._halved: Prices | None = None

    def add(self, lines: Sequence[Line]) -> None:
        for line in lines:
            self.lines.append(line)
            self._master.add(line.rows)
        before, self._mix = self._mix, self._master.solve()
        if before.shares and lines[-1].prices == before.prices:
            self.settled = self._gains_nothing(lines[-1], self.lines[next(iter(before.shares))])
        self.settled |= any(line.prices == self._mix.prices for line in self.lines)

    def _gains_nothing(self, line: Line, mixed: Line) -> bool:
        """At the master's prices, all the lines that it mixes have one Lagrangian."""
        prices = line.prices or ()
        gain = sum(price * (old - new) for price, old, new in zip(prices, mixed.rows, line.rows, strict=True))
        return bool(gain <= (0 if self.exactly else 1e-2 * TIE * sum(map(abs, map(mul, prices, line.rows)))))

    @property
    def mixture(self) -> Mixture | None:
        """The best so far, or None while none is feasible."""
        if self._mix.cost == math.inf:
            return None
        lines, shares = [self.lines[number] for number in self._mix.shares], list(self._mix.shares.values())
        return Mixture(self.candidate, lines, shares, self._mix.prices, self._mix.cost - self.allowance[0])

    @property
    def prices(self) -> Prices:
        """The master's. Once it is settled, they prove the optimum, or that no mixture is feasible."""
        return self._mix.prices

    def next_prices(self) -> Prices:
        """The master's, but for two kinds of trial that usually land nearer the optimum."""
        if not self.lines:
            return self._guess
        return self._further_from_the_guess() or self._halfway() or self._mix.prices

    def _further_from_the_guess(self) -> Prices | None:
        """Until the guess is bracketed, the master would go all the way to a price of 0 or infinity."""
        last, prices = self.lines[-1], self._mix.prices
        if self._stride > _LAST_STRIDE or not last.prices or not last.prices[0] or (prices[0] and any(prices[1:])):
            return None
        stride, self._stride = self._stride, math.inf if self.exactly else self._stride**4
        rows = zip(last.prices[1:], last.rows[1:], self.allowance[1:], strict=True)
        return 1, *(price * stride if figure > allowed else price / stride for price, figure, allowed in rows)

    def _halfway(self) -> Prices | None:
        """Where several constraints bind, the master's prices swing widely. So go halfway from the best so far."""
        mix = self._mix
        if self.exactly or len(mix.shares) < 3 or not mix.prices[0] or mix.prices == self._halved:
            return None
        if not (priced := [line for line in self.lines if line.prices and line.prices[0]]):
            return None
        self._halved, best = mix.prices, max(priced, key=self._dual_bound).prices or ()
        return 1, *((ours + masters) / 2 for ours, masters in zip(best[1:], mix.prices[1:], strict=True))

    def _dual_bound(self, line: Line) -> Any:
        return sum(map(mul, line.prices or (), map(sub, line.rows, self.allowance)))


def best_mixture(candidate: int, lines: Sequence[Line], allowance: Sequence[Any]) -> Mixture | None:
    """Of these lines alone."""
    cutting = Cutting(candidate, allowance, (1,))
    cutting.add(lines)
    return cutting.mixture
