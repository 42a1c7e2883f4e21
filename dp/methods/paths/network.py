"""A graph beside the model that it stands for: least totals and visits, in the model's own numbering."""

from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.methods.paths.backward import GAINING, SURE, Job, backward
from dp.methods.paths.forward import forward
from dp.methods.paths.graph import END, Graph, first_choices, folded
from dp.model import Transitions
from dp.numerics.arrays import Floats, Ints, expand, offsets
from dp.numerics.chains import SOLVED, UNORDERED, UNORDERED_SIZE, elimination_order
from dp.numerics.graphs import components, grouped

_BATCH_WORK = 50_000_000  # The transitions of one kernel call, so that Ctrl-C is heard.


class GainingCycleError(ArithmeticError):
    """Some of the model's `pairs`, which are those of a policy, form a cycle that gains without limit."""

    def __init__(self, pairs: Ints) -> None:
        self.pairs = pairs


class Arrivals(NamedTuple):
    """Outcome `o` arrives at `place[o]`. The nodes come first, and then the `nodes` that each amount leads to."""

    place: Ints
    amounts: list[int]
    nodes: list[Ints]


class Network:
    """The `states` go on, and every other ends. Within a cycle they keep their order, best with the end's nearest
    first.

    `state[node]` and `pair[pair]` are the model's numbers for the graph's.
    """

    def __init__(
        self, t: Transitions, states: Ints, spending: Ints | None = None, discount: Fraction = Fraction(1)
    ) -> None:
        spending = np.zeros(len(t.next_state), np.int64) if spending is None else spending
        self.node = np.full(len(t.first_pair) - 1, END)
        self.node[states] = 1
        free = (self.node[t.next_state] != END) & (spending == 0)
        component = components(t.first_outcome[t.first_pair], t.next_state, free, states)[states]
        first, order = grouped(component, int(component.max()) + 1)
        self.state = np.r_[-1, states[order]]
        self.node[self.state[1:]] = np.arange(1, len(self.state))
        self.pair = expand(t.first_pair, self.state[1:])[1]
        first_pair = offsets(np.r_[0, np.diff(t.first_pair)[self.state[1:]]])
        outcomes = t.first_outcome, self.node[t.next_state], t.probability, spending
        parts = folded(*outcomes, first_pair, self.pair, float(discount), float(1 - discount))
        large = np.flatnonzero(np.diff(first) > 1)
        cycles = 1 + np.column_stack([first[large], first[large + 1]])
        self.graph = Graph(first_pair, *parts, cycles, np.full(len(self.state), -1), np.zeros(len(cycles), np.int64))

    def __len__(self) -> int:
        return len(self.state)

    def no_choices(self, budgets: int) -> np.ndarray:
        """`[budget, node]`, to be counted from each node's first pair."""
        return np.zeros((budgets, len(self)), np.min_scalar_type(int(np.diff(self.graph.first_pair).max())))

    def ending_choices(self, distance: Ints) -> Ints:
        """From each state's `distance` to an end."""
        return first_choices(self.graph, np.r_[0, distance[self.state[1:]].clip(min=1)])

    def pair_costs(self, costs: Floats) -> Floats:
        """The model's `[column, pair]` as the graph's. A pair that only stays put is never worth playing."""
        own, leaving = costs[:, self.pair], self.graph.leaving
        if len(gaining := np.flatnonzero((leaving == 0) & (own.min(axis=0) < 0))):
            raise GainingCycleError(self.pair[gaining[:1]])
        return np.divide(own, leaving, out=np.full(own.shape, np.inf), where=leaving > 0)

    def ring(self, columns: int, budgets: int) -> Floats:
        """Room for the values of the layers that one can read, and of its own."""
        spending = self.graph.spending
        cells = len(self) * (1 + int(spending.max(initial=0, where=spending < budgets)))
        return np.empty((columns, 1 << (cells - 1).bit_length()))

    def sweep(self, job: Job, at_end: Floats, watched: Ints, choice: np.ndarray) -> tuple[Floats, int]:
        """From budget 1 up. Returns `[column, budget, i]` for the nodes `watched[i]`, and the doubt."""
        seen, budget, doubt = np.empty((len(job.costs), len(choice), len(watched))), 1, SURE
        batch = 1 + _BATCH_WORK // (len(self.graph.target) + 100 * len(self.graph.cycles) + 10)
        while budget < len(choice):
            budgets = budget, min(budget + batch, len(choice))
            status, budget, cycle, own_doubt = backward(self.graph, job, budgets, at_end, watched, seen, choice)
            doubt = max(doubt, own_doubt)
            if status == GAINING:
                nodes = slice(*self.graph.cycles[cycle])
                raise GainingCycleError(self.pair[self.graph.first_pair[nodes] + choice[budget, nodes]])
            self._mend(status, cycle)
        return seen, doubt

    def least(
        self, costs: Floats, guess: Ints | None = None, *,
        first: int = 0, second: int = 0, tie: float = 0.0, floors: Floats | None = None,
    ) -> tuple[Floats, Ints, int]:  # fmt: skip
        """With no budget: the best policy's `[column, node]`, its choices and the doubt. The `guess` must end."""
        choice, zeros = self.no_choices(2), np.zeros(len(costs))
        choice[0] = 0 if guess is None else guess
        floors = zeros if floors is None else floors
        job = Job(self.pair_costs(costs), self.ring(len(costs), 0), zeros[:, None], zeros, floors, first, second, tie)
        seen, doubt = self.sweep(job, np.zeros((len(costs), 2)), np.arange(len(self)), choice)
        return np.ascontiguousarray(seen[:, 1]), choice[1].astype(np.int64), doubt

    @cached_property
    def arrivals(self) -> Arrivals:
        graph, spends = self.graph, np.flatnonzero(self.graph.spending)
        amounts, amount = np.unique(graph.spending[spends], return_inverse=True)
        keys, key = np.unique(amount * len(self) + graph.target[spends] % len(self), return_inverse=True)
        place = graph.target.copy()
        place[spends] = len(self) + key
        nodes = np.split(keys % len(self), np.searchsorted(keys, len(self) * np.arange(1, len(amounts) + 1)))
        return Arrivals(place, amounts.astype(np.int64).tolist(), nodes[:-1])

    def push(self, mass: Floats, play: Floats) -> tuple[Floats, Floats, float]:
        """Take the nodes' `mass` through one layer, with the graph's pairs played with probability `play`.

        Returns each node's visits, the mass that comes to each of the `arrivals`, and that which never leaves.
        """
        places = len(self) + sum(map(len, self.arrivals.nodes))
        while True:
            arrived, visits = np.zeros(places), np.zeros(len(self))
            arrived[: len(self)] = mass
            status, cycle, lost = forward(self.graph, play, self.arrivals.place, arrived, visits)
            if status == SOLVED:
                return visits, arrived, lost
            self._mend(status, cycle)

    def _mend(self, status: int, cycle: int) -> None:
        """A kernel stops where it needs an order of elimination. Cycles of about that size then get theirs too."""
        if status == SOLVED:
            return
        graph, sizes = self.graph, np.diff(self.graph.cycles).ravel()
        if status != UNORDERED:
            raise TooLargeError(
                f"a cycle of {sizes[cycle]:,} states is too slow to leave and too tangled to solve; give a `horizon=`"
            )
        for low, high in graph.cycles[(sizes > UNORDERED_SIZE) & (sizes <= 2 * sizes[cycle])].tolist():
            if graph.order[low] < 0:
                source, outcome = expand(graph.first_outcome[graph.first_pair[low : high + 1]], np.arange(high - low))
                inside = (target := graph.target[outcome] - low) >= 0
                graph.order[low:high] = elimination_order(source[inside], target[inside], high - low)


