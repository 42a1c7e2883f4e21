"""The projections that follow every update, and the doubling of `lam_max`."""

from typing import NamedTuple

from dp.numerics.arrays import Floats
from dp.numerics.jit import inlined, vector_kernel

# A noisy `lam` bounces off its ceiling, so it has settled there when its mean is this share of it.
_SETTLED = 0.75


class Bounds(NamedTuple):
    """`theta` lies in the box `[-theta_max, theta_max]`, `nu` in `[nu_min, nu_max]` and `lam` in `[0, lam_max]`."""

    theta_max: float
    nu_min: float
    nu_max: float
    lam_max: float


@inlined
def clip(value: float, low: float, high: float) -> float:
    """The nearest point of `[low, high]`. NaN stays NaN, so that a run can notice it."""
    return low if value < low else (high if value > high else value)


@inlined
def project_nu(nu: float, bounds: Bounds) -> float:
    return clip(nu, bounds.nu_min, bounds.nu_max)


@inlined
def project_lam(lam: float, bounds: Bounds) -> float:
    return clip(lam, 0.0, bounds.lam_max)


@inlined
def project_theta(weight: float, bounds: Bounds) -> float:
    """The nearest point of a box is found one coordinate at a time."""
    return clip(weight, -bounds.theta_max, bounds.theta_max)


@vector_kernel
def descend(theta: Floats, rate: float, gradient: Floats, bounds: Bounds) -> None:
    """`theta = Gamma(theta - rate * gradient)`, in place, for flat arrays."""
    for index in range(len(theta)):
        theta[index] = project_theta(theta[index] - rate * gradient[index], bounds)


class Doubling:
    """When `lam` has settled at `lam_max` over a spell of `patience` simulator steps, double `lam_max` and go on."""

    def __init__(self, bounds: Bounds, patience: int) -> None:
        self.bounds, self.patience = bounds, patience
        self._since, self._total, self._count = 0, 0.0, 0

    def watch(self, lam: float, steps: int) -> None:
        self._total, self._count = self._total + lam, self._count + 1
        if steps - self._since >= self.patience:
            if self._total >= _SETTLED * self.bounds.lam_max * self._count:
                self.bounds = self.bounds._replace(lam_max=2 * self.bounds.lam_max)
            self._since, self._total, self._count = steps, 0.0, 0
