"""The augmented MDP and the estimators of Algorithm 2, with an exact critic."""

from collections.abc import Callable, Iterator
from itertools import product

import sympy as sp
from sympy import Expr

from proofs_check.derivations import formulas
from proofs_check.derivations.formulas import beta, delta, gamma, lam, nu, t, theta
from proofs_check.derivations.instance import (
    END,
    C,
    D,
    Episode,
    Policy,
    any_policy,
    chance_lagrangian,
    cvar_lagrangian,
    expectation,
    same,
    steps_from,
    vanishes,
)

EndCost = Callable[[Expr, int], Expr]


def value(policy: Policy, end_cost: EndCost, x: int, s: Expr, k: int = 0) -> Expr:
    """`V(x, s)` at step `k`, by Bellman's equation. The end state pays once, and a free sink follows."""
    if x == END:
        return end_cost(s, k)
    total = sp.S.Zero
    for step in steps_from(policy, x, s):
        after = value(policy, end_cost, step.next_state, formulas.next_budget(s, D[x][step.action]), k + 1)
        total += step.mu * step.transition * (C[x][step.action] + gamma * after)
    return total


def _decisions(episode: Episode, end_cost: EndCost) -> Iterator[tuple[int, Expr, Expr]]:
    """The step number, TD error and score of each decision."""
    for k, step in enumerate(episode.steps):
        here = value(any_policy, end_cost, step.state, episode.budgets[k], k)
        after = value(any_policy, end_cost, step.next_state, episode.budgets[k + 1], k + 1)
        yield k, formulas.td_error(C[step.state][step.action], here, after), formulas.score([step.mu], theta)


def cvar_value() -> bool:
    return same(value(any_policy, formulas.cvar_end_cost, 0, nu) + lam * (nu - beta), cvar_lagrangian(any_policy))


def chance_value() -> bool:
    return same(value(any_policy, formulas.chance_end_cost, 0, t) - lam * delta, chance_lagrangian(any_policy))


def policy_gradient() -> bool:
    def holds(first_budget: Expr, end_cost: EndCost, L: Expr) -> bool:
        def term(episode: Episode) -> Expr:
            return sum(formulas.episode_theta_term(*decision) for decision in _decisions(episode, end_cost))

        return same(expectation(any_policy, first_budget, term), sp.diff(L, theta))

    return holds(nu, formulas.cvar_end_cost, cvar_lagrangian(any_policy)) and holds(
        t, formulas.chance_end_cost, chance_lagrangian(any_policy)
    )


def episodic_lam() -> bool:
    estimate = expectation(any_policy, nu, lambda e: formulas.episode_lam_term(e.budgets[-1], len(e.steps)))
    return same(estimate, sp.diff(cvar_lagrangian(any_policy), lam))


def occupation_forms() -> bool:
    """The discounted occupation measure gives step `k` the mass `(1 - gamma) gamma^k`, and the sink what is left."""

    def for_theta(episode: Episode) -> Expr:
        decisions = _decisions(episode, formulas.cvar_end_cost)
        return sum((1 - gamma) * gamma**k * formulas.occupation_theta_term(td, g) for k, td, g in decisions)

    def for_lam(episode: Episode) -> Expr:
        steps = len(episode.steps)
        terms = [formulas.occupation_lam_term(s, int(k == steps)) for k, s in enumerate(episode.budgets)]
        sink = gamma ** (steps + 1) * formulas.occupation_lam_term(episode.budgets[-1], 0)
        return sum((1 - gamma) * gamma**k * term for k, term in enumerate(terms)) + sink

    L = cvar_lagrangian(any_policy)
    forms = {theta: for_theta, lam: for_lam}
    return all(same(expectation(any_policy, nu, term), sp.diff(L, parameter)) for parameter, term in forms.items())


def spread_penalty() -> bool:
    """A step's share is the discounted growth of the end cost, for each sign of the budget before and after it."""
    before, after = sp.symbols("before after", positive=True)

    def error(s: Expr, paid: Expr) -> Expr:
        growth = gamma * formulas.cvar_end_cost(formulas.next_budget(s, paid), 1) - formulas.cvar_end_cost(s, 0)
        return formulas.spread_cost(s, paid) - growth

    cases = product((-before, sp.S.Zero, before), (-after, sp.S.Zero, after))
    return all(vanishes(error(s, s - left)) for s, left in cases)