class Flow:
    """The mass of a policy's episodes that is `waiting` at each level, which is how much has been spent."""

    def __init__(self, network: Network, state: Ints, level: Ints, mass: Floats, top: float = np.inf) -> None:
        """Levels from `top` on are one."""
        self.network, self.waiting, self._top = network, dict[int, Floats](), top
        for own in np.unique(level).tolist():
            np.add.at(self._layer(own), network.node[state[level == own]], mass[level == own])

    def _layer(self, level: int) -> Floats:
        if (level := int(min(level, self._top))) not in self.waiting:
            self.waiting[level] = np.zeros(len(self.network))
        return self.waiting[level]

    def push(self, level: int, play: Floats) -> tuple[Floats, float, float]:
        """Returns each node's visits at this level, the mass that ends there, and that which stays for ever."""
        network, place = self.network, len(self.network)
        visits, arrived, lost = network.push(self.waiting.pop(level), play)
        for amount, nodes in zip(network.arrivals.amounts, network.arrivals.nodes, strict=True):
            if (mass := arrived[place : (place := place + len(nodes))]).any():
                self._layer(level + amount)[nodes] += mass
        return visits, float(arrived[END]), lost

    def pooled(self, other: Network) -> Floats:
        """All that is waiting, on the nodes of another network of the same states."""
        mass = sum(self.waiting.values(), np.zeros(len(self.network)))
        return np.r_[mass[END], mass[self.network.node[other.state[1:]]]]
