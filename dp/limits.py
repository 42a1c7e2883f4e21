"""How large a solve may be, and whom it tells of its progress."""

from dataclasses import dataclass

from dp.errors import TooLargeError
from dp.progress import Tell

MAX_SIZE = 300_000_000
TRANSITION_SIZE = 1 / 20  # The time of one transition in a sweep, in triples.


@dataclass(frozen=True)
class Limits:
    """`max_size` counts `(step, state, budget)` triples on a lattice, at about two bytes each.

    What takes more memory or time than a triple counts as several.
    """

    max_size: int = MAX_SIZE
    progress: Tell | None = None

    @property
    def unrolled_transitions(self) -> int:
        return self.max_size // 10

    def check(self, size: float, what: str) -> None:
        if size > self.max_size:
            raise TooLargeError(
                f"{what} has size {size:.3g}, past the limit of {self.max_size:.3g}; "
                "give the model a shorter `horizon=`, a lower `discount=` or coarser costs"
            )

    def tell(self, message: str) -> None:
        if self.progress:
            self.progress(message)
