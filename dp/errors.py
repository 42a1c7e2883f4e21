"""Errors whose message is meant for the user: one line with the cause and the remedy.

A remedy names an option by its Python keyword, as in `max_size=`.
"""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A model, goal, policy or option cannot be used as given. The message names the cause and the remedy.

    Examples:
        >>> import refcvar
        >>> refcvar.CVaR(confidence=95, bound=4)
        Traceback (most recent call last):
        dp.errors.InputError: confidence is 95; give a number from 0 up to 1, such as 0.95 for the worst 5%
    """


class TooLargeError(InputError):
    """The job is past a size limit. The message names the option that raises it, if there is one.

    Examples:
        >>> import refcvar
        >>> refcvar.load("betting", horizon=1000)
        Traceback (most recent call last):
        dp.errors.TooLargeError: horizon is 1000; the betting game allows 300 at most
    """


class CycleError(InputError):
    """A cycle of a model with no horizon and no discount leaves the goal without an answer."""


class NeverEndsError(InputError):
    """The chance that a policy's episode ends lies in `ending`. `surely` it is under 1, and otherwise it seems so."""

    def __init__(self, message: str, ending: tuple[float, float] = (0.0, 1.0), surely: bool = False) -> None:
        super().__init__(message)
        self.ending, self.surely = ending, surely


class NoObjectiveError(InputError):
    """A table or a file does not say which of its totals to optimise. Give `cost=` or `reward=`.

    Examples:
        >>> import refcvar
        >>> table = {"state": ["a"], "action": ["go"], "next_state": ["b"], "probability": [1], "fuel": [3]}
        >>> refcvar.from_frame(table)
        Traceback (most recent call last):
        dp.errors.NoObjectiveError: frame has no cost or reward column; ...
    """


@contextmanager
def limited_by(option: str) -> Iterator[None]:
    """Only the caller that sets a limit knows whether its user can raise it."""
    try:
        yield
    except TooLargeError as error:
        if f"`{option}=`" in str(error):
            raise
        raise TooLargeError(f"{error}, or raise `{option}=`") from None
