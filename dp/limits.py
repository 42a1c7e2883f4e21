"""How large a solve may be, and whom it tells of its progress."""

from collections.abc import Callable
from dataclasses import dataclass

from dp.errors import TooLargeError

MAX_SIZE = 300_000_000


@dataclass(frozen=True)
class Limits:
    """`max_size` counts `(step, state, budget)` triples on a lattice, at about two bytes each.

    What takes more memory or time than a triple counts as several.
    """

    max_size: int = MAX_SIZE
    progress: Callable[[str], None] | None = None

    @property
    def unrolled_transitions(self) -> int:
        return self.max_size // 10

    def check(self, size: float, what: str) -> None:
        if size > self.max_size:
            raise TooLargeError(
                f"{what} has size {size:.3g}, past the limit of {self.max_size:.3g}; shorten the --horizon, "
                "lower the --discount, round the costs to a coarser unit, or raise --max-size"
            )

    def tell(self, message: str) -> None:
        if self.progress:
            self.progress(message)
