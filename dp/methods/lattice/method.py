"""Sweeps over a lattice, for one penalty and any means. One sweep serves every level, and nothing is unrolled."""

import math
from fractions import Fraction
from functools import partial

import numpy as np

from dp.methods.base import Levels, Method, Safest, Shares, Sweep, Weights
from dp.methods.lattice.kernels import EXCESS, FIRST_MEAN, start_values
from dp.methods.lattice.layout import Lattice
from dp.methods.lattice.passes import Passes
from dp.methods.lattice.policy import Choices, LatticePolicy, Mixed, no_choices
from dp.methods.lattice.safest import on_lattice
from dp.methods.residues import PRIME, probability_residues, residue
from dp.methods.safest import ToGo
from dp.numerics.arrays import Ints
from dp.numerics.exact import Multiples
from dp.policy import Policy
from dp.programme import Programme

Span = tuple[Fraction | None, Fraction | None]


class LatticeMethod(Method):
    """A free level's candidates are the lattice points that cover `span`, up to the term's own bound."""

    name, sweeps_every_level = "lattice", True

    def __init__(
        self, programme: Programme, lattice: Lattice, *, span: Span = (None, None), around: Fraction = Fraction(0)
    ) -> None:
        super().__init__(programme, around)
        (self.term,), self.lattice = self.penalties, lattice
        self.lowest, highest = self._first_budgets(span)
        self._count, self._unit = highest - self.lowest + 1, lattice.unit**self.term.slope
        self.rows = lattice.rows(self.lowest, highest, flat=not self.term.slope)
        self.size = lattice.size(self.rows, self._count, len(self.means))
        lattice.limits.check(self.size, "the lattice")
        self.levels = {
            self.term: self._free_levels() if self.term.has_free_level else Levels.fixed(self.term.fixed_level)
        }
        self._new_passes = partial(Passes, lattice, self.rows, self.term.slope, float(self._unit), self.step_costs)
        self._passes: Passes | None = None
        self.sweeps = 0

    def _first_budgets(self, span: Span) -> tuple[int, int]:
        """The least and the greatest, in units. That of a fixed level is the least total that has a penalty."""
        term, unit, (least, most) = self.term, self.lattice.unit, self.lattice.total_range
        if not term.has_free_level:
            level = term.fixed_level
            first = math.ceil(level / unit)
            first += not term.penalty(Multiples.of([first * unit - level])).numerators[0]
            return (min(max(first, least), most + 1),) * 2
        lowest = least if span[0] is None else min(max(math.floor(span[0] / unit), least), most)
        ceilings = [math.ceil(end / unit) for end in (span[1], self.bound_on(term)) if end is not None]
        return lowest, max(min([most, *ceilings]), lowest)

    def _free_levels(self) -> Levels:
        """Measured from the candidate nearest to the reference, so that nothing cancels there."""
        unit = self.lattice.unit
        reference = self.reference(self.term, self.lattice.total_range[1] * unit)
        budgets = np.arange(self.lowest, self.lowest + self._count)
        nearest = min(max(round(reference / unit), self.lowest), self.lowest + self._count - 1)
        floats = float(nearest * unit - reference) + (budgets - nearest) * float(unit)
        return Levels(Multiples(budgets, 1).times(unit), reference, floats)

    def release(self) -> None:
        """Free the layers of values, until the next sweep."""
        self._passes = None

    def sweep(self, candidate: int, weights: Weights) -> Sweep:
        model, self._passes = self.model, self._passes or self._new_passes()
        self.sweeps += 1
        self.lattice.limits.tell(f"sweep {self.sweeps} of {self.rows.cell[-1]:,} triples")
        layers = self._passes.backward(weights)
        figures = start_values(layers, model.start_states, model.start_probabilities, self.lowest, self._count)
        figures[EXCESS] *= float(self._unit)
        return Sweep(weights, 0, figures[[*range(FIRST_MEAN, len(figures)), EXCESS]] if self.means[1:] else figures)

    def safest(self, candidates: Ints) -> list[Safest]:
        lattice, model, flat = self.lattice, self.model, not self.term.slope
        self.release()
        budgets = (self.lowest + candidates).tolist()
        rows = lattice.rows(min(budgets), max(budgets), flat=flat)
        choice, row_of, to_go = no_choices(lattice, rows, 1)[0], np.zeros(len(model.states), np.int64), ToGo.zeros(0)
        common = model.transitions, probability_residues(model), lattice.spending, rows
        for step in reversed(range(lattice.steps + 1)):
            later, to_go = to_go, ToGo.zeros(rows.cell[rows.first[step + 1]] - rows.cell[rows.first[step]])
            on_lattice(*common, step, flat, row_of, later, to_go, choice)
        found = []
        for candidate, budget in zip(candidates.tolist(), budgets, strict=True):
            missing = np.maximum(rows.low[: rows.first[1]] - budget, 0) * self.term.slope
            excess, exactly, mean, low, high = to_go.at_start(model, rows.start_cells(budget), missing)
            figures = excess * float(self._unit), exactly * residue(self._unit) % PRIME, mean, low, high
            choices = Choices(lattice, rows, budget, choice, Mixed.room(0, choice))
            found.append(Safest(candidate, *figures, partial(LatticePolicy, choices)))
        return found

    def policy(self, candidate: int, shares: Shares) -> Policy:
        """Its sweeps wait until it is used, since the figures are known without it. They have memory of their own."""
        self.release()
        new_passes, budget, shares = self._new_passes, self.lowest + candidate, list(shares)
        return LatticePolicy(lambda: new_passes().choices(budget, shares))
