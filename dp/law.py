"""The law of a discrete total, and its risk measures."""

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Floats
from dp.numerics.exact import Multiples, Number, exact

# Probabilities are sums of positive floats, so their relative error is far below this. Closer values are ties.
TIE = 1e-12
SAME = 1e-9  # Bounds on an optimum that are this near, relatively, make it exact.
CANCELLING = 1e4  # A figure whose terms are this many times its size loses digits that matter.
# A positive excess is never stored as less than this, so that it cannot underflow to the 0 that means "impossible".
FAINT = 1e-150
SUM_TOLERANCE = 1e-6
_ROUNDING = 1e-14


def tail_mass(confidence: Number) -> float:
    """`1 - confidence`, without the rounding error of the subtraction."""
    alpha = exact(confidence, "confidence")
    if not 0 <= alpha < 1:
        raise InputError(f"confidence is {confidence}; give a number from 0 up to 1, such as 0.95 for the worst 5%")
    return float(1 - alpha)


class Law:
    """Atoms and their probabilities, in the user's units.

    `sign` is 1 for a cost, whose bad tail is the upper one, and -1 for a reward. The formulas below are for a cost.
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

    def excess(self, nu: float) -> float:
        """`E[(J - nu)+]`: by how much the total is worse than `nu`, on average."""
        return float(self.probabilities @ np.maximum(self.sign * (self.values - nu), 0))

    def var(self, confidence: Number) -> float:
        """Value at risk: `min {z : P(J <= z) >= confidence}`."""
        worst_first = slice(None, None, -self.sign)
        beyond = np.cumsum(self.probabilities[worst_first])[:-1]
        return float(self.values[worst_first][np.searchsorted(beyond, tail_mass(confidence) * (1 + TIE), "right")])

    def cvar(self, confidence: Number) -> float:
        """The mean of the worst `1 - confidence` of the mass: `VaR + E[(J - VaR)+] / (1 - confidence)`."""
        values, shares = self.tail(confidence)
        centre = values[shares.argmax()]
        return float(centre + shares @ (values - centre))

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

    def tail_probability(self, threshold: Number) -> float:
        """`P(J >= threshold)`: the chance of a total as bad as the threshold or worse, compared exactly."""
        past: Fraction = exact(threshold, "threshold")
        return min(1.0, float(self.probabilities[self.sign * self.atoms.minus(past).numerators >= 0].sum()))
