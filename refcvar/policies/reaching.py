"""The situations that a policy can reach. One where it has no answer is an error."""

from collections.abc import Iterator

from dp.evaluate import Visit, Walk, steps_until
from dp.model import Model
from dp.policy import Policy

_ROUNDING = 1e-16


def steps_that_count(model: Model) -> int:
    """The longest episode, or the step from which an endless model's costs are below rounding."""
    return model.longest_episode or steps_until(model, _ROUNDING)


def visits(model: Model, policy: Policy, *, spend: bool, limit: int) -> Iterator[Visit]:
    finite = model.with_options(horizon=steps_that_count(model)) if model.endless else model
    return iter(Walk(finite, policy, spend=spend, limit=limit))
