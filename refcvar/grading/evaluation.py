"""Exact evaluation of a policy in any of the forms that users have."""

from dp import evaluate as exactly
from dp.errors import InputError, limited_by
from dp.model import Model
from dp.programme import checked_goal
from dp.unroll import MAX_TRANSITIONS
from refcvar.policies.forms import PolicyLike, as_policy
from refcvar.simulators.agents import Agent


def evaluate(model: Model, policy: PolicyLike, *, limit: int = MAX_TRANSITIONS) -> exactly.Evaluation:
    """A policy's exact mean and law, with no sampling.

    Args:
        model: The model.
        policy: A policy in any form that `grade` takes, except an `Agent`.
        limit: The most transitions in one step.

    Returns:
        The mean of the objective, and the law of the constraint total.

    Raises:
        InputError: The policy gives no legal action somewhere that it goes, or may never end a shortest path.
        TooLargeError: A step is past `limit`. `grade` then gives a bracket or an estimate.

    Examples:
        >>> import refcvar
        >>> refcvar.evaluate(refcvar.load("two-arm"), {"start": "risky"}).law.cvar(0.8)
        5.0
    """
    checked_goal(model, None)
    if isinstance(policy, Agent):
        raise InputError("an agent has no probabilities to evaluate exactly; use refcvar.grade or refcvar.estimate")
    with limited_by("limit"):
        return exactly.evaluate(model, as_policy(model, policy), limit=limit)
