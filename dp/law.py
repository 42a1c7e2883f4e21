"""The law of a discrete total, and its risk measures."""

import functools
import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Protocol, cast, overload

import numpy as np

from dp.display import BAD, INK, MAIN, MOST_ROWS, axes, frame, html_table
from dp.errors import InputError
from dp.numerics.arrays import Floats
from dp.numerics.exact import Multiples, Number, exact

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

# Probabilities are sums of positive floats, so their relative error is far below this. Closer values are ties.
TIE = 1e-12
SAME = 1e-9  # Bounds on an optimum that are this near, relatively, make it exact.
CANCELLING = 1e4  # A figure whose terms are this many times its size loses digits that matter.
# A positive excess is never stored as less than this, so that it cannot underflow to the 0 that means "impossible".
FAINT = 1e-150
EPSILON = 2.3e-16  # Twice the relative error of one operation, at least.
SUM_TOLERANCE = 1e-6
_ROUNDING = 1e-14
_LARGEST_EXPONENT = 500
_MOST_BARS = 100
_UNDRAWN = 1e-3  # The share of a tail that a plot of many atoms may leave off each end of its axis.


def tail_mass(confidence: Number) -> float:
    """`1 - confidence`, without the rounding error of the subtraction."""
    alpha = exact(confidence, "confidence")
    if not 0 <= alpha < 1:
        raise InputError(f"confidence is {confidence}; give a number from 0 up to 1, such as 0.95 for the worst 5%")
    return float(1 - alpha)


class Measure(Protocol):
    """A number for one level, and an array for an array of levels."""

    @overload
    def __call__(self, level: Number, /) -> float: ...
    @overload
    def __call__(self, levels: list[Any] | tuple[Any, ...] | np.ndarray, /) -> Floats: ...
    @overload
    def __call__(self, **level: Number) -> float: ...
    @overload
    def __call__(self, **levels: list[Any] | tuple[Any, ...] | np.ndarray) -> Floats: ...


def _at_each_level(measure: Callable[["Law", Any], float]) -> Measure:
    @functools.wraps(measure)
    def at_each(law: "Law", *given: Any, **named: Any) -> float | Floats:
        levels = next(iter((*given, *named.values())), 0)
        if isinstance(levels, Number) or not np.ndim(levels):
            return measure(law, *given, **named)
        levels = np.asarray(levels, object if isinstance(levels, list | tuple) else None)
        return np.array([measure(law, level) for level in levels.flat], float).reshape(levels.shape)

    return cast(Measure, at_each)


