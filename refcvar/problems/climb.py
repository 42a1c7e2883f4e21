"""A shortest-path problem: a wall on which the quick way can throw the climber back to the foot."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from dp.errors import InputError, TooLargeError
from dp.goals import Chance, CVaR
from dp.model import Model
from dp.model.build import from_outcomes
from dp.numerics.exact import Number, exact, positive, whole

MAX_HEIGHT = 1000
CHANCE_GOAL = Chance(threshold=25, bound=0.02)


class Ledge(int):
    """A height. Its type tells a comparison which map to draw."""


def climb(*, height: int = 8, fall: Number = 0.1, rope_cost: Number = 3) -> Model:
    """Go from ledge 0 to ledge `height`, however long it takes.

    `scramble` costs 1 and gains a ledge, but with probability `fall` it ends at ledge 0. `rope` costs `rope_cost` and
    always gains a ledge. `rest` is free and gains nothing, so the cheapest policy of all is one that never ends.
    """
    top, falling = whole(height, "height"), exact(fall, "fall")
    positive(rope_cost, "rope_cost")
    if top > MAX_HEIGHT:
        raise TooLargeError(f"height is {top}; the climb allows {MAX_HEIGHT} at most")
    if not 0 <= falling <= 1:
        raise InputError(f"fall is {fall}; give a probability from 0 to 1")

    def rows() -> Iterator[tuple[Any, ...]]:
        for ledge in map(Ledge, range(top)):
            yield ledge, "scramble", Ledge(ledge + 1), 1 - falling, 1
            yield ledge, "scramble", Ledge(0), falling, 1
            yield ledge, "rope", Ledge(ledge + 1), 1, exact(rope_cost)
            yield ledge, "rest", ledge, 1, 0

    return dataclasses.replace(from_outcomes(rows(), name="climb"), default_goal=CVaR(confidence=0.95, bound=27))
