"""The lattice route: one sweep serves every `nu`, and nothing is unrolled."""

import math
from fractions import Fraction
from functools import partial
from itertools import pairwise

import numpy as np

from dp.methods.lattice.kernels import Layers, Scratch, backward, forward, start_values
from dp.methods.lattice.layout import EXACT, Lattice, Rows, widest_layer
from dp.methods.lattice.policy import Choices, LatticePolicy, RoundedPolicy
from dp.methods.residues import PRIME, probability_residues, residue
from dp.methods.safest import Safest, ToGo, on_lattice
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import in_threads, thread_count
from dp.numerics.lanes import LANES
from dp.policy import ChoicePolicy, Policy
from dp.search.levels import Mixture, Sweep, weights

# A kernel call takes layers up to about this many transitions, so Ctrl-C is heard. A layer this large is split instead.
_BATCH_WORK, _THREADED_WORK = 50_000_000, 400_000


class LatticeRoute:
    """The candidates are the lattice points that cover `nu_range`, as costs less the `reference`.

    For a chance goal the reference is the threshold. An endless model needs the `neutral` values and policy, which
    take over where the lattice is cut.
    """

    name = "lattice"

    def __init__(
        self,
        lattice: Lattice,
        reference: Fraction,
        *,
        chance: bool,
        nu_range: tuple[Fraction | None, Fraction | None] = (None, None),
        neutral: tuple[Floats, ChoicePolicy] | None = None,
    ) -> None:
        self.lattice, self.reference, self.chance, self.neutral = lattice, reference, chance, neutral
        self.model = lattice.model
        unit, (least, most) = lattice.unit, lattice.total_range
        if chance:
            self.lowest = highest = min(max(math.ceil(reference / unit), least), most + 1)
        else:
            self.lowest = least if nu_range[0] is None else min(max(math.floor(nu_range[0] / unit), least), most)
            highest = most if nu_range[1] is None else min(max(math.ceil(nu_range[1] / unit), self.lowest), most)
        self.rows = lattice.rows(self.lowest, highest, chance=chance)
        self.size = lattice.size(self.rows, highest - self.lowest + 1)
        lattice.limits.check(self.size, "the lattice")
        self._count, self.sweeps = highest - self.lowest + 1, 0
        self.nus = self.offsets(reference)
        self._layers: Layers | None = None
        self._batches = self._plan()
        reads = int(np.diff(lattice.model.state_first_outcome).max()) + LANES  # Spare room keeps threads apart.
        self._scratch = [Scratch(np.empty((reads, 3), np.int64), np.empty(2 * LANES)) for _ in range(thread_count())]

    def nu(self, candidate: int) -> Fraction:
        return (self.lowest + candidate) * self.lattice.unit

    def offsets(self, reference: Fraction) -> Floats:
        """Each candidate less `reference`, with no cancellation near it."""
        if self.chance:
            return np.zeros(1)
        nearest = min(max(round(reference / self.lattice.unit) - self.lowest, 0), self._count - 1)
        return float(self.nu(nearest) - reference) + (np.arange(self._count) - nearest) * float(self.lattice.unit)

    def _plan(self) -> list[tuple[int, int, int]]:
        """Batches of steps, as (first, last, threads)."""
        rows, model = self.rows, self.lattice.model
        work = np.diff(rows.cell[rows.first]) * (len(model.cost.floats) / len(model.states))
        threaded = work > _THREADED_WORK
        new_batch = (np.diff(np.cumsum(work) // _BATCH_WORK) > 0) | threaded[1:] | threaded[:-1]
        cuts = [0, *(np.flatnonzero(new_batch) + 1).tolist(), len(work)]
        return [(first, end - 1, thread_count() if threaded[first] else 1) for first, end in pairwise(cuts)]

    def _workspace(self) -> Layers:
        if self._layers is None:
            values = np.empty((2, 2, widest_layer(self.rows)))
            window = np.empty((2, len(self.model.states), 3), np.int64)
            self._layers = Layers(values, window, *self._weights(), 0.0 if self.chance else 1.0)
        return self._layers

    def _weights(self) -> tuple[Floats, Floats]:
        """The discount of each step, and each state's cost to go after the last."""
        weight: Floats = np.power(float(self.model.discount), np.arange(self.lattice.steps + 1.0))
        return weight, weight[-1] * self.neutral[0] if self.neutral else np.zeros(len(self.model.states))

    def release(self) -> None:
        """Free the layers of values, until the next sweep."""
        self._layers = None

    def sweep(self, candidate: int, lam: float, choice: np.ndarray | None = None) -> Sweep:
        lattice, model, layers = self.lattice, self.lattice.model, self._workspace()
        self.sweeps += 1
        lattice.limits.tell(f"sweep {self.sweeps} of {self.rows.cell[-1]:,} triples")
        unit, (on_mean, on_excess) = 1.0 if self.chance else float(lattice.unit), weights(lam)
        record = np.zeros(0, np.uint8) if choice is None else choice
        common = model.transitions, lattice.spending, self.rows, layers, on_mean, on_excess * unit, record
        for first, last, parts in reversed(self._batches):
            in_threads(backward, [(*common, first, last, part, parts, self._scratch[part]) for part in range(parts)])
        mean, excess = start_values(layers, model.start_states, model.start_probabilities, self.lowest, self._count)
        return Sweep(lam, 0, mean, excess * unit)

    def safest(self, candidates: Ints) -> list[Safest]:
        lattice, model, (weight, last_mean) = self.lattice, self.model, self._weights()
        self.release()
        budgets = (self.lowest + candidates).tolist()
        rows = lattice.rows(min(budgets), max(budgets), chance=self.chance)
        choice, row_of, to_go = self._no_choices(rows), np.zeros(len(model.states), np.int64), ToGo.zeros(0)
        common = model.transitions, probability_residues(model), lattice.spending, rows
        for step in reversed(range(lattice.steps + 1)):
            later, to_go = to_go, ToGo.zeros(rows.cell[rows.first[step + 1]] - rows.cell[rows.first[step]])
            on_lattice(*common, step, weight[step], last_mean, self.chance, row_of, later, to_go, choice)
        unit, found = Fraction(1) if self.chance else lattice.unit, []
        for candidate, budget in zip(candidates.tolist(), budgets, strict=True):
            missing = np.maximum(rows.low[: rows.first[1]] - budget, 0) * (not self.chance)
            excess, exactly, mean, low, high = to_go.at_start(model, rows.start_cells(budget), missing)
            choices = Choices(lattice, rows, budget, choice, np.zeros(0, np.int64), choice[:0], np.zeros(0))
            exactly = exactly * residue(unit) % PRIME
            found.append(
                Safest(candidate, excess * float(unit), exactly, mean, low, high, partial(self._play, choices))
            )
        return found

    def _no_choices(self, rows: Rows) -> np.ndarray:
        return np.zeros(rows.cell[-1], np.min_scalar_type(int(np.diff(self.model.transitions.first_pair).max()) - 1))

    def _choice(self, lam: float) -> np.ndarray:
        self.sweep(0, lam, choice := self._no_choices(self.rows))
        return choice

    def policy(self, mixture: Mixture) -> Policy:
        """The Markov policy with the mixture's occupation measure: a byte a cell, and the cells that randomise."""
        budget, safe = self.lowest + mixture.candidate, self._choice(mixture.safe.lam)
        risky = self._choice(mixture.risky.lam) if mixture.share else safe
        cells, shares = (
            self._shares(budget, mixture.share, safe, risky) if mixture.share else (np.zeros(0, int), np.zeros(0))
        )
        return self._play(Choices(self.lattice, self.rows, budget, safe, cells, risky[cells], shares))

    def _play(self, choices: Choices) -> Policy:
        if self.lattice.spending.direction == EXACT:
            return LatticePolicy(choices)
        return RoundedPolicy(choices, self.neutral[1] if self.neutral else None)

    def _shares(self, budget: int, share: float, safe: np.ndarray, risky: np.ndarray) -> tuple[Ints, Floats]:
        lattice, model, rows = self.lattice, self.lattice.model, self.rows
        mass, cell = self._workspace().values, rows.start_cells(budget)
        mass[0, :, : rows.cell[rows.first[1]]] = 0
        mass[0][:, cell] = np.outer([1 - share, share], model.start_probabilities)
        common = model.transitions, lattice.spending, rows, safe, risky, mass, np.empty(len(model.states), np.int64)
        found = []
        for first, last, _ in self._batches:
            room = rows.cell[rows.first[last + 1]] - rows.cell[rows.first[first]]
            cells, shares = np.empty(room, np.int64), np.empty(room)
            count = forward(*common, first, min(last, lattice.steps - 1), cells, shares)
            found.append((cells[:count].copy(), shares[:count].copy()))
        cells, shares = map(np.concatenate, zip(*found, strict=True))
        return cells, shares
