"""A model as an environment."""

from typing import TYPE_CHECKING

from dp.errors import InputError
from dp.model import Model
from dp.numerics.exact import Number, exact
from refcvar.gym.library import gymnasium

if TYPE_CHECKING:
    from refcvar.gym.environment import ModelEnv


def to_gym(
    model: Model, *, observe_step: bool = False, observe_budget: bool = False, budget: Number = 0,
    illegal: str = "replace",
) -> "ModelEnv":  # fmt: skip
    """An environment whose reward is the objective as a reward, with the constraint as a cost in `info["cost"]`.

    `info` also has what the step adds to each of `model.totals`, under its name and in the user's own numbers.

    It shows the state's index, or a dict of "state" with the "step" or the "budget": `budget` less the discounted
    `info["cost"]` so far. An `illegal` action is "replace"d by the state's first legal one, or else it can "raise".
    A model from `observed` shows its "features" in place of the "state".
    """
    gymnasium()
    from refcvar.gym.environment import ModelEnv

    if not isinstance(model, Model):
        raise InputError(f"to_gym got a {type(model).__name__}; give a model, such as refcvar.load('two-arm')")
    if illegal not in ("replace", "raise"):
        raise InputError(f"illegal is {illegal!r}; give 'replace' or 'raise'")
    first_budget = float(exact(budget, "budget"))
    if first_budget and not observe_budget:
        raise InputError("a budget only changes what is observed; set `observe_budget=` to True, or leave it out")
    return ModelEnv(model, observe_step, first_budget if observe_budget else None, illegal)
