"""Counting the steps of environments."""

from contextvars import ContextVar
from typing import Any


class Meter:
    """The steps of an environment, and of those made from it."""

    def __init__(self) -> None:
        self.steps = 0

    def take(self, steps: int) -> None:
        """Called before the steps are played, so that a subclass can stop them."""
        self.steps += steps

    def seed(self, env: Any) -> None:
        """Called on each new environment, so that a subclass can make a run repeatable."""


# While a user's learner runs, every environment that it makes of a model counts here.
RUNNING: ContextVar[Meter | None] = ContextVar("meter", default=None)
