"""The check of a critic, as an assertion."""

from typing import TypedDict, Unpack

from numpy.typing import ArrayLike

from dp.goals import Goals
from dp.gradients import OneOrEach
from dp.model import Model
from refcvar.grading.critics.asking import Critic
from refcvar.grading.critics.check import check_critic
from refcvar.grading.critics.result import CriticCheck
from refcvar.policies.forms import PolicyLike


class _Options(TypedDict, total=False):
    v: Critic
    q: Critic
    quantiles: Critic
    nu: OneOrEach | None
    lam: OneOrEach | None
    of: str
    levels: ArrayLike
    every_action: bool
    tolerance: float
    limit: int


def assert_critic(
    model: Model, policy: PolicyLike, goal: Goals | None = None, **options: Unpack[_Options]
) -> CriticCheck:
    """`refcvar.check_critic` passes.

    Args:
        model: The model.
        policy: The one whose values the critic should have.
        goal: With one, the values are the Lagrangian's.
        **options: Those of `refcvar.check_critic`, with the critic as `v=`, `q=` or `quantiles=`.

    Returns:
        The check.

    Raises:
        AssertionError: The critic fails. The message says where it errs most.

    Examples:
        >>> import refcvar.testing
        >>> refcvar.testing.assert_critic(refcvar.load("two-arm"), {"start": "safe"}, v=[2, 0]).error
        0.0
    """
    __tracebackhide__ = True
    result = check_critic(model, policy, goal, **options)
    if not result:
        raise AssertionError(f"the critic is wrong\n{result}")
    return result
