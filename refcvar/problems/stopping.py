"""The optimal stopping problem of section 6.1: when to buy a good whose price moves at random."""

import dataclasses
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.goals import CVaR, PaperGoal
from dp.model import Model
from dp.model.build import from_outcomes
from dp.numerics.exact import Number, as_text, exact, whole

MAX_DEADLINE = 300
BOUGHT = "bought"


class Offer(NamedTuple):
    """A state: the price on offer at a step."""

    step: int
    price: Fraction

    def __str__(self) -> str:
        return f"t{self.step} price {as_text(self.price)}"


def stopping(
    *,
    horizon: int = 20,
    up_probability: Number = 0.35,
    up_factor: Number = 2,
    down_factor: Number = 0.5,
    first_price: Number = 1,
    holding_cost: Number = 0.1,
    price_limit: Number = 5,
    limit_is_floor: bool = False,
    discount: Number = 0.95,
    goal: PaperGoal = CVaR(confidence=0.95, bound=1.5),
    name: str = "stopping",
) -> Model:
    """Buying costs `min(price_limit, price)`, or the `max` with `limit_is_floor`, and is forced at step `horizon`.

    A state's observations are its step and the logarithm of its price.
    """
    deadline = whole(horizon, "horizon")
    if deadline > MAX_DEADLINE:
        raise TooLargeError(f"horizon is {deadline}; the stopping problem allows {MAX_DEADLINE} at most")
    up, hold = exact(up_probability, "up_probability"), exact(holding_cost, "holding_cost")
    moves = ((exact(up_factor, "up_factor"), up), (exact(down_factor, "down_factor"), 1 - up))
    first, limit = exact(first_price, "first_price"), exact(price_limit, "price_limit")
    if min(first, moves[0][0], moves[1][0]) <= 0 or not 0 <= up <= 1:
        raise InputError("first_price, up_factor and down_factor must be positive, and up_probability from 0 to 1")
    if limit_is_floor not in (True, False):
        raise InputError(f"limit_is_floor is {limit_is_floor!r}; give true or false")

    def rows() -> Iterator[tuple[Any, ...]]:
        prices = [first]
        for step in range(deadline + 1):
            for price in prices:
                yield Offer(step, price), "buy", BOUGHT, 1, (max if limit_is_floor else min)(limit, price)
                for factor, probability in moves if step < deadline else ():
                    yield Offer(step, price), "wait", Offer(step + 1, price * factor), probability, hold
            prices = sorted({price * factor for price in prices for factor, _ in moves})

    model = from_outcomes(rows(), discount=discount, name=name)
    offers = [state if isinstance(state, Offer) else Offer(0, first) for state in model.states]
    observations = np.array([(offer.step, math.log2(offer.price)) for offer in offers], float)
    return dataclasses.replace(model, default_goal=goal, observations=observations)


def stopping_capped(**parameters: Any) -> Model:
    """The paper's figures, with the price capped as its prose suggests."""
    paper: dict[str, Any] = {"up_probability": 0.65, "goal": CVaR(confidence=0.95, bound=3), "name": "stopping-capped"}
    return stopping(**(paper | parameters))


def stopping_printed(**parameters: Any) -> Model:
    """The paper's figures and formula as printed, under which a purchase costs 5 at least."""
    return stopping_capped(**({"limit_is_floor": True, "name": "stopping-printed"} | parameters))
