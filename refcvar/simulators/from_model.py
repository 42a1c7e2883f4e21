"""Compiling a model into a simulator."""

from collections.abc import Mapping

import numpy as np

from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import kernel
from refcvar.simulators.base import Simulator, checked_simulator
from refcvar.simulators.compiled import OUTCOME, CompiledSimulator, Dynamics
from refcvar.simulators.features_only import as_seen


def as_simulator(problem: Model | Simulator) -> Simulator:
    return as_seen(problem, simulator_of(problem)) if isinstance(problem, Model) else checked_simulator(problem)


def simulator_of(
    model: Model, *, stop_in_traps: bool = False, further: Mapping[str, str] | None = None
) -> CompiledSimulator:
    """A shortest path stays put in a dead end, by its first action. Only a grader may know to `stop_in_traps`.

    `further` gives the model's name for each of the simulator's further totals.
    """
    t, states, actions = model.transitions, len(model.states), len(model.actions)
    ends, legal, stuck = model.ends, model.legal, np.zeros(0, np.int64)
    if model.is_shortest_path and stop_in_traps:
        ends = ends | ~model.may_end
    elif model.is_shortest_path:
        ends, legal, stuck = model.true_ends, legal.copy(), np.array(model.dead_ends, np.int64)
        legal[stuck, 0] = True
    first = np.r_[t.first_outcome, len(t.next_state) + len(model.start) + np.arange(len(stuck) + 1)]
    outcomes = np.zeros(first[-1], OUTCOME)
    probability = np.r_[t.probability, model.start_probabilities, np.ones(len(stuck))]
    outcomes["keep"], outcomes["alias"] = _alias_tables(first, probability)
    outcomes["state"] = np.r_[t.next_state, model.start_states, stuck]
    outcomes["ends"] = ends[outcomes["state"]]
    outcomes["cost"][: len(t.cost)], outcomes["constraint"][: len(t.cost)] = t.cost, model.constraint_cost.floats
    spans = np.zeros((states * actions + 1, 2), np.uint32)
    spans[np.r_[model.pair_state * actions + t.action, -1, stuck * actions]] = np.column_stack(
        [first[:-1], np.diff(first)]
    )

    constraint = model.constraint_sign * model.constraint_cost.floats
    simulator = CompiledSimulator(
        dynamics=Dynamics(spans, outcomes, actions, float(model.discount), 0, states if model.clocked else 0),
        legal_table=legal,
        coordinates=model.observations,
        actions=actions,
        states=states,
        discount=float(model.discount),
        horizon=None if model.is_shortest_path else model.longest_episode,
        objective_sign=model.objective_sign,
        constraint_sign=model.constraint_sign,
        constraint_bounds=(float(constraint.min()), float(constraint.max())),
    )
    for name, total in (further or {}).items():
        simulator.further_totals[name] = np.pad(model.costs(total, 1).floats, (0, len(outcomes) - len(t.cost)))
    simulator.dynamics = simulator.dynamics._replace(limit=simulator.episode_limit)
    return simulator


@kernel
def _alias_tables(first: Ints, probability: Floats) -> tuple[Floats, Ints]:
    """Vose's construction, for each row: every slot keeps its own outcome or passes to one alias."""
    keep, alias = np.ones(len(probability)), np.arange(len(probability))
    for row in range(len(first) - 1):
        low = first[row]
        height = probability[low : first[row + 1]] * (first[row + 1] - low)
        short = [slot for slot in range(len(height)) if height[slot] < 1]
        tall = [slot for slot in range(len(height)) if height[slot] >= 1]
        while short and tall:
            small, large = short.pop(), tall[-1]
            keep[low + small], alias[low + small] = height[small], low + large
            height[large] -= 1 - height[small]
            if height[large] < 1:
                short.append(tall.pop())
    return keep, alias
