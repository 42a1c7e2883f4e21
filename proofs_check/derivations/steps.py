"""The bias of SPSA, and the step-size conditions for power schedules."""

import sympy as sp
from sympy import Expr

from proofs_check.derivations import formulas
from proofs_check.derivations.formulas import nu

Delta, k, margin, size, delay = sp.symbols("Delta k margin size delay", positive=True)
power = sp.Symbol("p", nonnegative=True)
HALF = sp.S.Half


def _taylor(coefficients: tuple[Expr, ...], s: Expr) -> Expr:
    return sum(a * (s - nu) ** n / sp.factorial(n) for n, a in enumerate(coefficients))


def spsa_where_smooth() -> bool:
    """`a[n]` is the n-th derivative at `nu`. The remainder of this expansion adds O(Delta^5) to the quotient."""
    a = sp.symbols("a:6")
    bias = formulas.spsa_slope(lambda s: _taylor(a, s), Delta) - a[1]
    return sp.expand(bias - a[3] * Delta**2 / 6 - a[5] * Delta**4 / 120) == 0


def spsa_at_a_kink() -> bool:
    height = sp.Symbol("height")
    left, right = (height, *sp.symbols("l1:3")), (height, *sp.symbols("r1:3"))
    slope = formulas.spsa_slope(lambda s: _taylor(right if (s - nu).is_positive else left, s), Delta)
    return sp.expand(slope - (left[1] + right[1]) / 2 - (right[2] - left[2]) * Delta / 4) == 0


def schedule_is_a_power() -> bool:
    """By limit comparison, the claims below then need to consider only `k^-p`."""
    log_ratio = sp.expand_log(sp.log(formulas.schedule(size, power, delay, k) * k**power))
    return sp.expand_log(sp.limit(log_ratio, k, sp.oo) - sp.log(size * delay**power)).expand() == 0


def _around(edge: Expr) -> tuple[Expr, ...]:
    """Every real number, in three cases."""
    return edge - margin, edge, edge + margin


def _converges(term: Expr) -> bool:
    """The integral test, for a power of `k`. With `k = exp(u)` the integrand is an exponential."""
    u = sp.Symbol("u", positive=True)
    integrand = sp.powsimp((term * k).subs(k, sp.exp(u)))
    area = sp.limit(sp.integrate(integrand, u), u, sp.oo)
    if area.is_finite is None:
        raise ArithmeticError(f"sympy could not decide whether the sum of {term} converges")
    return area.is_finite


def sum_diverges() -> bool:
    return all(formulas.sums_to_infinity(p) != _converges(k**-p) for p in _around(sp.S.One))


def squares_converge() -> bool:
    return all(formulas.square_summable(p) == _converges((k**-p) ** 2) for p in _around(HALF))


def timescales_separate() -> bool:
    ratios = {p: sp.limit(sp.powsimp(k**-p / k**-power), k, sp.oo) for p in _around(power)}
    return all(formulas.is_slower(p, power) == (ratio == 0) for p, ratio in ratios.items())


def spsa_noise_converges() -> bool:
    return all(formulas.spsa_summable(p, power) == _converges((k**-p / k**-power) ** 2) for p in _around(power + HALF))
