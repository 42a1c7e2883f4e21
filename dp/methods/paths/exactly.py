"""A sweep over an endless model in fractions, for what floats cannot settle."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dp.methods.paths.network import GainingCycleError, Network
from dp.methods.paths.space import Paths
from dp.methods.stages import Charge, Whole
from dp.terms import MeanTerm

OPERATION_SIZE = 150  # What a sum of two products of short fractions counts for, in triples.


class Option(NamedTuple):
    """A pair's figures are `known`, plus those of each state of its own cycle times the chance of moving `inside`."""

    known: Whole
    inside: dict[int, Fraction]

    def figures(self, values: dict[int, Whole]) -> Whole:
        return sum((p * values[state] for state, p in self.inside.items()), self.known)


class ExactSweep:
    """`at_end[b]` has each term's figure for an episode that ends with `b` units to spare. Each unit short adds
    `slopes`.

    `values[b][state]` are the figures of the best policy, and `choice[b, node]` its choices in the `network`.
    """

    def __init__(
        self, paths: Paths, means: Sequence[MeanTerm], weights: Whole, at_end: Whole, slopes: Whole, charge: Charge
    ) -> None:
        model, t, is_layered = paths.model, paths.model.transitions, len(slopes) > len(means)
        charge(OPERATION_SIZE * len(t.cost) * (10 + at_end.size))
        self._weights, self._at_end, self._slopes, self._charge = weights, at_end, slopes, charge
        self._first_pair, self.network = t.first_pair.tolist(), paths.layered if is_layered else paths.whole
        p = np.array([outcome.probability for outcome in model.outcomes()])
        costs = [p * np.array(model.costs(term.total, term.sign).fractions()) for term in means]
        self._costs = np.zeros((len(t.action), len(slopes)), object)
        self._costs[:, : len(means)] = np.add.reduceat(costs, t.first_outcome[:-1], axis=1).T
        spending = paths.ledger.spending.tolist() if is_layered else [0] * len(p)
        outcomes = list(zip(model.discount * p, t.next_state.tolist(), spending, strict=True))
        self._outcomes = [outcomes[first:last] for first, last in pairwise(t.first_outcome.tolist())]
        self._slot = dict(zip(paths.whole.state.tolist(), paths.choices.tolist(), strict=True))
        self.values: list[dict[int, Whole]] = []
        self.choice = self.network.no_choices(len(at_end))
        for budget in range(len(at_end)):
            self.values.append({})
            for states in _components(self.network if budget else paths.whole):
                self._settle(budget, states)
            self.choice[budget] = [self._slot[state] for state in self.network.state.tolist()]

    def at(self, state: int, budget: int) -> Whole:
        values = self.values[max(budget, 0)].get(state, self._at_end[max(budget, 0)])
        return values if budget >= 0 else values - budget * self._slopes

    def _option(self, budget: int, pair: int, cycle: set[int]) -> Option:
        known, inside = self._costs[pair], defaultdict[int, Fraction](Fraction)
        for p, state, spent in self._outcomes[pair]:
            if state in cycle and not (budget and spent):
                known, inside[state] = known + p * spent * self._slopes, inside[state] + p
            else:
                known = known + p * self.at(state, budget - spent)
        self._charge_for(known, len(self._outcomes[pair]))
        return Option(known, inside)

    def _charge_for(self, figures: Whole, operations: int) -> None:
        bits = max(figure.denominator.bit_length() for figure in figures)
        self._charge(operations * len(figures) * (OPERATION_SIZE + bits * (1 + bits / 5000)))

    def _rank(self, figures: Whole) -> tuple[Any, Any]:
        return self._weights @ figures, figures[0]

    def _settle(self, budget: int, states: list[int]) -> None:
        """Policy iteration, from the choices of the budget below. A choice changes only for a strict gain."""
        cycle, first, slot, changed = set(states), self._first_pair, self._slot, True
        options = {x: [self._option(budget, pair, cycle) for pair in range(first[x], first[x + 1])] for x in states}
        while changed:
            values, changed = self._solved({x: options[x][slot[x]] for x in states}), False
            for x in states:
                self._charge_for(values[x], sum(1 + len(option.inside) for option in options[x]))
                ranks = [self._rank(option.figures(values)) for option in options[x]]
                if min(ranks) < ranks[slot[x]]:
                    slot[x], changed = ranks.index(min(ranks)), True
        self.values[budget] |= values

    def _solved(self, played: dict[int, Option]) -> dict[int, Whole]:
        """By elimination, from the farthest state in. A pivot is 0 only if the policy never leaves."""
        rows: dict[int, Option] = {}
        place = {state: index for index, state in enumerate(reversed(played))}
        for state in place:
            known, inside = played[state].known, defaultdict(Fraction, played[state].inside)
            while (gone := min(inside.keys() & rows.keys(), key=place.__getitem__, default=None)) is not None:
                share = inside.pop(gone)
                self._charge_for(known := known + share * rows[gone].known, 1 + len(rows[gone].inside))
                for after, p in rows[gone].inside.items():
                    inside[after] += share * p
            if not (leaving := 1 - inside.pop(state, Fraction(0))):
                raise GainingCycleError(np.array([self._first_pair[x] + self._slot[x] for x in played]))
            rows[state] = Option(known / leaving, {after: p / leaving for after, p in inside.items()})
        values: dict[int, Whole] = {}
        for state in played:
            values[state] = rows[state].figures(values)
        return values


def _components(network: Network) -> Iterator[list[int]]:
    """The states of each, successors first."""
    states, low, ends = network.state.tolist(), 1, dict(network.graph.cycles.tolist())
    while low < len(states):
        yield states[low : (low := ends.get(low, low + 1))]
