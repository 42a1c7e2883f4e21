"""Exact answers for tiny problems, by listing every history. Every total is a cost, and every number a fraction."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple


class Row(NamedTuple):
    state: Hashable
    action: Hashable
    next_state: Hashable
    probability: Fraction
    cost: Fraction
    constraint_cost: Fraction


History = tuple[Row, ...]
HistoryPolicy = Callable[[History, Hashable], Mapping[Hashable, Fraction]]
Distribution = Mapping[Fraction, Fraction]
Penalty = Callable[[Fraction], Fraction]
Frontier = list[tuple[Fraction, Fraction]]  # Corners (mean penalty, mean cost), with the penalty rising.


class Problem(NamedTuple):
    """A state without rows ends the episode. Without a horizon there must be no cycle."""

    rows: tuple[Row, ...]
    start: Mapping[Hashable, Fraction]
    discount: Fraction = Fraction(1)
    horizon: int | None = None

    def choices(self, step: int, state: Hashable) -> dict[Hashable, list[Row]]:
        """The possible outcomes of each action; nothing once the episode is over."""
        choices = defaultdict(list)
        for row in self.rows:
            if row.state == state and row.probability and step != self.horizon:
                choices[row.action].append(row)
        return choices

    def discounted(self, costs: Iterable[Fraction]) -> Fraction:
        return sum((self.discount**step * cost for step, cost in enumerate(costs)), Fraction(0))


def trajectories(problem: Problem, policy: HistoryPolicy) -> Iterator[tuple[History, Fraction]]:
    """Every episode that the policy can have, with its probability."""
    unfinished: list[tuple[History, Hashable, Fraction]] = [((), x, p) for x, p in problem.start.items() if p]
    while unfinished:
        history, state, mass = unfinished.pop()
        choices = problem.choices(len(history), state)
        if not choices:
            yield history, mass
            continue
        for action, p in policy(history, state).items():
            unfinished += [((*history, r), r.next_state, mass * p * r.probability) for r in choices[action] if p]


def laws(problem: Problem, policy: HistoryPolicy) -> tuple[Distribution, Distribution]:
    """The laws of the total cost and of the total constraint cost."""
    cost: dict[Fraction, Fraction] = defaultdict(Fraction)
    constraint: dict[Fraction, Fraction] = defaultdict(Fraction)
    for history, mass in trajectories(problem, policy):
        cost[problem.discounted(row.cost for row in history)] += mass
        constraint[problem.discounted(row.constraint_cost for row in history)] += mass
    return dict(cost), dict(constraint)


def mean(law: Distribution) -> Fraction:
    return sum((value * p for value, p in law.items()), Fraction(0))


def variance(law: Distribution) -> Fraction:
    return sum((value**2 * p for value, p in law.items()), Fraction(0)) - mean(law) ** 2


def value_at_risk(law: Distribution, confidence: Fraction) -> Fraction:
    return min(z for z in law if law[z] and sum(p for value, p in law.items() if value <= z) >= confidence)


def cvar(law: Distribution, confidence: Fraction) -> Fraction:
    """The mean of the worst `1 - confidence` of the mass, splitting an atom where it must."""
    left, total = 1 - confidence, Fraction(0)
    for value in sorted(law, reverse=True):
        taken = min(left, law[value])
        left, total = left - taken, total + taken * value
    return total / (1 - confidence)


def tail_probability(law: Distribution, threshold: Fraction) -> Fraction:
    return sum((p for value, p in law.items() if value >= threshold), Fraction(0))


def possible_totals(problem: Problem) -> list[Fraction]:
    """The constraint totals that some policy can reach, in increasing order."""

    def uniform(history: History, state: Hashable) -> dict[Hashable, Fraction]:
        actions = problem.choices(len(history), state)
        return dict.fromkeys(actions, Fraction(1, len(actions)))

    return sorted(laws(problem, uniform)[1])


def frontier(problem: Problem, penalty: Penalty) -> Frontier:
    """The best trade-offs between `E[penalty(J)]` and the mean cost, over randomised, history-dependent policies."""

    def after(step: int, state: Hashable, cost: Fraction, spent: Fraction) -> Frontier:
        weight = problem.discount**step
        corners = []
        for rows in problem.choices(step, state).values():
            corners += _average(
                (
                    r.probability,
                    after(step + 1, r.next_state, cost + weight * r.cost, spent + weight * r.constraint_cost),
                )
                for r in rows
            )
        return _efficient(corners) or [(penalty(spent), cost)]

    return _average((p, after(0, state, Fraction(0), Fraction(0))) for state, p in problem.start.items())


def _average(branches: Iterable[tuple[Fraction, Frontier]]) -> Frontier:
    """A policy chooses freely in each branch of a chance event, so every combination of corners can be had."""
    total = [(Fraction(0), Fraction(0))]
    for p, branch in branches:
        total = _efficient([(x + p * dx, y + p * dy) for x, y in total for dx, dy in branch])
    return total


def _efficient(points: Frontier) -> Frontier:
    """The points that no mixture of the others matches or beats: the falling part of the lower convex hull."""
    hull: Frontier = []
    for x, y in sorted(points):
        if hull and y >= hull[-1][1]:
            continue
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2:]
            if (y1 - y0) * (x - x0) < (y - y0) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y))
    return hull


def least_mean_within(corners: Frontier, allowance: Fraction) -> Fraction | None:
    """The least mean cost whose mean penalty is at most `allowance`; None if there is none."""
    for (x0, y0), (x1, y1) in pairwise(corners):
        if x0 <= allowance < x1:
            return y0 + (y1 - y0) * (allowance - x0) / (x1 - x0)
    return corners[-1][1] if allowance >= corners[-1][0] else None


def neutral_optimum(problem: Problem) -> Fraction:
    return frontier(problem, lambda total: Fraction(0))[0][1]


def chance_frontier(problem: Problem, threshold: Fraction) -> Frontier:
    """The trade-offs between `P(J >= threshold)` and the mean cost."""
    return frontier(problem, lambda total: Fraction(total >= threshold))


def cvar_frontiers(problem: Problem, confidence: Fraction) -> list[Frontier]:
    """For each possible total `nu`, the trade-offs between `nu + E[(J - nu)+] / (1 - confidence)` and the mean cost.

    A policy's CVaR is the least of these bounds, so it meets a limit exactly when it does on one of the frontiers.
    """

    def bound_at(nu: Fraction) -> Penalty:
        return lambda total: nu + max(total - nu, Fraction(0)) / (1 - confidence)

    return [frontier(problem, bound_at(nu)) for nu in possible_totals(problem)]


def least_risk(frontiers: list[Frontier]) -> Fraction:
    return min(corners[0][0] for corners in frontiers)


def constrained_optimum(frontiers: list[Frontier], bound: Fraction) -> Fraction | None:
    """The least mean cost with a risk of `bound` at most; None if that is infeasible."""
    means = [least_mean_within(corners, bound) for corners in frontiers]
    return min((value for value in means if value is not None), default=None)
