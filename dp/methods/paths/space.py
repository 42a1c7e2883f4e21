"""What the sweeps of one endless model share."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dp.errors import CycleError, TooLargeError
from dp.limits import Limits
from dp.methods.paths.ledger import Ledger
from dp.methods.paths.network import GainingCycleError, Network
from dp.methods.stages import Charge, Whole
from dp.model import Model
from dp.model.cycles import cycle_text
from dp.numerics.arrays import Floats
from dp.numerics.exact import as_text
from dp.numerics.graphs import grouped
from dp.terms import Term

_ROUNDING = 1e-15


class Paths:
    """The model is discounted, or has only safe actions. `whole` has every outcome in one layer, and `layered` those
    that spend nothing. `choices` are the latest in `whole`, from which the next sweep starts.
    """

    def __init__(self, model: Model, limits: Limits) -> None:
        self.model, self.limits = model, limits
        self.spare = _meter(limits.max_size / 6, lambda: "a check that is made only where it is cheap")
        states, distance = model.successors_first[0], model.safety[1]
        states = states[~model.ends[states]]
        self._states = states[grouped(distance[states] + 1, int(distance.max()) + 2)[1]]
        self.whole = Network(model.transitions, self._states, discount=model.discount)
        self.choices, self._bounded = self.whole.ending_choices(distance), set[tuple[str, int]]()

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.of(self.model, self.model.ends)

    @cached_property
    def layered(self) -> Network:
        return Network(self.model.transitions, self._states, self.ledger.spending)

    @cached_property
    def lowest(self) -> int:
        """The least total, in the ledger's units."""
        return int(self.ledger.least[self.model.start_states].min())

    @cached_property
    def mean_spending(self) -> Floats:
        """Of each pair."""
        t = self.model.transitions
        return np.add.reduceat(t.probability * self.ledger.spending, t.first_outcome[:-1])

    @cached_property
    def exact_probability(self) -> Whole:
        return np.array([outcome.probability for outcome in self.model.outcomes()])

    def exact_costs(self, total: str, sign: int) -> Whole:
        """Each pair's mean, in fractions."""
        costs = self.exact_probability * np.array(self.model.costs(total, sign).fractions())
        return np.add.reduceat(costs, self.model.transitions.first_outcome[:-1])

    def mean_costs(self, total: str, sign: int) -> Floats:
        """Of each pair. A fair bet has 0, lest its rounding seem to gain for ever."""
        t, means = self.model.transitions, self.model.mean_costs(total, sign)
        if means.min() >= 0:
            return means
        sizes = np.add.reduceat(t.probability * np.abs(self.model.costs(total, sign).floats), t.first_outcome[:-1])
        return np.where(np.abs(means) > _ROUNDING * sizes, means, 0.0)

    def least_mean(self, costs: Floats) -> float:
        """Of the pairs' `costs`."""
        values, self.choices, _ = self.whole.least(costs[None], self.choices)
        return float(self.model.start_probabilities @ values[0, self.whole.node[self.model.start_states]])

    def mean_rise(self, side: int) -> float:
        """The least mean of the total above `lowest`, or with a `side` of -1 the greatest."""
        starts = self.ledger.least[self.model.start_states] - self.lowest
        return side * self.least_mean(side * self.mean_spending) + float(self.model.start_probabilities @ starts)

    def facing(self, term: Term) -> int:
        """1 if the term is about the side to which the ledger rises, and else -1."""
        return term.sign * self.model.constraint_sign * self.ledger.way

    def check_size(self, size: float, budgets: float) -> None:
        if size > self.limits.max_size:
            name, unit = self.model.constraint_name, as_text(self.ledger.unit)
            raise TooLargeError(
                f"{name!r} must be followed for {budgets:.3g} units of {unit}, "
                f"as {cycle_text(self.model)} is a cycle; that has size {size:.3g}, past the limit of "
                f"{self.limits.max_size:.3g}; round it to a coarser unit, or give a `horizon=` or a `discount=` below 1"
            )

    def meter(self, most: float) -> Charge:
        return _meter(
            most,
            lambda: (
                f"episodes can stay so long on the cycle {cycle_text(self.model)} that floats cannot choose among its "
                "actions, and it is too large for fractions; give a `horizon=` or a `discount=` below 1"
            ),
        )

    def check_bounded(self, total: str, sign: int) -> None:
        if self.model.discount < 1 or (total, sign) in self._bounded:
            return
        try:
            if (costs := self.mean_costs(total, sign)).min() < 0:
                self.least_mean(costs)
        except GainingCycleError as cycle:
            raise self.refusal(cycle, repr(total)) from None
        self._bounded.add((total, sign))

    def refusal(self, cycle: GainingCycleError, total: str = "its total") -> CycleError:
        return CycleError(
            f"a policy can improve {total} without limit, on the cycle {cycle_text(self.model, cycle.pairs)}; "
            "check the signs there, or give a `horizon=` or a `discount=` below 1"
        )


def _meter(most: float, refusal: Callable[[], str]) -> Charge:
    """It counts work in fractions, and refuses any past `most`."""

    def charge(size: float) -> None:
        nonlocal most
        if (most := most - size) < 0:
            raise TooLargeError(refusal())

    return charge
