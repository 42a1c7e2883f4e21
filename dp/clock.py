"""How much the steps of an episode count for, and what remains after any of them."""

import math
from typing import NamedTuple

from dp.errors import TooLargeError

ROUNDING = 1e-16


class Clock(NamedTuple):
    """Step `k` counts `discount^k`. An episode takes `longest` steps at most, or any number if that is None."""

    discount: float
    longest: int | None

    def steps(self, negligible: float = ROUNDING) -> int:
        """All the steps, or where there is no last one, those whose discount is above `negligible`."""
        if self.longest is None and self.discount == 1:
            raise TooLargeError("this needs a last step, and episodes have none; give a `horizon=` or a `discount=`")
        return self.longest or math.ceil(math.log(negligible) / math.log(self.discount))

    def remainder(self, step: int = 0) -> float:
        """What the steps from `step` on count for together. Times the most that a step costs, it bounds their total."""
        last = math.inf if self.longest is None else max(self.longest, step)
        return last - step if self.discount == 1 else (self.discount**step - self.discount**last) / (1 - self.discount)
