"""A model as an environment."""

from typing import TYPE_CHECKING

from dp.errors import InputError
from dp.model import Model
from dp.numerics.exact import Number
from refcvar.gym.library import gymnasium

if TYPE_CHECKING:
    from refcvar.gym.environment import ModelEnv


def to_gym(
    model: Model, *, observe_step: bool = False, observe_budget: bool = False, budget: Number = 0,
    illegal: str = "replace",
) -> "ModelEnv":  # fmt: skip
    """An environment whose reward is the objective as a reward, with the constraint as a cost in `info["cost"]`.

    `info` also has what the step adds to each of `model.totals`, under its name and in the user's own numbers.

    It shows the state's index, or a dict of "state" with the "step" or the "budget". A model from `observed` shows its
    "features" in place of the "state".

    Args:
        model: The model to play.
        observe_step: Whether to show the number of steps so far.
        observe_budget: Whether to show `budget` less the discounted `info["cost"]` so far.
        budget: Where that starts.
        illegal: "replace" plays the state's first legal action for an illegal one, and "raise" refuses it.

    Returns:
        A Gymnasium environment. Its `vector(n)` gives many copies, and its `policy(function)` turns an agent into a
        policy.

    Raises:
        InputError: Gymnasium is not installed, or an option is unusable.

    Examples:
        >>> import refcvar
        >>> env = refcvar.to_gym(refcvar.load("stopping"), observe_step=True)
        >>> observation, info = env.reset(seed=0)
        >>> sorted(observation)
        ['state', 'step']
    """
    gymnasium()
    from refcvar.gym.environment import ModelEnv
    from refcvar.gym.rules import observed_budget

    if not isinstance(model, Model):
        raise InputError(f"to_gym got a {type(model).__name__}; give a model, such as refcvar.load('two-arm')")
    if illegal not in ("replace", "raise"):
        raise InputError(f"illegal is {illegal!r}; give 'replace' or 'raise'")
    return ModelEnv(model, observe_step, observed_budget(observe_budget, budget), illegal)
