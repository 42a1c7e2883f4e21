"""A goal of any shape, in the terms of a simulator: its two costs, and any further totals that ride along."""

import dataclasses
from fractions import Fraction
from typing import NamedTuple

from dp.numerics.arrays import Floats
from dp.numerics.exact import exact
from dp.programme import Objective, Programme
from dp.terms import Constraint, MeanTerm, Term

COST, CONSTRAINT_COST = "cost", "constraint_cost"


class Aim(NamedTuple):
    """A `Programme` without its model. `COST` is turned so that less is better, and the other totals are the user's.

    `further` gives the model's name for each total beyond the two costs.
    """

    objective: Objective
    constraints: tuple[Constraint, ...]
    tie_break: MeanTerm | None
    further: dict[str, str]

    @classmethod
    def of(cls, programme: Programme, cost: MeanTerm, tracked: str) -> "Aim":
        """For a simulator whose cost is the total of `cost`, and whose constraint cost is the total `tracked`."""
        further: dict[str, str] = {}

        def renamed(term: Term, *, is_bounded: bool = False) -> Term:
            # Samples keep only the mean of the cost, and the margin of a bound needs its spread too.
            if isinstance(term, MeanTerm) and term.total == cost.total and not is_bounded:
                return MeanTerm(COST, term.sign * cost.sign)
            if term.total == tracked:
                return dataclasses.replace(term, total=CONSTRAINT_COST)
            further[name := f"total {term.total}"] = term.total
            return dataclasses.replace(term, total=name)

        objective = tuple((weight, renamed(term)) for weight, term in programme.objective)
        constraints = tuple(Constraint(renamed(term, is_bounded=True), bound) for term, bound in programme.constraints)
        tie_break = programme.tie_break and renamed(programme.tie_break)
        assert tie_break is None or isinstance(tie_break, MeanTerm)
        return cls(objective, constraints, tie_break, further)

    def within(self, room: Floats) -> "Aim":
        """With each bound tighter by its `room`. No chance is below 0."""
        tighter = ((term, bound - exact(by)) for (term, bound), by in zip(self.constraints, room.tolist(), strict=True))
        limits = (Constraint(term, bound if term.has_unit else max(bound, Fraction(0))) for term, bound in tighter)
        return self._replace(constraints=tuple(limits))
