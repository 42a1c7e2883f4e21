"""What a policy does in each state of a stopping problem."""

from typing import NamedTuple

import numpy as np

from dp.evaluate import Walk
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.policy import Policy
from refcvar.problems.stopping import Offer


class Buying(NamedTuple):
    """For each state: the probability of reaching it, and of buying once there (NaN if it is never reached)."""

    reach: Floats
    buy: Floats


def buying(model: Model, policy: Policy) -> Buying | None:
    """None for other problems. A policy that reads what it has spent is averaged over the ways to reach the state."""
    if not any(isinstance(state, Offer) for state in model.states):
        return None
    reach, bought = np.zeros(len(model.states)), np.zeros(len(model.states))
    for visit in Walk(model, policy, spend=policy.reads_spent):
        np.add.at(reach, visit.situations.state, visit.mass)
        np.add.at(bought, visit.situations.state, visit.mass * visit.probabilities[:, model.action_index("buy")])
    return Buying(reach, np.divide(bought, reach, out=np.full_like(reach, np.nan), where=reach > 0))