class Law:
    """The distribution of a total that has finitely many values, with its risk measures.

    The formulas are for a cost `J`. Each measure takes one level, or an array of them.

    Args:
        values: The totals, in the user's units. Equal ones are merged.
        probabilities: One for each value.
        sign: 1 for a cost, whose bad tail is the upper one, and -1 for a reward.

    Attributes:
        values: The distinct totals that can occur, in increasing order.
        probabilities: Their probabilities.
        mean: The expectation.
        variance: The variance.
        std: The standard deviation.

    Raises:
        InputError: The probabilities do not match the values, are negative, or miss a sum of 1 by over 1e-6.

    Examples:
        >>> import refcvar
        >>> law = refcvar.Law([0, 2, 10], [0.5, 0.4, 0.1])
        >>> law
        Law(3 atoms from 0 to 10, mean 1.8)
        >>> law.cvar([0.5, 0.9]).round(9).tolist()
        [3.6, 10.0]
    """

    def __init__(self, values: Multiples | Iterable[Number], probabilities: Iterable[float], sign: int = 1) -> None:
        atoms = values if isinstance(values, Multiples) else Multiples.of(exact(v, "a value") for v in values)
        mass = np.asarray(probabilities if isinstance(probabilities, np.ndarray) else list(probabilities), float)
        if mass.shape != (len(atoms),) or not (mass >= 0).all() or not abs(mass.sum() - 1) <= SUM_TOLERANCE:
            raise InputError("a law needs one probability for each value, none negative, with a sum of 1")
        self.atoms, index = atoms.take(mass > 0).distinct()
        self.values: Floats = self.atoms.floats
        self.probabilities: Floats = np.bincount(index, mass[mass > 0]) / mass.sum()
        self.sign = sign

    def __repr__(self) -> str:
        return f"Law({len(self.values)} atoms from {self.values[0]:g} to {self.values[-1]:g}, mean {self.mean:g})"

    @property
    def mean(self) -> float:
        return float(self.probabilities @ self.values)

    @property
    def variance(self) -> float:
        shifted = self.values - self.values[self.probabilities.argmax()]
        return float(self.probabilities @ (shifted - self.probabilities @ shifted) ** 2)

    @property
    def std(self) -> float:
        return math.sqrt(self.variance)

    @_at_each_level
    def excess(self, nu: float) -> float:
        """`E[max(J - nu, 0)]`: by how much the total is worse than `nu`, on average.

        Args:
            nu: A level of the total.

        Returns:
            A number, or an array for an array of levels.

        Examples:
            >>> import refcvar
            >>> law = refcvar.Law([0, 2, 10], [0.5, 0.4, 0.1])
            >>> law.excess(2)
            0.8
        """
        return float(self.probabilities @ np.maximum(self.sign * (self.values - nu), 0))

    @_at_each_level
    def value_at_risk(self, confidence: Number) -> float:
        """The least `z` with `P(J <= z) >= confidence`. It is also called `var`.

        Args:
            confidence: From 0 up to 1. At 0.95, the tail is the worst 5%.

        Returns:
            A number, or an array for an array of levels.

        Raises:
            InputError: The confidence is out of range.

        Examples:
            >>> import refcvar
            >>> law = refcvar.Law([0, 2, 10], [0.5, 0.4, 0.1])
            >>> law.value_at_risk(0.8)
            2.0
        """
        worst_first = slice(None, None, -self.sign)
        beyond = np.cumsum(self.probabilities[worst_first])[:-1]
        return float(self.values[worst_first][np.searchsorted(beyond, tail_mass(confidence) * (1 + TIE), "right")])

    var = value_at_risk

    @_at_each_level
    def cvar(self, confidence: Number) -> float:
        """The mean of the worst `1 - confidence` of the mass: `VaR + E[max(J - VaR, 0)] / (1 - confidence)`.

        Args:
            confidence: From 0 up to 1. At 0.95, the tail is the worst 5%.

        Returns:
            A number, or an array for an array of levels.

        Raises:
            InputError: The confidence is out of range.

        Examples:
            >>> import refcvar
            >>> law = refcvar.Law([0, 2, 10], [0.5, 0.4, 0.1])
            >>> law.cvar(0.8)
            6.0
        """
        values, shares = self.tail(confidence)
        centre = values[shares.argmax()]
        return float(centre + shares @ (values - centre))

    @_at_each_level
    def entropic(self, aversion: Number) -> float:
        """`log E[exp(aversion * J)] / aversion`.

        Args:
            aversion: 0 gives the mean, and infinity the worst total. It may be below 0.

        Returns:
            A number, or an array for an array of levels.

        Examples:
            >>> import refcvar
            >>> law = refcvar.Law([0, 2, 10], [0.5, 0.4, 0.1])
            >>> law.entropic(float("inf"))
            10.0
        """
        infinite = aversion in (math.inf, -math.inf)
        return self._entropic(self.sign * float(aversion if infinite else exact(aversion, "aversion")))

    def _entropic(self, rate: float) -> float:
        mean, extreme = self.mean, float(self.values[-1 if rate > 0 else 0])
        if math.isinf(rate) or not rate:
            return extreme if rate else mean
        if rate * (extreme - mean) < _LARGEST_EXPONENT:  # About the mean, a small rate loses no digits.
            return mean + math.log1p(self.probabilities @ np.expm1(rate * (self.values - mean))) / rate
        return extreme + math.log(self.probabilities @ np.exp(rate * (self.values - extreme))) / rate

    @_at_each_level
    def evar(self, confidence: Number) -> float:
        """Entropic value at risk: the least over `a > 0` of `entropic(a) - log(1 - confidence) / a`.

        Args:
            confidence: From 0 up to 1. At 0.95, the tail is the worst 5%.

        Returns:
            A number, or an array for an array of levels.

        Raises:
            InputError: The confidence is out of range.

        Examples:
            >>> import refcvar
            >>> law = refcvar.Law([0, 2, 10], [0.5, 0.4, 0.1])
            >>> law.cvar(0.8) < law.evar(0.8) < 10
            True
        """
        from scipy.optimize import brentq  # It is slow to import.

        mass, alpha = tail_mass(confidence), float(exact(confidence))
        radius = -math.log1p(-alpha) if alpha < 0.5 else -math.log(mass)
        worst = float(self.values[-1 if self.sign > 0 else 0])
        short = np.abs(self.values - worst)
        if not radius or not short.any():
            return self.mean

        def slope(log_aversion: float) -> float:
            """It has the sign of the derivative in `a`: the tilted law's relative entropy, less the radius."""
            exponent = -math.exp(log_aversion) * (short / short.max())
            tilted, lost = self.probabilities * np.exp(exponent), self.probabilities @ np.expm1(exponent)
            log_total = math.log1p(lost) if lost > -0.5 else math.log(tilted.sum())
            return float(tilted @ exponent / tilted.sum()) - log_total - radius

        # By Hoeffding's lemma the slope is negative at `least`. If it never turns, the worst total fills the tail.
        least, most = math.log(radius) / 2, 700 - abs(math.log(short.max()))
        if slope(most) <= 0:
            return worst
        aversion = math.exp(least if slope(least) >= 0 else brentq(slope, least, most, maxiter=500)) / short.max()
        found = self._entropic(self.sign * aversion) + self.sign * radius / aversion
        return float(min(found, worst) if self.sign > 0 else max(found, worst))

    def tail(self, confidence: Number) -> tuple[Floats, Floats]:
        """The law of the worst `1 - confidence` of the mass, worst first.

        What only rounding leaves for the next atom is dropped, since that atom may be any distance away.
        """
        worst_first, mass = slice(None, None, -self.sign), tail_mass(confidence)
        probabilities = self.probabilities[worst_first]
        left = mass - np.cumsum(np.r_[0, probabilities[:-1]])
        inside = left > _ROUNDING * mass
        shares = np.minimum(left, probabilities)[inside]
        return self.values[worst_first][inside], shares / shares.sum()

    @_at_each_level
    def tail_probability(self, threshold: Number) -> float:
        """`P(J >= threshold)`: the chance of a total as bad as the threshold or worse.

        Args:
            threshold: It is compared exactly, so 0.7 + 0.1 reaches 0.8.

        Returns:
            A number, or an array for an array of levels.

        Examples:
            >>> import refcvar
            >>> law = refcvar.Law([0, 2, 10], [0.5, 0.4, 0.1])
            >>> law.tail_probability(2)
            0.5
        """
        past: Fraction = exact(threshold, "threshold")
        return min(1.0, float(self.probabilities[self.sign * self.atoms.minus(past).numerators >= 0].sum()))

    def _repr_html_(self) -> str:
        first = zip(self.values[:MOST_ROWS], self.probabilities, strict=False)
        return html_table(repr(self), [{"value": x, "probability": p} for x, p in first], count=len(self.values))

    def to_frame(self) -> "DataFrame":
        """The law as a table.

        Returns:
            A row for each total, with the columns `value` and `probability`.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> refcvar.Law([0, 10], [0.9, 0.1]).to_frame()
               value  probability
            0    0.0          0.9
            1   10.0          0.1
        """
        return frame({"value": self.values, "probability": self.probabilities})

    def plot(self, ax: "Axes | None" = None, confidence: Number | None = None) -> "Axes":
        """Draw a bar for each total, and a line at the mean.

        Over 100 totals are put in bins. The far tails may then be left off, and the axis says how much they hold.

        Args:
            ax: The axes to draw on. By default, those of a new pyplot figure.
            confidence: If given, the worst `1 - confidence` is coloured, and the VaR and the CVaR are marked.

        Returns:
            The axes.

        Raises:
            InputError: The confidence is out of range.

        Examples:
            >>> import refcvar
            >>> law = refcvar.Law([0, 2, 10], [0.5, 0.4, 0.1])
            >>> law.plot(confidence=0.8).get_legend_handles_labels()[1]
            ['mean 1.8', 'VaR 2', 'CVaR 6', 'worst 20%']
        """
        mass, in_tail = 1.0 if confidence is None else tail_mass(confidence), np.zeros(len(self.values))
        if confidence is not None:
            shares = self.tail(confidence)[1]
            in_tail[:: -self.sign][: len(shares)] = mass * shares
        self._draw_bars(ax := axes(ax), in_tail, mass)
        ax.axvline(self.mean, color=MAIN, linestyle="--", linewidth=1, label=f"mean {self.mean:.4g}")
        if confidence is not None:
            var, cvar = self.value_at_risk(confidence), self.cvar(confidence)
            ax.axvline(var, color=INK, linestyle=":", linewidth=1, label=f"VaR {var:.4g}")
            ax.axvline(cvar, color=BAD, linestyle="--", linewidth=1.5, label=f"CVaR {cvar:.4g}")
        ax.set_xlabel("total cost" if self.sign > 0 else "total reward")
        ax.legend(frameon=False)
        return ax

    def _draw_bars(self, ax: "Axes", in_tail: Floats, mass: float) -> None:
        """A bar for each atom, or for each bin of many. The atom at the VaR may lie partly in the tail."""
        p, drawn = self.probabilities, np.ones(len(self.values), np.bool_)
        if len(p) > _MOST_BARS:
            drawn = np.minimum(np.cumsum(p), np.cumsum(p[::-1])[::-1]) > _UNDRAWN * mass
        at, heights = self.values[drawn], [p[drawn], in_tail[drawn]]
        span, label = float(np.ptp(at)) or max(1.0, abs(float(at[0]))), "probability"
        width = float(np.clip(0.8 * np.diff(at).min(initial=span), span / 200, span / 25))
        if len(at) > _MOST_BARS:
            edges = np.linspace(at[0], at[-1], _MOST_BARS // 2 + 1)
            heights = [np.histogram(at, edges, weights=height)[0] for height in heights]
            at, width, label = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0], "probability of each bin"
        ax.bar(at, heights[0], width, color=MAIN, alpha=0.5)
        if in_tail.any():
            ax.bar(at, heights[1], width, color=BAD, label=f"worst {100 * mass:g}%")
        if len(at) == 1:
            ax.update_datalim([(at[0] - span / 2, 0), (at[0] + span / 2, 0)])
            ax.autoscale_view()
        ax.set_ylabel(label if drawn.all() else f"{label}\n({p[~drawn].sum():.2g} in the far tails is not drawn)")
