"""A proof laid out on an endless model, with the values that one backup confirms."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from dp.methods.base import Weights
from dp.methods.paths.exactly import ExactSweep
from dp.methods.stages import Whole
from dp.model import Model
from dp.numerics.exact import Multiples
from dp.numerics.graphs import distances, owners
from dp.programme import Objective
from dp.proving.frames import Frame, Move, Values, denominator_of
from dp.proving.size import MeteredPaths
from dp.proving.stages import Proof
from dp.proving.witnesses import Span
from dp.terms import ChanceTerm, MeanTerm, PenaltyTerm, Term


class EndlessFrame(Frame):
    """A state with budget `b` has spent `b` units less than the cap, less the least that it can still spend."""

    def __init__(self, proof: Proof) -> None:
        exact = proof.stages[-1].exact
        assert isinstance(exact, MeteredPaths)
        self.exact, self.paths, model = exact, exact.floats.paths, exact.model
        self._least, unit, lowest = np.zeros(len(model.states), np.int64), Fraction(1), 0
        if exact.penalties:
            ledger, lowest = self.paths.ledger, self.paths.lowest
            self._least, unit = ledger.least, model.constraint_sign * ledger.way * ledger.unit
        super().__init__(proof, unit, abs(unit), None)
        self._network, self._top = self.paths.layered if exact.penalties else self.paths.whole, int(self.cap / unit)
        self._budgets, self._states = max(self._top - lowest, 0) + 1, model.successors_first[0].tolist()
        self.least = [[(state, int(self._least[state]) * unit) for state in self._states]]

    def _spent(self, state: int, budget: int) -> Fraction:
        return (self._top - budget - int(self._least[state])) * self.unit

    def _swept(self, sums: Sequence[Objective], box: dict[Term, Span], choices: np.ndarray | None) -> ExactSweep:
        """A column for each sum. A policy's has one more, for its steps."""
        zeros = np.zeros(len(self.model.pair_state), object)
        costs = [
            sum((w * self.paths.exact_costs(t.total, t.sign) for w, t in own if isinstance(t, MeanTerm)), zeros)
            for own in sums
        ]
        totals = [(self._top - budget) * self.unit for budget in range(-1, self._budgets)]
        ends = [[sum((w * _penalty(t, box, total) for w, t in own), Fraction(0)) for total in totals] for own in sums]
        if choices is not None:
            costs, ends = [*costs, zeros + Fraction(1)], [*ends, [Fraction(0)] * len(totals)]
        at_end, weights = np.array(ends).T, np.ones(len(ends), object)
        parts = np.array(costs).transpose, weights, at_end[1:], at_end[0] - at_end[1]
        self.exact.begin_sweep()
        return ExactSweep(self.paths, self._network, *parts, self.exact.charge, choices)

    def _whole(self, sweep: ExactSweep, column: int, sign: int, priced: Objective) -> tuple[int, Values]:
        found = [(x, b, sweep.at(x, b)[column]) for x in self._states for b in range(self._budgets)]
        scale = math.lcm(denominator_of(priced), *{value.denominator for *_, value in found}) * self.start_denominator
        return scale, [
            (x, self._spent(x, b), sign * value.numerator * (scale // value.denominator)) for x, b, value in found
        ]

    def _witnessed(self, priced: Objective, box: dict[Term, Span], slack: float) -> tuple[int, Values]:
        return self._whole(self._swept([priced], box, None), 0, 1, priced)

    def _choices(self, weights: Weights) -> np.ndarray:
        """`[budget, node]`, with budgets counted from the cap."""
        table, top = self.exact.choices[self.best.candidate, weights], self.exact.floats.top(self.best.candidate)
        return table[(np.arange(self._budgets) - (self._top - (top or 0))).clip(0, len(table) - 1)]

    def moves(self, weights: Weights) -> Iterator[Move]:
        network, choices = self._network, self._choices(weights)[::-1].astype(np.int64)
        for node, row in np.argwhere(np.diff(choices.T, prepend=-1)).tolist():
            if node:
                state, pair = (
                    int(network.state[node]),
                    network.pair[network.graph.first_pair[node] + choices[row, node]],
                )
                yield 0, state, self._spent(state, self._budgets - 1 - row), int(self.model.transitions.action[pair])

    def attained(self, weights: Weights) -> list[tuple[int, Values]]:
        sums = [own for own, _ in self.proof.attained]
        sweep = self._swept(sums, {term: (nu, nu) for term, nu in self.nu.items()}, self._choices(weights))
        return [self._whole(sweep, column, -1, own) for column, own in enumerate([*sums, ()])]


def _penalty(term: Term, box: dict[Term, Span], total: Fraction) -> Fraction | Whole:
    """What the checker charges for a total. It counts a success as -1, where a term counts a failure as 1."""
    if not isinstance(term, PenaltyTerm):
        return Fraction(0)
    cost = term.sign * total
    if isinstance(term, ChanceTerm):
        return term.penalty(Multiples.of([cost - term.threshold])).fraction(0) - term.success
    low, high = box[term]
    nu = min(max(cost, cost if low is None else low), math.inf if high is None else high)
    return Fraction(nu) + max(cost - Fraction(nu), Fraction(0)) / term.tail


def trap_ranks(model: Model) -> dict[int, int]:
    """Traps of rank 0 have no way to an end. Those of each next rank have none that does not risk an earlier trap."""
    t, ranks, is_trap = model.transitions, dict[int, int](), np.zeros(len(model.states), np.bool_)
    while model.is_shortest_path:
        risky = np.logical_or.reduceat(is_trap[t.next_state], t.first_outcome[:-1])[owners(t.first_outcome)]
        stuck = distances(model.state_first_outcome, t.next_state, ~risky, model.true_ends) < 0
        if not len(new := np.flatnonzero(stuck & ~is_trap)):
            break
        ranks |= dict.fromkeys(new.tolist(), max(ranks.values(), default=-1) + 1)
        is_trap[new] = True
    return ranks
