"""How long to follow a policy whose episodes have no last step, and what to say of one that may never end."""

from collections.abc import Sequence

import numpy as np

from dp.errors import NeverEndsError, TooLargeError
from dp.model import Model
from dp.model.cycles import states_text
from dp.numerics.arrays import Ints, smallest
from dp.terms import CVaRTerm, QuantileTerm, TailTerm

NEGLIGIBLE = 1e-18
_PATIENCE, _STALLED = 2000, 1e-9


class Remaining:
    """It keeps the mass that has `ended`, and that which is `lost` since it never can. The work is within `limit`.

    What is `negligible` is so beside a `share` of the episodes.
    """

    def __init__(self, model: Model, limit: int, share: float = 1.0) -> None:
        self.model, self.ended, self.lost, self.traps = model, 0.0, 0.0, list[int]()
        columns = model.cost.floats, model.constraint_cost.floats
        # A rare cost may be so large that it counts although its chance does not.
        spans = [smallest(costs) / np.abs(costs).max() for costs in columns if costs.any()]
        self.negligible = max(NEGLIGIBLE * share * float(min(spans, default=1)), 1e-250)
        self._limit, self._work, self._least, self._waited = limit, 0.0, 1.0, 0

    def note(self, ended: float, lost: float, traps: Ints) -> None:
        self.ended, self.lost = self.ended + ended, self.lost + lost
        self.traps = self.traps or traps.tolist()

    def go_on(self, left: float, work: float, *, may_stall: bool = True) -> None:
        """Before more `work` on the mass that is `left` and may yet end."""
        self._work, self._waited = self._work + work, self._waited + 1
        if left < self._least * (1 - _STALLED):
            self._least, self._waited = left, 0
        has_stalled = may_stall and self._waited > max(_PATIENCE, 2 * len(self.model.states))
        if has_stalled or (self._work > self._limit and self.lost):
            raise never_ends(self, left)
        if self._work > self._limit:
            raise TooLargeError(
                f"following the policy until its episodes end is past the limit of {self._limit:,} transitions; "
                "give the model a `horizon=` or coarser costs"
            )

    def check(self) -> None:
        """Once nothing is left."""
        if self.lost:
            raise never_ends(self, 0.0)


def least_share(tails: Sequence[TailTerm]) -> float:
    """The least share of the episodes that lies past the level of a CVaR or a quantile."""
    return min((float(1 - term.confidence) for term in tails if isinstance(term, CVaRTerm | QuantileTerm)), default=1)


def never_ends(remaining: Remaining, undecided: float) -> NeverEndsError:
    """The mass that is `undecided` had not ended when the policy was last followed."""
    if remaining.lost:
        traps = states_text(remaining.model, remaining.traps)
        chance = f"{remaining.lost:.7g}{' or more' * bool(undecided)}"
        cause = f"with probability {chance} it comes to {traps}, and then never reaches an end"
    else:
        cause = f"with probability {undecided:.7g} it goes on for thousands of steps, in which none of that ends"
    ending = min(remaining.ended, 1.0), min(remaining.ended + undecided, 1.0)
    return NeverEndsError(f"the policy may never end: {cause}", ending, surely=bool(remaining.lost))
