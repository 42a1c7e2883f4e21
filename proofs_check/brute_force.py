"""Exact answers for tiny problems, by listing every history. Every total is a cost, and every number a fraction."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache
from itertools import pairwise, product
from typing import Literal, NamedTuple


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


class Measure(NamedTuple):
    """A figure of the total of `cost(row)`. The `parameter` is a confidence, or the threshold to reach or exceed."""

    kind: Literal["mean", "cvar", "quantile", "reaches", "exceeds"]
    cost: Callable[[Row], Fraction]
    parameter: Fraction = Fraction(0)

    def of_episode(self, total: Fraction, level: Fraction) -> Fraction:
        """Its mean is the figure: for a CVaR at the best `level`, and for a quantile at the least that is allowed."""
        if self.kind == "cvar":
            return level + max(total - level, Fraction(0)) / (1 - self.parameter)
        reaches, exceeds = Fraction(total >= self.parameter), Fraction(total > self.parameter)
        return {"mean": total, "quantile": level, "reaches": reaches, "exceeds": exceeds}[self.kind]


def deterministic_policies(problem: Problem) -> list[dict[History, Fraction]]:
    """Every one, as the probability of each of its episodes. Any other policy is a mixture of these."""

    def after(history: History, state: Hashable, mass: Fraction) -> list[dict[History, Fraction]]:
        policies = []
        for rows in problem.choices(len(history), state).values():
            policies += combined(after((*history, r), r.next_state, mass * r.probability) for r in rows)
        return policies or [{history: mass}]

    def combined(branches: Iterable[list[dict[History, Fraction]]]) -> list[dict[History, Fraction]]:
        policies: list[dict[History, Fraction]] = [{}]
        for branch in branches:  # Equal rows, or starts that end at once, give equal histories.
            policies = [a | {h: p + a.get(h, 0) for h, p in b.items()} for a in policies for b in branch]
        return policies

    return combined(after((), state, p) for state, p in problem.start.items() if p)


def optimum(
    problem: Problem,
    objective: Sequence[tuple[Fraction, Measure]],
    constraints: Sequence[tuple[Measure, Fraction]] = (),
    tie_break: Measure | None = None,
) -> tuple[Fraction, Fraction] | None:
    """The least weighted sum within the bounds, and the least `tie_break` with it; None if that is infeasible.

    At fixed levels each figure is linear in the mixture of deterministic policies, so every choice of levels is an LP.
    """
    policies = deterministic_policies(problem)
    last = tie_break or Measure("mean", lambda row: Fraction(0))
    measures = list(dict.fromkeys([*(m for _, m in objective), *(m for m, _ in constraints), last]))
    episodes = {history for policy in policies for history in policy}
    totals = {m.cost: {h: problem.discounted(map(m.cost, h)) for h in episodes} for m in measures}

    @cache
    def figures(measure: Measure, level: Fraction) -> list[Fraction]:
        paid = {history: measure.of_episode(total, level) for history, total in totals[measure.cost].items()}
        return [sum((p * paid[history] for history, p in policy.items()), Fraction(0)) for policy in policies]

    found = []
    choices = (set(totals[m.cost].values()) if m.kind in ("cvar", "quantile") else {Fraction(0)} for m in measures)
    for levels in product(*choices):
        level = dict(zip(measures, levels, strict=True))
        rows = [(figures(m, level[m]), bound) for m, bound in constraints]
        for m in measures:
            if m.kind == "quantile":
                rows.append((figures(Measure("exceeds", m.cost, level[m]), Fraction(0)), 1 - m.parameter))
        if all(min(row) <= bound for row, bound in rows):
            value = [Fraction(0)] * len(policies)
            for weight, m in objective:
                value = [so_far + weight * figure for so_far, figure in zip(value, figures(m, level[m]), strict=True)]
            found.append(_best_mixture(value, figures(last, level[last]), rows))
    return min(filter(None, found), default=None)


def _best_mixture(
    first: list[Fraction], second: list[Fraction], rows: list[tuple[list[Fraction], Fraction]]
) -> tuple[Fraction, Fraction] | None:
    """The simplex method with Bland's rule. It minimises the excess over the bounds, then `first`, then `second`."""
    count, size = len(first), len(rows)
    # The columns are the shares, each bound's slack, each bound's excess, and the right-hand side. Three costs follow.
    table: list[Sequence[Fraction | int]] = [[1] * count + [0] * 2 * size + [1]]
    for i, (row, bound) in enumerate(rows):
        table.append([*row, *(sign * (i == j) for sign in (1, -1) for j in range(size)), bound])
    table.append([0] * (count + size) + [1] * size + [0])
    table += [[*cost, *[0] * (2 * size + 1)] for cost in (first, second)]
    lines, basis = [list(map(Fraction, line)) for line in table], [0] * (size + 1)

    def pivot(row: int, column: int) -> None:
        unit, basis[row] = [entry / lines[row][column] for entry in lines[row]], column
        for i, line in enumerate(lines):
            if line[column]:
                lines[i] = unit if i == row else [a - line[column] * b for a, b in zip(line, unit, strict=True)]

    pivot(0, 0)
    for i in range(size):
        pivot(i + 1, count + i + size * (lines[i + 1][-1] < 0))
    while better := [j for j in range(count + 2 * size) if [line[j] for line in lines[-3:]] < [Fraction(0)] * 3]:
        ratios = [(lines[i][-1] / lines[i][better[0]], basis[i], i) for i in range(size + 1) if lines[i][better[0]] > 0]
        pivot(min(ratios)[2], better[0])
    excess, least, tied = (-line[-1] for line in lines[-3:])
    return None if excess else (least, tied)
