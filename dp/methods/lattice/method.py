"""Sweeps over a lattice, for one penalty and any means. One sweep serves every level, and nothing is unrolled."""

import math
from fractions import Fraction
from functools import partial
from itertools import pairwise

import numpy as np

from dp.methods.base import Levels, Method, Safest, Shares, Sweep, Weights
from dp.methods.lattice.kernels import EXCESS, Layers, Scratch, backward, forward, start_values
from dp.methods.lattice.layout import Lattice, Rows, widest_layer
from dp.methods.lattice.policy import Choices, LatticePolicy, Mixed
from dp.methods.lattice.safest import on_lattice
from dp.methods.residues import PRIME, probability_residues, residue
from dp.methods.safest import ToGo
from dp.numerics.arrays import Ints
from dp.numerics.exact import Multiples
from dp.numerics.jit import in_threads, thread_count
from dp.numerics.lanes import LANES
from dp.policy import Policy
from dp.programme import Programme

# A kernel call takes layers up to about this many transitions, so Ctrl-C is heard. A layer this large is split instead.
_BATCH_WORK, _THREADED_WORK = 50_000_000, 400_000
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
        self._layers: Layers | None = None
        self._batches, self.sweeps = self._plan(), 0
        reads = int(np.diff(self.model.state_first_outcome).max()) + LANES  # Spare room keeps threads apart.
        self._scratch = [Scratch(np.empty((reads, 3), np.int64), np.empty(2 * LANES)) for _ in range(thread_count())]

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
        unit, reference = self.lattice.unit, self.reference(self.term)
        budgets = np.arange(self.lowest, self.lowest + self._count)
        nearest = min(max(round(reference / unit), self.lowest), self.lowest + self._count - 1)
        floats = float(nearest * unit - reference) + (budgets - nearest) * float(unit)
        return Levels(Multiples(budgets, 1).times(unit), reference, floats)

    def _plan(self) -> list[tuple[int, int, int]]:
        """Batches of steps, as (first, last, threads)."""
        rows, model = self.rows, self.model
        work = np.diff(rows.cell[rows.first]) * (len(model.cost.floats) / len(model.states))
        threaded = work > _THREADED_WORK
        new_batch = (np.diff(np.cumsum(work) // _BATCH_WORK) > 0) | threaded[1:] | threaded[:-1]
        cuts = [0, *(np.flatnonzero(new_batch) + 1).tolist(), len(work)]
        return [(first, end - 1, thread_count() if threaded[first] else 1) for first, end in pairwise(cuts)]

    def _workspace(self) -> Layers:
        if self._layers is None:
            values = np.empty((2, 2 + len(self.means) * (len(self.means) > 1), widest_layer(self.rows)))
            window = np.empty((2, len(self.model.states), 3), np.int64)
            self._layers = Layers(values, window, self.lattice.steps, float(self.term.slope))
        return self._layers

    def release(self) -> None:
        """Free the layers of values, until the next sweep."""
        self._layers = None

    def sweep(self, candidate: int, weights: Weights, choice: np.ndarray | None = None) -> Sweep:
        lattice, model, layers, unit = self.lattice, self.model, self._workspace(), float(self._unit)
        self.sweeps += 1
        lattice.limits.tell(f"sweep {self.sweeps} of {self.rows.cell[-1]:,} triples")
        t, on_cost, apart = model.transitions, float(weights[0]), None
        if len(self.means) > 1:  # Their weighted sum decides, and each is then taken along the actions chosen.
            t, on_cost = t._replace(mean_cost=np.array(weights[:-1], float) @ self.step_costs), 1.0
            apart = self.step_costs if choice is None else None
        record = np.zeros(0, np.uint8) if choice is None else choice
        common = t, lattice.spending, self.rows, layers, on_cost, weights[-1] * unit, apart, record
        for first, last, parts in reversed(self._batches):
            in_threads(backward, [(*common, first, last, part, parts, self._scratch[part]) for part in range(parts)])
        figures = start_values(layers, model.start_states, model.start_probabilities, self.lowest, self._count)
        figures[EXCESS] *= unit
        return Sweep(weights, 0, figures if apart is None else figures[[*range(2, len(figures)), EXCESS]])

    def safest(self, candidates: Ints) -> list[Safest]:
        lattice, model, flat = self.lattice, self.model, not self.term.slope
        self.release()
        budgets = (self.lowest + candidates).tolist()
        rows = lattice.rows(min(budgets), max(budgets), flat=flat)
        choice, row_of, to_go = self._no_choices(rows, 1)[0], np.zeros(len(model.states), np.int64), ToGo.zeros(0)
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

    def _no_choices(self, rows: Rows, policies: int) -> np.ndarray:
        most_actions = int(np.diff(self.model.transitions.first_pair).max())
        return np.zeros((policies, rows.cell[-1]), np.min_scalar_type(most_actions - 1))

    def policy(self, candidate: int, shares: Shares) -> Policy:
        """It takes a byte a cell, and a list of the cells where the mixture's policies differ."""
        budget, choices = self.lowest + candidate, self._no_choices(self.rows, len(shares))
        for choice, (weights, _) in zip(choices, shares, strict=True):
            self.sweep(candidate, weights, choice)
        self.release()
        mixed = self._mixed(budget, [share for _, share in shares], choices) if shares[1:] else Mixed.room(0, choices)
        return LatticePolicy(Choices(self.lattice, self.rows, budget, choices[0].copy(), mixed))

    def _mixed(self, budget: int, shares: list[float], choices: np.ndarray) -> Mixed:
        lattice, model, rows, found = self.lattice, self.model, self.rows, []
        mass = np.zeros((2, len(shares), int(np.diff(rows.cell[rows.first]).max())))
        mass[0][:, rows.start_cells(budget)] = np.outer(shares, model.start_probabilities)
        common = model.transitions, lattice.spending, rows, choices, mass, np.empty(len(model.states), np.int64)
        for first, last, _ in self._batches:
            room = Mixed.room(len(shares) * (rows.cell[rows.first[last + 1]] - rows.cell[rows.first[first]]), choices)
            count = forward(*common, first, min(last, lattice.steps - 1), *room)
            found.append([column[:count].copy() for column in room])
        return Mixed(*map(np.concatenate, zip(*found, strict=True)))
