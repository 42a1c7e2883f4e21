"""The chance that an episode reaches an end state, and is not cut by the horizon or left going for ever."""

from collections import deque

from dp.errors import NeverEndsError
from dp.evaluate.counting import Carried, Counting
from dp.evaluate.occupation import occupation
from dp.evaluate.stationary import StateChain
from dp.evaluate.walk import Walk
from dp.limits import Limits
from dp.model import Model
from dp.numerics.arrays import Bracket
from dp.policy import ChoicePolicy, Policy, is_stationary
from dp.relabel import tracked
from dp.unroll import MAX_TRANSITIONS


def end_probability(model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS) -> Bracket | None:
    """None if the model has no end state. The two ends differ only for an endless policy that reads the step."""
    if not model.true_ends.any():
        return None
    if model.always_ends:
        return 1.0, 1.0
    if model.is_shortest_path:
        try:
            occupation(model, policy, limit=limit)
        except NeverEndsError as error:
            return error.ending
        return 1.0, 1.0
    model, policy = tracked(policy, model)
    if counting := Counting.of(model, policy, Limits(3 * limit)):
        ending = model.true_ends.astype(float)
        if model.endless:
            afterwards = ChoicePolicy(counting.afterwards[None], len(model.actions))
            ending = StateChain(model, afterwards, model.successors_first[0]).chance_of_ending()
        return (min(float(counting.last_states(counting.carry(Carried(1)).played) @ ending), 1.0),) * 2
    if model.endless and is_stationary(policy):
        chance = StateChain(model, policy, model.start_states).chance_of_ending()[model.start_states]
        return (min(float(model.start_probabilities @ chance), 1.0),) * 2
    walk = Walk.sparing(model, policy, limit=limit)
    (last_visit,) = deque(walk, maxlen=1)
    low = walk.end_probability or 0.0
    if not model.endless or last_visit.step + 1 != walk.model.horizon:
        return low, low
    return low, min(low + float(last_visit.mass @ model.may_end[last_visit.situations.state]), 1.0)
