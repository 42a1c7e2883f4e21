"""Errors whose message is meant for the user: one line with the cause and the remedy.

A remedy names an option by its Python keyword, as in `max_size=`.
"""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A model, goal, policy or option cannot be used as given."""


class TooLargeError(InputError):
    """The job is past a size limit."""


class CycleError(InputError):
    """A cycle of a model with no horizon and no discount leaves the goal without an answer."""


class NeverEndsError(InputError):
    """The chance that a policy's episode ends lies in `ending`. `surely` it is under 1, and otherwise it seems so."""

    def __init__(self, message: str, ending: tuple[float, float] = (0.0, 1.0), surely: bool = False) -> None:
        super().__init__(message)
        self.ending, self.surely = ending, surely


class NoObjectiveError(InputError):
    """A table or a file does not say which of its totals to optimise."""


@contextmanager
def limited_by(option: str) -> Iterator[None]:
    """Only the caller that sets a limit knows whether its user can raise it."""
    try:
        yield
    except TooLargeError as error:
        if f"`{option}=`" in str(error):
            raise
        raise TooLargeError(f"{error}, or raise `{option}=`") from None
