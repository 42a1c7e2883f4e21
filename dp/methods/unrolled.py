"""Backward sweeps over the unrolled augmented MDP, which takes any list of terms."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dp.law import FAINT, TIE
from dp.limits import Limits
from dp.methods.base import Levels, Method, Safest, Shares, Sweep, Weights
from dp.methods.residues import probability_residues, residues
from dp.methods.safest import ToGo, on_graph
from dp.model import Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Multiples
from dp.numerics.jit import kernel
from dp.policy import Policy
from dp.programme import Programme
from dp.terms import PenaltyTerm, Term
from dp.unroll import Unrolled, policy_from_flow

_SHORTEST_CHORD = 8
_CANDIDATE_SIZE = 100  # In triples.


class UnrolledMethod(Method):
    """A sweep serves one candidate. The candidate levels are the possible totals."""

    name = "bellman"

    def __init__(self, programme: Programme, graph: Unrolled, limits: Limits, around: Fraction = Fraction(0)) -> None:
        super().__init__(programme, around)
        self.graph, self.limits, self.levels, self._nodes, self._sweeps = graph, limits, {}, len(graph.state), 0
        self._values = np.zeros((self._nodes + len(graph.totals), len(self.terms)))
        self._choice = np.empty(self._nodes, np.int64)
        self._past: dict[Term, Floats] = {}
        for term in self.penalties:
            if term.has_free_level:
                self._free(term)
            else:
                self.levels[term] = Levels.fixed(term.fixed_level)
                self._values[self._nodes :, self.terms.index(term)] = self._penalty(term, term.fixed_level).floats
        if sum(count > 1 for count in self.shape) > 1:
            limits.check(_CANDIDATE_SIZE * math.prod(self.shape), "the list of the levels' combinations")

    def _totals(self, term: PenaltyTerm) -> Multiples:
        return self.graph.totals.times(term.sign * self.model.constraint_sign)

    def _penalty(self, term: PenaltyTerm, level: Fraction) -> Multiples:
        return term.penalty(self._totals(term).minus(level))

    def _free(self, term: PenaltyTerm) -> None:
        bound, order = self.bound_on(term), slice(None, None, term.sign * self.model.constraint_sign)
        totals = self._totals(term).take(order)
        every = Levels.of(totals, self.reference(term, totals.fraction(len(totals) - 1)))
        kept = slice(None if bound is None else max(int(np.searchsorted(every.floats, 0, "right")), 1))
        self.levels[term] = Levels(every.exact.take(kept), every.reference, every.floats[kept])
        self._past[term] = every.floats[order]

    def _penalties(self, candidate: int) -> dict[PenaltyTerm, Floats]:
        """Of each total, for the terms with a free level."""
        return {
            term: term.float_penalty(self._past[term] - self.levels[term].floats[place])
            for term, place in zip(self.penalties, self.places(candidate), strict=True)
            if term.has_free_level
        }

    def sweep(self, candidate: int, weights: Weights) -> Sweep:
        return Sweep(weights, candidate, self._start_values(self._penalties(candidate), weights)[:, None])

    def has_chord(self, run: slice) -> bool:
        return run.stop - run.start >= _SHORTEST_CHORD

    def chord(self, run: slice, weights: Weights) -> Floats:
        """Its error is of second order in the run's length.

        `(J - nu)+ >= (J - nu) 1{J > middle}`, which is linear in `nu`. The least over policies is then concave in
        `nu`, so it lies above its chord.
        """
        last, first = self.penalties[-1], run.start % self.shape[-1]
        nus = self.levels[last].floats[first : first + run.stop - run.start]
        fixed = self._penalties(run.start)
        slope = last.slope * (self._past[last] > (nus[0] + nus[-1]) / 2)
        ends = [
            self._start_values(fixed | {last: (self._past[last] - nu) * slope}, weights) * weights
            for nu in nus[[0, -1]]
        ]
        rounding = TIE * (np.abs(ends).sum() + weights[-1] * np.abs(nus).max())
        return np.interp(nus, nus[[0, -1]], np.sum(ends, axis=1)) - rounding

    def _start_values(self, penalties: dict[PenaltyTerm, Floats], weights: Weights) -> Floats:
        graph, self._sweeps = self.graph, self._sweeps + 1
        self.limits.tell(f"sweep {self._sweeps} of {self._nodes:,} triples")
        for term, penalty in penalties.items():
            self._values[self._nodes :, self.terms.index(term)] = penalty
        edges = self.model.transitions, graph.state, graph.weight, graph.first_edge, graph.target
        _backward(*edges, self.step_costs, tuple(map(float, weights)), self._values, self._choice)
        return self.model.start_probabilities @ self._values[graph.start]

    def safest(self, candidates: Ints) -> list[Safest]:
        graph, model, (term,), found = self.graph, self.model, self.penalties, []
        common = model.transitions, probability_residues(model), graph.state, graph.weight, graph.first_edge
        for candidate in candidates.tolist():
            penalty, to_go = self._penalty(term, self.level(candidate)[term]), ToGo.zeros(len(self._values))
            to_go.excess[self._nodes :] = np.maximum(penalty.floats, FAINT) * (penalty.numerators > 0)
            to_go.residue[self._nodes :] = residues(penalty)
            choice = np.empty(self._nodes, np.int64)
            on_graph(*common, graph.target, to_go, candidate * self._nodes, choice)
            figures = to_go.at_start(model, graph.start, np.zeros_like(graph.start))
            found.append(Safest(candidate, *figures, partial(self._deterministic, choice)))
        return found

    def _deterministic(self, choice: Ints) -> Policy:
        return policy_from_flow(self.graph, np.zeros((self._nodes, len(self.model.actions))), choice)

    def policy(self, candidate: int, shares: Shares) -> Policy:
        """Where it never goes, it plays as the first of the mixture does."""
        graph, t = self.graph, self.model.transitions
        flow = np.zeros((self._nodes, len(self.model.actions)))
        for weights, share in reversed(shares):
            self.sweep(candidate, weights)
            mass = np.bincount(graph.start, share * self.model.start_probabilities, len(self._values)).astype(float)
            _forward(t, graph.state, graph.first_edge, graph.target, self._choice, mass)
            flow[np.arange(self._nodes), t.action[self._choice]] += mass[: self._nodes]
        return policy_from_flow(graph, flow, self._choice)


@kernel
def _backward(
    t: Transitions, state: Ints, discount: Floats, first_edge: Ints, target: NDArray[np.int32],
    step_costs: Floats, weights: tuple[float, ...], values: Floats, choice: Ints,
) -> None:  # fmt: skip
    """Apply the optimal Bellman operator from the last node to the first.

    `values[node, term]` is the figure to go, discounted to step 0; the rows of the ends come filled in. The weights are
    a tuple, so that the loops over terms are unrolled when it compiles.
    """
    own, best, means = np.empty(len(weights)), np.empty(len(weights)), len(step_costs)
    for node in range(len(state) - 1, -1, -1):
        first, edge = t.first_pair[state[node]], first_edge[node]
        for pair in range(first, t.first_pair[state[node] + 1]):
            for term in range(len(weights)):
                own[term] = discount[node] * step_costs[term, pair] if term < means else 0.0
            for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
                arrival, p = np.uint32(target[edge]), t.probability[np.uint64(outcome)]
                for term in range(len(weights)):
                    own[term] += p * values[arrival, term]
                edge += 1
            # Comparing differences lets the mean decide between equal penalties, however large their price.
            loss = 0.0
            for term in range(len(weights)):
                loss += weights[term] * (own[term] - best[term])
            if pair == first or loss < 0:
                choice[node] = pair
                for term in range(len(weights)):
                    best[term] = own[term]
        for term in range(len(weights)):
            values[node, term] = FAINT if term >= means and 0 < best[term] < FAINT else best[term]


@kernel
def _forward(
    t: Transitions, state: Ints, first_edge: Ints, target: NDArray[np.int32], choice: Ints, mass: Floats
) -> None:
    """Push the starting `mass` through a deterministic policy."""
    for node in range(len(state)):
        if mass[node] > 0:
            shift = first_edge[node] - t.first_outcome[t.first_pair[state[node]]]
            for outcome in range(t.first_outcome[choice[node]], t.first_outcome[choice[node] + 1]):
                mass[target[outcome + shift]] += mass[node] * t.probability[outcome]
