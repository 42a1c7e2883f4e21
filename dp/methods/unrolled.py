"""The Bellman route: backward sweeps over the unrolled augmented MDP."""

from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dp.law import FAINT, TIE
from dp.methods.residues import probability_residues, residues
from dp.methods.safest import Safest, ToGo, on_graph
from dp.model import Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import kernel
from dp.policy import Policy, Table, TablePolicy
from dp.search.levels import Mixture, Sweep, weights
from dp.unroll import Unrolled


class BellmanRoute:
    """Totals are measured from `reference`, exactly. For a chance goal the reference is the threshold."""

    name = "bellman"

    def __init__(self, graph: Unrolled, reference: Fraction, *, chance: bool) -> None:
        self.graph, self.model, self.reference, self.chance = graph, graph.model, reference, chance
        self.totals = graph.totals.minus(reference)
        self.nus = np.zeros(1) if chance else self.totals.floats
        self._nodes = len(graph.state)
        self._values = np.zeros((self._nodes + len(graph.totals), 2))
        self._choice = np.empty(self._nodes, np.int64)

    def nu(self, candidate: int) -> Fraction:
        return self.graph.totals.fraction(candidate)

    def penalty(self, candidate: int) -> Floats:
        """What each total adds to the excess."""
        if self.chance:
            return (self.totals.numerators >= 0).astype(float)
        return np.maximum(self.nus - self.nus[candidate], 0)

    def sweep(self, candidate: int, lam: float) -> Sweep:
        start = self._start_values(self.penalty(candidate), lam)
        return Sweep(lam, candidate, start[:1], start[1:])

    def chord(self, run: slice, lam: float) -> Floats:
        """Lower bounds on the swept minimum along a run of candidates, whose error is of second order in its length.

        `(J - nu)+ >= (J - nu) 1{J > middle}`, which is linear in `nu`. The least over policies is then concave in
        `nu`, so it lies above its chord.
        """
        nus = self.nus[run]
        beyond = self.nus > (nus[0] + nus[-1]) / 2
        ends = [self._start_values((self.nus - nu) * beyond, lam) * weights(lam) for nu in nus[[0, -1]]]
        rounding = TIE * (np.abs(ends).sum() + weights(lam)[1] * np.abs(nus).max())
        return np.interp(nus, nus[[0, -1]], np.sum(ends, axis=1)) - rounding

    def _start_values(self, penalty: Floats, lam: float) -> Floats:
        graph = self.graph
        self._values[self._nodes :, 1] = penalty
        _backward(
            graph.model.transitions, graph.state, graph.weight, graph.first_edge, graph.target,
            *weights(lam), self._values, self._choice,
        )  # fmt: skip
        return graph.model.start_probabilities @ self._values[graph.start]

    def safest(self, candidates: Ints) -> list[Safest]:
        graph, model, found = self.graph, self.model, []
        common = model.transitions, probability_residues(model), graph.state, graph.weight, graph.first_edge
        for candidate in candidates.tolist():
            past = self.totals if self.chance else graph.totals.minus(self.nu(candidate))
            to_go, ends = ToGo.zeros(len(self._values)), slice(self._nodes, None)
            if self.chance:
                to_go.excess[ends] = to_go.residue[ends] = past.numerators >= 0
            else:
                to_go.excess[ends] = np.maximum(past.floats, FAINT) * (past.numerators > 0)
                to_go.residue[ends] = residues(past) * (past.numerators > 0)
            choice = np.empty(self._nodes, np.int64)
            on_graph(*common, graph.target, to_go, candidate * self._nodes, choice)
            figures = to_go.at_start(model, graph.start, np.zeros_like(graph.start))
            found.append(Safest(candidate, *figures, partial(self._deterministic, choice)))
        return found

    def _deterministic(self, choice: Ints) -> Policy:
        return policy_from_flow(self.graph, np.zeros((self._nodes, len(self.model.actions))), choice)

    def greedy(self, candidate: int, lam: float) -> Ints:
        """The pair that each node plays in the sweep's policy."""
        self.sweep(candidate, lam)
        return self._choice.copy()

    def policy(self, mixture: Mixture) -> Policy:
        """The Markov policy with the mixture's occupation measure. Where it never goes, it plays the safe line."""
        graph, model = self.graph, self.graph.model
        nodes = np.arange(self._nodes)
        flow = np.zeros((self._nodes, len(model.actions)))
        for line, share in ((mixture.risky, mixture.share), (mixture.safe, 1 - mixture.share)):
            if share > 0 or line is mixture.safe:
                choice = self.greedy(mixture.candidate, line.lam)
                mass = np.zeros(len(self._values))
                np.add.at(mass, graph.start, share * model.start_probabilities)
                _forward(model.transitions, graph.state, graph.first_edge, graph.target, choice, mass)
                flow[nodes, model.transitions.action[choice]] += mass[: self._nodes]
        return policy_from_flow(graph, flow, choice)


def policy_from_flow(graph: Unrolled, flow: Floats, default_pair: Ints) -> TablePolicy:
    """Normalise an occupation measure `flow[node, action]`. Nodes without flow play their `default_pair`."""
    unreached = np.flatnonzero(~flow.any(axis=1))
    flow[unreached, graph.model.transitions.action[default_pair[unreached]]] = 1
    flow /= flow.sum(axis=1, keepdims=True)
    rows = np.split(flow, graph.first_node[1:-1])
    return TablePolicy([Table(*layer) for layer in zip(graph.layers, rows, strict=True)], flow.shape[1])


@kernel
def _backward(
    t: Transitions, state: Ints, weight: Floats, first_edge: Ints, target: NDArray[np.int32],
    on_mean: float, on_excess: float, values: Floats, choice: Ints,
) -> None:  # fmt: skip
    """Apply the optimal Bellman operator from the last node to the first.

    `values[node]` is the (mean, excess) to go, discounted to step 0; the rows of the ends come filled in.
    """
    for node in range(len(state) - 1, -1, -1):
        first = t.first_pair[state[node]]
        edge = first_edge[node]
        best, best_mean, best_excess = first, 0.0, 0.0
        for pair in range(first, t.first_pair[state[node] + 1]):
            mean, excess = weight[node] * t.mean_cost[pair], 0.0
            for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
                arrival = np.uint32(target[edge])
                mean += t.probability[np.uint64(outcome)] * values[arrival, 0]
                excess += t.probability[np.uint64(outcome)] * values[arrival, 1]
                edge += 1
            # Comparing differences lets the mean decide between equal excesses, however large their price.
            if pair == first or on_mean * (mean - best_mean) + on_excess * (excess - best_excess) < 0:
                best, best_mean, best_excess = pair, mean, excess
        choice[node], values[node, 0] = best, best_mean
        values[node, 1] = FAINT if 0 < best_excess < FAINT else best_excess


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
