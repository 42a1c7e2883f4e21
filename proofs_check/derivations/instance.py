"""A small MDP with symbolic probabilities, costs and policy, and its two Lagrangians from their definitions.

Action `a` in state `x` costs `C[x][a]` and `D[x][a]`. From state 0 it leads to state 1 with probability `ONWARD[a]`,
and otherwise to the end. State 1 leads to the end. So episodes differ in length, and state 1 has two budgets.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import sympy as sp
from sympy import Expr

from proofs_check.derivations.formulas import alpha, beta, delta, gamma, lam, nu, plus, reached, t, theta

END = 2
C = sp.symbols("c0:2", real=True), sp.symbols("c2:4", real=True)
D = sp.symbols("d0:2", real=True), sp.symbols("d2:4", real=True)
ONWARD = sp.symbols("p0:2", positive=True)

Point = Mapping[Expr, Expr]
Policy = Callable[[int, Expr], Expr]  # The probability of action 1, given the state and the budget.

# These numbers only put the six totals in an order. An identity holds for all values that keep that order.
ORDER: Point = dict(zip((gamma, *D[0], *D[1]), map(sp.S, ("1/2", 1, 2, -1, 6)), strict=True))


def any_policy(x: int, s: Expr) -> Expr:
    """An unknown differentiable function of the parameter and the budget."""
    return sp.Function(f"mu{x}")(theta, sp.expand(s))


def any_state_policy(x: int, s: Expr) -> Expr:
    return sp.Function(f"mu{x}")(theta)


class Step(NamedTuple):
    state: int
    action: int
    next_state: int
    mu: Expr
    transition: Expr


class Episode(NamedTuple):
    """`budgets[k]` is the budget before step `k`; the last is that of the end state."""

    steps: tuple[Step, ...]
    budgets: tuple[Expr, ...]

    @property
    def probability(self) -> Expr:
        return sp.Mul(*(step.mu * step.transition for step in self.steps))

    @property
    def G(self) -> Expr:
        return _discounted(C, self.steps)

    @property
    def J(self) -> Expr:
        return _discounted(D, self.steps)


def _discounted(costs: tuple[tuple[Expr, ...], ...], steps: Iterable[Step]) -> Expr:
    return sum(gamma**k * costs[step.state][step.action] for k, step in enumerate(steps))


def steps_from(policy: Policy, x: int, s: Expr) -> Iterator[Step]:
    for action, mu in enumerate((1 - policy(x, s), policy(x, s))):
        outcomes = {1: ONWARD[action], END: 1 - ONWARD[action]} if x == 0 else {END: sp.S.One}
        yield from (Step(x, action, after, mu, p) for after, p in outcomes.items())


def episodes(policy: Policy, first_budget: Expr) -> Iterator[Episode]:
    """Every episode. A budget is what is left of the first, in the money of its own step."""
    unfinished = [(0, Episode((), (first_budget,)))]
    while unfinished:
        x, episode = unfinished.pop()
        if x == END:
            yield episode
            continue
        for step in steps_from(policy, x, episode.budgets[-1]):
            steps = (*episode.steps, step)
            left = (first_budget - _discounted(D, steps)) / gamma ** len(steps)
            unfinished.append((step.next_state, Episode(steps, (*episode.budgets, left))))


def expectation(policy: Policy, first_budget: Expr, term: Callable[[Episode], Expr]) -> Expr:
    return sum(episode.probability * term(episode) for episode in episodes(policy, first_budget))


def cvar_lagrangian(policy: Policy) -> Expr:
    H = nu + expectation(policy, nu, lambda e: plus(e.J - nu)) / (1 - alpha)
    return expectation(policy, nu, lambda e: e.G) + lam * (H - beta)


def chance_lagrangian(policy: Policy) -> Expr:
    return expectation(policy, t, lambda e: e.G) + lam * (expectation(policy, t, lambda e: reached(e.J - t)) - delta)


def totals() -> list[Expr]:
    """The possible values of J under `ORDER`, increasing."""
    return sorted(episode.J.subs(ORDER) for episode in episodes(any_state_policy, nu))


def levels() -> list[Expr]:
    """A number in each interval that the totals cut out, with the totals between them: every case for `nu` or `t`."""
    ends = [totals()[0] - 2, *totals(), totals()[-1] + 2]
    return sorted(totals() + [(low + high) / 2 for low, high in pairwise(ends)])


def branch(expression: Expr, level: Expr) -> Expr:
    """The expression with each indicator set to the value that it has when `nu` and `t` are at `level`."""
    point = {**ORDER, nu: level, t: level}
    return expression.xreplace({step: step.xreplace(point) for step in expression.atoms(sp.Heaviside)})


def vanishes(expression: Expr) -> bool:
    """Whether a rational function of symbols and unknown functions is identically zero."""
    unknowns = {part: sp.Dummy() for part in expression.atoms(sp.Derivative, sp.Function)}
    plain = expression.xreplace(unknowns)
    field, *_ = sp.field([sp.Dummy(), *plain.free_symbols], sp.ZZ)
    return not field.from_expr(plain)


def same(left: Expr, right: Expr) -> bool:
    """Whether the two sides are identical wherever `nu` or `t` lies: between any two totals, or on one."""
    return all(map(vanishes, {branch(left - right, level) for level in levels()}))
