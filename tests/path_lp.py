"""Shortest-path problems at random, and their optimum by an LP that shares nothing with the solver.

Its nodes are a state and what has been spent, up to a cap that is past every level for good. Flow is conserved
everywhere but at the ends, so none can enter a trap.
"""

import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import refcvar

END, LARGEST_PRIZE = "end", 6


class Row(NamedTuple):
    state: int
    action: str
    after: object
    probability: Fraction
    cost: int
    fuel: int


def random_rows(rng, *, always_ends=False):
    """Costs are never negative on a cycle. It may have prizes at the end, and free loops and traps."""
    states, free, prizes = int(rng.integers(2, 6)), rng.choice([0.1, 0.5, 0.9]), rng.random() < 0.3
    trap = [] if always_ends or rng.random() < 0.5 else [states]
    rows = [Row(states, "a", states, Fraction(1), 1, 0)] * len(trap)
    for state, action in itertools.product(range(states), "abc"):
        if action == "c" and not always_ends and rng.random() < 0.5:
            rows.append(Row(state, action, int(rng.integers(states)), Fraction(1), 0, int(rng.integers(2))))
            continue
        places = [*range(states), END, *trap * (action == "b")]
        afters = [places[index] for index in rng.integers(len(places), size=rng.integers(1, 4))]
        afters += [END] * always_ends + [state + 1 if state + 1 < states else END] * (action == "a")
        weights = rng.integers(1, 5, len(afters))
        for after, weight in zip(afters, weights.tolist(), strict=True):
            cost = 0 if rng.random() < free else int(rng.choice([1, 1, 2, 3, 7]))
            cost -= int(rng.integers(LARGEST_PRIZE + 1)) * (prizes and after == END)
            rows.append(Row(state, action, after, Fraction(weight, int(weights.sum())), cost, int(rng.integers(4))))
    return sorted(rows, key=lambda row: row.state)


def model_of(rows, sign=1, **options):
    """With a `sign` of -1 it is written in rewards."""
    outcomes = [(*row[:4], sign * row.cost, {"fuel": row.fuel}) for row in rows]
    return refcvar.from_outcomes(outcomes, objective="cost" if sign > 0 else "reward", **options)


class PathLP:
    """A term is ("mean", name), ("cvar", tail) or ("chance", threshold). Levels go up to `highest`."""

    def __init__(self, rows, highest, start=None):
        self.highest, cap = highest, max(highest, 0) + LARGEST_PRIZE + 1
        nodes = {node: index for index, node in enumerate(itertools.product({r.state for r in rows}, range(cap + 1)))}
        plays = sorted({(row.state, row.action, spent) for row in rows for spent in range(cap + 1)})
        column = {play: index for index, play in enumerate(plays)}
        self.flow = sparse.lil_array((len(nodes), len(plays)))
        self.means, self.ending = {"cost": np.zeros(len(plays)), "fuel": np.zeros(len(plays))}, []
        self.past_cap, self.start = np.zeros(len(plays)), np.zeros(len(nodes))
        for (state, _, spent), index in column.items():
            self.flow[nodes[state, spent], index] = 1
        for row, spent in itertools.product(rows, range(cap + 1)):
            index, p, total = column[row.state, row.action, spent], float(row.probability), spent + row.cost
            self.means["cost"][index] += p * row.cost
            self.means["fuel"][index] += p * row.fuel
            if row.after == END:
                self.ending.append((index, p, total))
            else:
                self.flow[nodes[row.after, min(total, cap)], index] -= p
                self.past_cap[index] += p * max(total - cap, 0)
        for state, p in (start or {rows[0].state: 1}).items():
            self.start[nodes[state, 0]] = p

    def forms(self, term):
        """The term at each level, as a constant and a row."""
        kind, number = term
        if kind == "mean":
            return [(0, self.means[number])]
        index, p, total = np.array(self.ending).T
        index, size = index.astype(int), len(self.past_cap)
        if kind == "chance":
            return [(0, np.bincount(index, p * (total >= number), size))]
        levels = range(-LARGEST_PRIZE, self.highest + 1)
        return [
            (nu, (np.bincount(index, p * (total - nu).clip(min=0), size) + self.past_cap) / number) for nu in levels
        ]

    def optimum(self, objective, constraints=()):
        """The least weighted sum of terms, with each of the `constraints` within its bound."""
        best = math.inf
        terms = [term for _, term in objective] + [term for term, _ in constraints]
        for forms in itertools.product(*map(self.forms, terms)):
            summed, bounded = list(zip(objective, forms, strict=False)), forms[len(objective) :]
            rooms = [bound - constant for (_, bound), (constant, _) in zip(constraints, bounded, strict=True)]
            if any(room < 0 and term[0] == "cvar" for room, (term, _) in zip(rooms, constraints, strict=True)):
                continue
            cost = sum(weight * row for (weight, _), (_, row) in summed)
            if (found := self._least(cost, [row for _, row in bounded], rooms)) is not None:
                best = min(best, found + sum(weight * constant for (weight, _), (constant, _) in summed))
        return best

    def _least(self, cost, rows, rooms):
        options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        found = linprog(cost, rows or None, rooms or None, self.flow.tocsr(), self.start, options=options)
        if found.status not in (0, 2):  # HiGHS does not always prove that an infeasible LP is so.
            least = self._least(rows[-1], rows[:-1], rooms[:-1])
            assert least is None or least > rooms[-1], found.message
        return found.fun if found.success else None
