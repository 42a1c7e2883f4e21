"""What passes between our process and Storm's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dp.numerics.arrays import Bools, Ints

REQUEST, ANSWER = "request.pickle", "answer.pickle"
STEPS = "steps"


class Request(NamedTuple):
    """`structures` names the reward structures that must be there."""

    path: Path
    constants: str | Mapping[str, Any] | None
    target: str | None
    structures: list[str]
    max_states: int


class Coded(NamedTuple):
    """The column `values[code]`."""

    values: list[Any]
    code: Ints

    def take(self, rows: Any) -> "Coded":
        return Coded(self.values, self.code[rows])


class Tables(NamedTuple):
    """A built model, without the choices of its targets.

    `variables` has each one's value in every state. `payments` has every reward structure, or the reason why it cannot
    be used.
    """

    # For each state
    variables: dict[str, NDArray[Any]]
    initial: Bools
    target: Bools
    # For each choice
    state: Ints
    action: Coded
    payments: dict[str, Coded | str]
    # For each outcome
    choice: Ints
    next_state: Ints
    probability: Coded
