"""Whole passes over a lattice: how they are batched and shared among threads, and the memory that they work in."""

from itertools import pairwise

import numpy as np

from dp.methods.base import Shares, Weights
from dp.methods.lattice.kernels import Layers, Prices, backward, forward
from dp.methods.lattice.layout import Lattice, Rows, widest_layer
from dp.methods.lattice.policy import Choices, Mixed, no_choices
from dp.methods.lattice.screen import Screen
from dp.numerics.arrays import Floats
from dp.numerics.jit import in_threads, thread_count
from dp.numerics.lanes import LANES

# A kernel call takes layers up to about this many transitions, so Ctrl-C is heard. A layer this large is split instead.
_BATCH_WORK, _THREADED_WORK = 50_000_000, 400_000
_SCREENED_SHARE = 0.2  # About how much of a layer's work a screen leaves.


class Passes:
    """For a penalty of this `slope`, whose excess is counted in `unit`, and means with these `step_costs`."""

    def __init__(self, lattice: Lattice, rows: Rows, slope: int, unit: float, step_costs: Floats) -> None:
        self.lattice, self.rows, self.slope, self.unit, self.step_costs = lattice, rows, slope, unit, step_costs
        means = len(step_costs)
        self._screen = Screen.of(lattice, rows) if means == 1 and not slope else None
        self._batches = _plan(lattice, rows, _SCREENED_SHARE if self._screen else 1)
        threads = max(parts for *_, parts in self._batches)
        values = np.zeros((2, 2 + means * (means > 1), widest_layer(rows) + LANES * threads))
        self._layers = Layers(
            values, np.empty((2, 3 * len(lattice.model.states)), np.int64), lattice.steps, float(slope)
        )
        self._scratch = np.empty((threads, 2 * LANES))  # Spare room keeps threads apart.

    def backward(self, weights: Weights, choice: np.ndarray | None = None) -> Layers:
        """The values, until the next pass. A `choice` gets each cell's best action."""
        t, on_mean, on_excess, apart = self.lattice.model.transitions, float(weights[0]), weights[-1] * self.unit, None
        if len(self.step_costs) > 1:  # Their weighted sum decides, and each is then taken along the actions chosen.
            t, on_mean = t._replace(mean_cost=np.array(weights[:-1], float) @ self.step_costs), 1.0
            apart = self.step_costs if choice is None else None
        live, lead = self._screen.narrowed(on_mean, on_excess) if choice is None and self._screen else (None, 0.0)
        record = np.zeros(0, np.uint8) if choice is None else choice
        prices = Prices(on_mean, float(on_excess), float(lead))
        common = t, self.lattice.spending, self.rows, self._layers, prices, live, apart, record
        for first, last, parts in reversed(self._batches):
            in_threads(backward, [(*common, first, last, part, parts, self._scratch[part]) for part in range(parts)])
        return self._layers

    def choices(self, budget: int, shares: Shares) -> Choices:
        """Of the Markov policy with the mixture's occupation measure."""
        choices = no_choices(self.lattice, self.rows, len(shares))
        for choice, (weights, _) in zip(choices, shares, strict=True):
            self.backward(weights, choice)
        mixed = self._mixed(budget, [own for _, own in shares], choices) if shares[1:] else Mixed.room(0, choices)
        return Choices(self.lattice, self.rows, budget, choices[0].copy(), mixed)

    def _mixed(self, budget: int, shares: list[float], choices: np.ndarray) -> Mixed:
        lattice, model, rows, found = self.lattice, self.lattice.model, self.rows, []
        mass = np.zeros((2, len(shares), int(np.diff(rows.cell[rows.first]).max())))
        mass[0][:, rows.start_cells(budget)] = np.outer(shares, model.start_probabilities)
        common = model.transitions, lattice.spending, rows, choices, mass, np.empty(len(model.states), np.int64)
        for first, last, _ in self._batches:
            room = Mixed.room(len(shares) * (rows.cell[rows.first[last + 1]] - rows.cell[rows.first[first]]), choices)
            count = forward(*common, first, min(last, lattice.steps - 1), *room)
            found.append([column[:count].copy() for column in room])
        return Mixed(*map(np.concatenate, zip(*found, strict=True)))


def _plan(lattice: Lattice, rows: Rows, share: float) -> list[tuple[int, int, int]]:
    """Batches of steps, as (first, last, threads)."""
    model = lattice.model
    work = np.diff(rows.cell[rows.first]) * (len(model.cost.floats) / len(model.states))
    threaded = share * work > _THREADED_WORK
    new_batch = (np.diff(np.cumsum(work) // _BATCH_WORK) > 0) | threaded[1:] | threaded[:-1]
    cuts = [0, *(np.flatnonzero(new_batch) + 1).tolist(), len(work)]
    return [(first, end - 1, thread_count() if threaded[first] else 1) for first, end in pairwise(cuts)]
