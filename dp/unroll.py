"""The augmented MDP, written out: every `(step, state, spent)` that some policy can reach."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dp.errors import InputError, TooLargeError
from dp.model import Model
from dp.numerics.arrays import Bools, Floats, Ints, distinct, expand, offsets
from dp.numerics.exact import Multiples, joined
from dp.policy import Situations, Table, TablePolicy

MAX_TRANSITIONS = 100_000_000
_FEW_VALUES = 10_000


class Arrivals(NamedTuple):
    """Where a batch of transitions leads: to situation `place[i]` of `going`, or past them to one of the `totals`."""

    going: Situations
    totals: Multiples
    place: Ints


def first_arrivals(model: Model) -> Arrivals:
    """The start states, with nothing spent."""
    state = model.start_states
    return _arrivals(state, np.zeros_like(state), Multiples(np.zeros(1, np.int64), 1), model.ends[state])


def advance(model: Model, step: int, here: Situations, source: Ints, outcome: Ints, *, spend: bool = True) -> Arrivals:
    """Take `outcome[i]` from situation `source[i]`. Totals are exact and in the user's sign, or 0 without `spend`."""
    levels, level = here.levels, here.level[source]
    if spend:
        column = model.constraint_cost
        if len(column.written) > _FEW_VALUES and 4 * len(outcome) < len(column.index):
            costs, cost = column.take(outcome).levels  # Fractions are slow to make, so only these outcomes get one.
        else:
            costs, cost = column.levels[0], column.levels[1][outcome]
        # Exact sums are slow, so each distinct pair of a level and a cost is added once.
        pairs, pair = distinct(level * len(costs) + cost, len(levels) * len(costs))
        paid = costs.take(pairs % len(costs)).times(model.constraint_sign * model.discount**step)
        levels, rank = levels.take(pairs // len(costs)).plus(paid).distinct()
        level = rank[pair]
    state = model.transitions.next_state[outcome]
    return _arrivals(state, level, levels, model.ends[state] | (step + 1 == model.horizon))


def _arrivals(state: Ints, level: Ints, levels: Multiples, ended: Bools) -> Arrivals:
    end = int(state.max()) + 1
    keys, index = distinct(np.where(ended, end, state) * len(levels) + level, (end + 1) * len(levels))
    states, key_level = np.divmod(keys, len(levels))
    going = int(np.searchsorted(states, end))
    kept, kept_level = distinct(key_level[:going], len(levels))
    return Arrivals(Situations(states[:going], kept_level, levels.take(kept)), levels.take(key_level[going:]), index)


@dataclass(frozen=True, eq=False)
class Unrolled:
    """Nodes are the situations of every layer, in order, followed by one end for each of the `totals`.

    Node `n` has one edge for each outcome of its state, from `first_edge[n]` on, and edge `e` leads to `target[e]`.
    `totals` are the possible values of J as costs, in increasing order.
    """

    model: Model
    layers: list[Situations]
    totals: Multiples
    start: Ints
    target: NDArray[np.int32]

    @cached_property
    def first_node(self) -> Ints:
        return offsets(np.array([len(layer) for layer in self.layers]))

    @cached_property
    def state(self) -> Ints:
        return np.concatenate([layer.state for layer in self.layers])

    @cached_property
    def first_edge(self) -> Ints:
        return offsets(np.diff(self.model.state_first_outcome)[self.state])

    @cached_property
    def weight(self) -> Floats:
        """`discount ** step` for each node."""
        return np.repeat(float(self.model.discount) ** np.arange(len(self.layers)), np.diff(self.first_node))

    @cached_property
    def choices(self) -> tuple[Ints, Ints]:
        """Every action of every node, as (node, pair). These are the columns of an occupation measure."""
        return expand(self.model.transitions.first_pair, self.state)


def unroll(model: Model, limit: int = MAX_TRANSITIONS) -> Unrolled:
    """Enumerate forwards, refusing as soon as there would be more than `limit` transitions."""
    if model.endless or model.is_shortest_path:
        raise InputError("an endless model cannot be written out exactly; give it a `horizon=`")
    steps, outcomes = [first_arrivals(model)], np.diff(model.state_first_outcome)
    size = layer = 0
    while len(here := steps[-1].going):
        before, layer = layer, int(outcomes[here.state].sum())
        size += layer
        # Where a cycle has grown the layers this large, they will not shrink: refuse before the work is done.
        to_come = (
            layer * (model.horizon - len(steps)) if model.clocked and model.horizon and layer > max(before, 1e5) else 0
        )
        check_size(size + to_come, limit, len(steps) - 1)
        arrivals = advance(model, len(steps) - 1, here, *expand(model.state_first_outcome, here.state))
        steps.append(arrivals._replace(place=arrivals.place.astype(np.int32)))

    totals, total_rank = joined([step.totals for step in steps]).times(model.constraint_sign).distinct()
    first_node = offsets(np.array([len(step.going) for step in steps]))
    ends = np.split(first_node[-1] + total_rank, np.cumsum([len(step.totals) for step in steps]))
    targets = [
        np.concatenate([np.arange(first_node[k], first_node[k + 1]), ends[k]]).astype(np.int32)[step.place]
        for k, step in enumerate(steps)
    ]
    layers = [step.going for step in steps[:-1]]
    return Unrolled(model, layers, totals, targets[0].astype(np.int64), np.concatenate(targets[1:]))


def policy_from_flow(graph: Unrolled, flow: Floats, default_pair: Ints) -> TablePolicy:
    """Normalise an occupation measure `flow[node, action]`. Nodes without flow play their `default_pair`."""
    unreached = np.flatnonzero(~flow.any(axis=1))
    flow[unreached, graph.model.transitions.action[default_pair[unreached]]] = 1
    flow /= flow.sum(axis=1, keepdims=True)
    rows = np.split(flow, graph.first_node[1:-1])
    return TablePolicy([Table(*layer) for layer in zip(graph.layers, rows, strict=True)], flow.shape[1])


def check_size(transitions: int, limit: int, step: int) -> None:
    if transitions > limit:
        raise TooLargeError(
            f"by step {step} the exact problem needs {transitions:,} transitions, past the limit of {limit:,}; "
            "give the model a shorter `horizon=` or coarser costs"
        )
