"""How often a policy plays each action of each state."""

import numpy as np

from dp.evaluate.layers import followed
from dp.evaluate.stationary import StateChain
from dp.evaluate.walk import Walk
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.policy import Policy, is_stationary
from dp.relabel import fitted
from dp.unroll import MAX_TRANSITIONS


def occupation(model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS) -> Floats:
    """For each of the model's pairs, the discounted number of times that an episode plays it."""
    if model.is_shortest_path and (found := followed(model, policy, None, limit)):
        return found.plays
    if model.is_discounted_for_ever and is_stationary(policy):
        return StateChain(model, fitted(policy, model), model.start_states, model.clock.steps()).plays()
    plays = np.zeros(model.legal.size)
    for step, here, mass, probabilities in Walk.sparing(model, policy, limit=limit):
        places = here.state[:, None] * len(model.actions) + np.arange(len(model.actions))
        np.add.at(plays, places.ravel(), (model.clock.discount**step * mass[:, None] * probabilities).ravel())
    return plays[model.pair_state * len(model.actions) + model.transitions.action]
