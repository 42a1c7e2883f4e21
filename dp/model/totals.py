"""A total that a goal can name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from dp.errors import InputError
from dp.numerics.arrays import Ints
from dp.numerics.exact import Column

# The numbers, or the reason why they cannot be used, or a function that reads them and can be pickled.
Source = Column | str | Callable[[], Column]


@dataclass(frozen=True, eq=False)
class Total:
    """The user's number for each outcome. `sign` is 1 if more is worse, and -1 if it is better.

    A total that no goal names should cost no time and cause no refusal, so it is read when it is first asked for.
    """

    source: Source
    sign: int = 1

    @cached_property
    def _read(self) -> Column | str:
        return attempt(self.source) if callable(self.source) else self.source

    @property
    def usable(self) -> bool:
        return isinstance(self._read, Column)

    @property
    def column(self) -> Column:
        if isinstance(self._read, str):
            raise InputError(self._read)
        return self._read

    def on(self, rows: Ints) -> Column:
        return self.column.take(rows)


def attempt(read: Callable[[], Column]) -> Column | str:
    try:
        return read()
    except InputError as error:
        return str(error)
