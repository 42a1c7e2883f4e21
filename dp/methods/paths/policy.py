"""A policy with no step, stored as a choice for each state and budget."""

from collections.abc import Sequence

import numpy as np

from dp.methods.paths.network import Flow, Network
from dp.methods.paths.space import Paths
from dp.numerics.arrays import Floats, Ints
from dp.numerics.graphs import owners
from dp.policy import ChoicePolicy, Policy, StatePolicy


class PathPolicy(Policy):
    """Its budget is `room[state]` less what has been spent, in whole numbers of `unit`, and from 0 up to the last row.

    Cell `budget * nodes + node` plays the node's action number `choice[budget, node]`, unless it is among the `mixed`,
    which have a row of `shares` each.
    """

    reads_step = False

    def __init__(self, paths: Paths, top: int, choice: np.ndarray, mixed: Ints, shares: Floats) -> None:
        model, ledger, network = paths.model, paths.ledger, paths.layered
        self.unit, self.room = model.constraint_sign * ledger.way * ledger.unit, top - ledger.least
        self.node, self.choice, self.mixed, self.shares = network.node, choice, mixed, shares
        self._first_pair, self._action = network.graph.first_pair, model.transitions.action[network.pair]
        rooms = self.room[network.state[1:]]
        low, high = sorted(float(self.unit * int(end)) for end in (rooms.min() - len(choice), rooms.max()))
        self.changes_within = low, high

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        state = np.atleast_1d(np.asarray(state, np.int64))
        return self.at_budgets(state, self.room[state] - np.rint(np.divide(spent, float(self.unit))))

    def at_budgets(self, state: Ints, budget: np.ndarray) -> Floats:
        result = np.zeros((len(state), self.shares.shape[1]))
        row = np.flatnonzero((self.node[state] > 0) & ~np.isnan(budget))
        node, budget = self.node[state[row]], budget[row].clip(0, len(self.choice) - 1).astype(np.int64)
        result[row, self._action[self._first_pair[node] + self.choice[budget, node]]] = 1
        if len(self.mixed):
            cell = budget * self.choice.shape[1] + node
            place = np.searchsorted(self.mixed, cell).clip(max=len(self.mixed) - 1)
            result[row[self.mixed[place] == cell]] = self.shares[place[self.mixed[place] == cell]]
        return result


def mixed_policy(paths: Paths, top: int | None, tables: Sequence[np.ndarray], shares: Sequence[float]) -> Policy:
    """The policy that visits everything as often as a mixture of these does. Where none goes, it plays as the first.

    With no `top`, which is the total at which the budget is 0, it reads only the state.
    """
    model, network = paths.model, paths.whole if top is None else paths.layered
    cells, rows = _mixed_cells(paths, network, top, tables, shares)
    if top is not None:
        return PathPolicy(paths, top, tables[0], cells, rows)
    action = model.legal.argmax(axis=1) if len(tables) > 1 else np.zeros(len(model.states), np.int64)
    action[network.state[1:]] = model.transitions.action[
        network.pair[network.graph.first_pair[1:-1] + tables[0][0, 1:]]
    ]
    if len(tables) == 1:
        return ChoicePolicy(action[None], len(model.actions))
    table = (action[:, None] == np.arange(len(model.actions))).astype(float)
    table[network.state[cells]] = rows
    return StatePolicy(table)


def _mixed_cells(
    paths: Paths, network: Network, top: int | None, tables: Sequence[np.ndarray], shares: Sequence[float]
) -> tuple[Ints, Floats]:
    """Where a policy that goes there differs from the first, and how often each action is played there."""
    model, cells, rows = paths.model, [np.zeros(0, np.int64)], [np.zeros((0, len(paths.model.actions)))]
    if len(tables) == 1:
        return cells[0], rows[0]
    last, starts = len(tables[0]) - 1, model.start_states
    level = np.zeros_like(starts) if top is None else paths.ledger.least[starts] - (top - last)
    flows = [Flow(network, starts, level, share * model.start_probabilities, last) for share in shares]
    node_of, in_whole = owners(network.graph.first_pair), np.r_[0, network.node[paths.whole.state[1:]]]
    slot, action = np.arange(len(node_of)) - network.graph.first_pair[node_of], model.transitions.action[network.pair]
    while levels := [min(flow.waiting) for flow in flows if flow.waiting]:
        budget, visits = last - min(levels), np.zeros((len(flows), len(network)))
        choices = np.array([table[budget] for table in tables])
        for own, flow, choice in zip(visits, flows, choices, strict=True):
            if budget == 0:
                own[in_whole] = _visits(paths.whole, flow.pooled(paths.whole), choice[in_whole])
                flow.waiting.clear()
            elif last - budget in flow.waiting:
                own[:] = flow.push(last - budget, (slot == choice[node_of]).astype(float))[0]
        node = np.flatnonzero(((choices != choices[0]) & (visits > 0)).any(axis=0))
        plays = np.zeros((len(node), len(model.actions)))
        for own, choice in zip(visits[:, node], choices[:, node], strict=True):
            plays[np.arange(len(node)), action[network.graph.first_pair[node] + choice]] += own
        cells.append(budget * len(network) + node)
        rows.append(plays / plays.sum(axis=1, keepdims=True))
    return np.concatenate(cells[::-1]), np.concatenate(rows[::-1])


def _visits(network: Network, mass: Floats, choice: np.ndarray) -> Floats:
    play = np.zeros(len(network.pair))
    play[network.graph.first_pair[1:-1] + choice[1:]] = 1
    return network.push(mass, play)[0]
