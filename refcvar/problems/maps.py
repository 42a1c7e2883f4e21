"""The pictures of a policy that a comparison draws for each of its rows. Some problems have their own."""

from collections.abc import Callable
from typing import NamedTuple

from dp.model import Model
from dp.numerics.arrays import Floats
from dp.policy import Policy
from refcvar.problems import climb_map, stopping_map
from refcvar.problems.choice_map import choice_map
from refcvar.problems.climb import Ledge
from refcvar.problems.stopping import Offer

_STATES, _COLUMNS = 12, 20  # As many as a small panel can show.


class PolicyMap(NamedTuple):
    """`measure` gives a policy's numbers, and `draw(figure, model, [(axes, numbers), ...])` paints them."""

    title: str
    measure: Callable[[Model, Policy], Floats]
    draw: Callable[..., None]


# By the type of a problem's states.
_MAPS: dict[type, PolicyMap] = {
    Offer: PolicyMap("buy or wait", stopping_map.purchases, stopping_map.draw),
    Ledge: PolicyMap("rope or scramble", climb_map.ropes, climb_map.draw),
}


def map_for(model: Model) -> PolicyMap | None:
    return next((_MAPS[type(state)] for state in model.states if type(state) in _MAPS), None)


def mapped(model: Model, policy: Policy) -> Floats:
    kind = map_for(model)
    return kind.measure(model, policy) if kind else choice_map(model, policy, _STATES, _COLUMNS).packed()
