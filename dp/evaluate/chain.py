"""The Markov chain that a policy makes of a model, as a model with one action."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from dp.errors import InputError
from dp.evaluate.stepping import Decisions, Memory, Moves, Player, first_visits
from dp.limits import Limits
from dp.model import Model
from dp.model.build import from_columns
from dp.numerics.arrays import Ints
from dp.policy import Policy, is_stationary

# An outcome of a chain takes as much memory as this many triples of a lattice.
OUTCOME_SIZE = 100


def chain_of(model: Model, policy: Policy, steps: int | None, limits: Limits) -> Model:
    """Its constraint cost is the model's, as a cost, and it has no objective.

    A policy that reads the step or keeps a memory is followed for `steps`, which an endless model must give.
    """
    if policy.reads_spent:
        raise InputError("a policy that reads what it has spent has no finite chain; estimate it by rollouts")
    player, layers, outcomes = Player(model, policy), [], 0
    for moves, target in _by_state(player, steps) if is_stationary(policy) else _by_step(player, steps, limits):
        limits.check(OUTCOME_SIZE * (outcomes := outcomes + len(target)), "the policy's chain")
        layers.append((*moves, target))
    source, outcome, probability, target = map(np.concatenate, zip(*layers, strict=True))
    nodes, action = range(max(len(model.states), int(target.max()) + 1)), np.zeros(len(source), np.int64)
    numbers = probability, np.zeros(len(source)), model.constraint_cost.take(outcome)
    chain = from_columns(nodes, ["follow"], source, action, target, *numbers)
    return dataclasses.replace(chain, start=model.start, discount=model.discount, horizon=model.horizon)


def _by_state(player: Player, steps: int | None) -> Iterator[tuple[Moves, Ints]]:
    """The nodes are the states."""
    model = player.view
    for *_, moves in first_visits(model, player.policy, model.start_states, steps):
        yield moves, model.transitions.next_state[moves.outcome]


def _by_step(player: Player, steps: int | None, limits: Limits) -> Iterator[tuple[Moves, Ints]]:
    """The nodes of step 0 are the states. Each later step adds one for each state and memory that it reaches."""
    model = player.view
    node, state, nodes = model.start_states, model.start_states, len(model.states)
    memory = player.first_memory(len(state))
    for step in itertools.islice(itertools.count(), steps):
        going = ~model.ends[state]
        node, state, memory = node[going], state[going], Memory(memory.code[going], memory.values)
        if not len(state):
            return
        decisions = Decisions.of(model, state, player.ask(step, state, memory))
        limits.check(OUTCOME_SIZE * decisions.size(model), "the policy's chain")
        moves = decisions.moves(model)
        memory = player.after(step, state, memory, moves.source, moves.outcome)
        state, memory, target = memory.split(model.transitions.next_state[moves.outcome])
        yield moves._replace(source=node[moves.source]), nodes + target
        node, nodes = nodes + np.arange(len(state)), nodes + len(state)
