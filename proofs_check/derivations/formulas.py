"""The formulas on trial. Claims compare them with definitions, and tests hold the numerical code to them."""

from collections.abc import Callable, Iterable

import sympy as sp
from sympy import Expr

alpha, gamma, lam, delta = sp.symbols("alpha gamma lam delta", positive=True)
theta, nu, beta, t = sp.symbols("theta nu beta t", real=True)


def reached(x: Expr) -> Expr:
    """`1{x >= 0}`."""
    return sp.Heaviside(x, 1)


def plus(x: Expr) -> Expr:
    return x * reached(x)


def cvar_bound(law: Iterable[tuple[Expr, Expr]], level: Expr, confidence: Expr) -> Expr:
    """`H(level)` for a law of (value, probability) pairs."""
    return level + sum(p * plus(value - level) for value, p in law) / (1 - confidence)


def score(played: Iterable[Expr], parameter: Expr) -> Expr:
    """`g`, from the probabilities of the actions that were played."""
    return sum(sp.diff(sp.log(mu), parameter) for mu in played)


def cvar_weight(G: Expr, J: Expr) -> Expr:
    return G + lam * plus(J - nu) / (1 - alpha)


def cvar_lam_term(J: Expr) -> Expr:
    return nu - beta + plus(J - nu) / (1 - alpha)


def cvar_nu_term(J: Expr) -> Expr:
    return lam * (1 - reached(J - nu) / (1 - alpha))


def chance_weight(G: Expr, J: Expr) -> Expr:
    return G + lam * reached(J - t)


def chance_lam_term(J: Expr) -> Expr:
    return reached(J - t) - delta


def next_budget(s: Expr, D: Expr) -> Expr:
    return (s - D) / gamma


def cvar_end_cost(s: Expr, steps: int) -> Expr:
    return lam * plus(-s) / (1 - alpha)


def chance_end_cost(s: Expr, steps: int) -> Expr:
    return lam * reached(-s) / gamma**steps


def spread_cost(s: Expr, D: Expr) -> Expr:
    """One step's share of the CVaR penalty, for episodes that need not end."""
    return lam * (plus(D - s) - plus(-s)) / (1 - alpha)


def td_error(C: Expr, here: Expr, after: Expr) -> Expr:
    return C + gamma * after - here


def episode_theta_term(k: int, td: Expr, g: Expr) -> Expr:
    return gamma**k * td * g


def episode_lam_term(s: Expr, steps: int) -> Expr:
    return nu - beta + gamma**steps * plus(-s) / (1 - alpha)


def occupation_theta_term(td: Expr, g: Expr) -> Expr:
    return td * g / (1 - gamma)


def occupation_lam_term(s: Expr, at_end: int) -> Expr:
    return nu - beta + at_end * plus(-s) / ((1 - alpha) * (1 - gamma))


def spsa_slope(V: Callable[[Expr], Expr], Delta: Expr) -> Expr:
    return (V(nu + Delta) - V(nu - Delta)) / (2 * Delta)


def schedule(size: Expr, power: Expr, delay: Expr, k: Expr) -> Expr:
    return size * (1 + k / delay) ** -power


def sums_to_infinity(power: Expr) -> bool:
    return bool(power <= 1)


def square_summable(power: Expr) -> bool:
    return bool(2 * power > 1)


def is_slower(power: Expr, other_power: Expr) -> bool:
    return bool(power > other_power)


def spsa_summable(power: Expr, perturbation_power: Expr) -> bool:
    return bool(2 * (power - perturbation_power) > 1)
