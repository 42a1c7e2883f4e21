"""Exact evaluation of a policy in any of the forms that users have."""

from dp import evaluate as exactly
from dp.errors import InputError, limited_by
from dp.model import Model
from dp.programme import checked_goal
from dp.unroll import MAX_TRANSITIONS
from refcvar.policies.forms import PolicyLike, as_policy
from refcvar.simulators.agents import Agent


def evaluate(model: Model, policy: PolicyLike, *, limit: int = MAX_TRANSITIONS) -> exactly.Evaluation:
    """The exact mean and law of a `Policy`, a batched function, an array, a dict by labels or a policy file.

    `limit` caps the transitions of one step.
    """
    checked_goal(model, None)
    if isinstance(policy, Agent):
        raise InputError("an agent has no probabilities to evaluate exactly; use refcvar.grade or refcvar.estimate")
    with limited_by("limit"):
        return exactly.evaluate(model, as_policy(model, policy), limit=limit)
