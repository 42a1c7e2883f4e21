"""A sweep over an endless model in fractions, for what floats cannot settle."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dp.methods.paths.network import GainingCycleError, Network
from dp.methods.paths.space import Paths
from dp.methods.stages import Charge, Whole

OPERATION_SIZE = 150  # What a sum of two products of short fractions counts for, in triples.


class Option(NamedTuple):
    """A pair's figures are `known`, plus those of each state of its own cycle times the chance of moving `inside`."""

    known: Whole
    inside: dict[int, Fraction]

    def figures(self, values: dict[int, Whole]) -> Whole:
        return sum((p * values[state] for state, p in self.inside.items()), self.known)


class ExactSweep:
    """The best policy for the weighted columns, or else the one that has these `choices` at each budget.

    The first columns are the totals of `costs()[pair]`. `at_end[b]` has each column's figure for an episode that ends
    with `b` units to spare, and each unit short of 0 adds `slopes`. `values[b][state]` are the policy's figures.
    """

    def __init__(
        self, paths: Paths, network: Network, costs: Callable[[], Whole], weights: Whole, at_end: Whole, slopes: Whole,
        charge: Charge, choices: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        t, self._is_fixed = paths.model.transitions, choices is not None
        charge(OPERATION_SIZE * len(t.cost) * (10 + at_end.size))
        self._weights, self._at_end, self._slopes, self._charge = weights, at_end, slopes, charge
        self._first_pair, self._costs = t.first_pair.tolist(), np.zeros((len(t.action), len(slopes)), object)
        own = costs()  # Only now, since a large model is refused above.
        self._costs[:, : own.shape[1]] = own
        spending = [0] * len(t.cost) if network is paths.whole else paths.ledger.spending.tolist()
        outcomes = list(
            zip(paths.model.discount * paths.exact_probability, t.next_state.tolist(), spending, strict=True)
        )
        self._outcomes = [outcomes[first:last] for first, last in pairwise(t.first_outcome.tolist())]
        self._slot = dict(zip(paths.whole.state.tolist(), paths.choices.tolist(), strict=True))
        self.values: list[dict[int, Whole]] = []
        self.choice, states = network.no_choices(len(at_end)), network.state.tolist()
        for budget in range(len(at_end)):
            self.values.append({})
            if choices is not None:
                self._slot = dict(zip(states, choices[budget].tolist(), strict=True))
            for cycle in _components(network if budget else paths.whole):
                self._settle(budget, cycle)
            self.choice[budget] = [self._slot[state] for state in states]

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
        if self._is_fixed:
            self.values[budget] |= self._solved({x: self._option(budget, first[x] + slot[x], cycle) for x in states})
            return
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
