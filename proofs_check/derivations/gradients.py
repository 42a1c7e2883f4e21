"""The estimators of Algorithm 1, against derivatives of the Lagrangians."""

import sympy as sp
from sympy import Expr

from proofs_check.derivations import formulas
from proofs_check.derivations.formulas import alpha, lam, nu, t, theta
from proofs_check.derivations.instance import (
    ORDER,
    Episode,
    any_policy,
    any_state_policy,
    branch,
    chance_lagrangian,
    cvar_lagrangian,
    episodes,
    expectation,
    levels,
    same,
    totals,
    vanishes,
)


def _score(episode: Episode) -> Expr:
    return formulas.score([step.mu for step in episode.steps], theta)


def likelihood_ratio() -> bool:
    each = (sp.diff(e.probability, theta) - e.probability * _score(e) for e in episodes(any_policy, nu))
    return all(map(vanishes, each)) and vanishes(expectation(any_policy, nu, _score))


def cvar_theta() -> bool:
    estimate = expectation(any_policy, nu, lambda e: _score(e) * formulas.cvar_weight(e.G, e.J))
    return same(estimate, sp.diff(cvar_lagrangian(any_policy), theta))


def cvar_lam() -> bool:
    estimate = expectation(any_policy, nu, lambda e: formulas.cvar_lam_term(e.J))
    return same(estimate, sp.diff(cvar_lagrangian(any_policy), lam))


def cvar_nu() -> bool:
    """For a policy that ignores the budget: the left derivative everywhere, which rises at each total."""
    estimate = expectation(any_state_policy, nu, lambda e: formulas.cvar_nu_term(e.J))
    L, between = cvar_lagrangian(any_state_policy), levels()[::2]
    slopes = [sp.diff(branch(L, level), nu) for level in between]
    mass = {e.J.subs(ORDER): e.probability for e in episodes(any_state_policy, nu)}
    errors = [branch(estimate, level) - slope for level, slope in zip(between, slopes, strict=True)]
    for total, left, right in zip(totals(), slopes, slopes[1:], strict=False):
        errors += [branch(estimate, total) - left, right - left - lam * mass[total] / (1 - alpha)]
    return all(map(vanishes, errors))


def chance_theta() -> bool:
    estimate = expectation(any_policy, t, lambda e: _score(e) * formulas.chance_weight(e.G, e.J))
    return same(estimate, sp.diff(chance_lagrangian(any_policy), theta))


def chance_lam() -> bool:
    estimate = expectation(any_policy, t, lambda e: formulas.chance_lam_term(e.J))
    return same(estimate, sp.diff(chance_lagrangian(any_policy), lam))
