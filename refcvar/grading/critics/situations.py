"""A user's steps, states and amounts spent, as exact situations."""

import contextlib
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Ints, smallest
from dp.numerics.exact import Multiples, Number, exact, joined
from dp.policy import Situations, as_numpy
from dp.values.future import ZERO
from dp.values.means import Means
from dp.values.visits import walked

States = ArrayLike | Hashable | Sequence[Hashable]
Amounts = ArrayLike | Number | Sequence[Number]

_ROUNDING = 1e-13  # What adding up floats may lose, relatively.
_CLEARLY_APART = 1e4  # In roundings.
_REACHED_SIZE = 2_000_000


class Batch(NamedTuple):
    """Entries `rows[step]` of the flattened arguments are `situations[step]`."""

    shape: tuple[int, ...]
    rows: dict[int, Ints]
    situations: dict[int, Situations]


def indices(model: Model, given: States, kind: str = "state") -> Ints:
    """Of states or of actions. An integer is always an index, and anything else is a label."""
    find, count = (
        (model.state_index, len(model.states)) if kind == "state" else (model.action_index, len(model.actions))
    )
    if isinstance(given, tuple):
        return np.array(find(given))
    is_ragged = isinstance(given, list) and any(isinstance(one, tuple | str) for one in given)
    found = np.fromiter(given, object) if isinstance(given, list) and is_ragged else as_numpy(given)
    if found.size and found.dtype.kind == "f":
        raise InputError(f"the {kind} is a float; give integers that index model.{kind}s, or labels as text")
    if found.dtype.kind not in "iu":
        numbered = [
            one if isinstance(one, int | np.integer) and not isinstance(one, bool) else find(one) for one in found.flat
        ]
        found = np.array(numbered, np.int64).reshape(found.shape)
    if (outside := (found < 0) | (found >= count)).any():
        raise InputError(
            f"the {kind} is {found[outside][0]}, but an integer indexes model.{kind}s, from 0 to {count - 1}; "
            f"give a label as text, or through model.{kind}_index"
        )
    return found.astype(np.int64)


class Reader:
    """A float that only rounding separates from an amount that can be spent is that amount: 0.7 + 0.1 is 0.8."""

    def __init__(self, means: Means) -> None:
        self.means, self.model = means, means.model
        self._least_amount = smallest(self.model.constraint_cost.floats)

    def batch(self, step: ArrayLike, state: States, spent: Amounts) -> Batch:
        """Steps and amounts on which no value depends are all 0."""
        columns = self._steps(step), indices(self.model, state), self._amounts(spent)
        try:
            shape = np.broadcast_shapes(*(column.shape for column in columns))
        except ValueError:
            shapes = ", ".join(str(column.shape) for column in columns)
            raise InputError(f"step, state and spent have shapes {shapes}; give one of each, or equally many") from None
        steps, states, amounts = (np.broadcast_to(column, shape).ravel() for column in columns)
        steps = steps if self.means.reads_step else 0 * steps
        order = np.argsort(steps, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(steps[order])) + 1)
        rows = {int(steps[group[0]]): group for group in groups if len(group)}
        return Batch(
            shape, rows, {k: Situations(states[own], *self._exactly(k, amounts[own])) for k, own in rows.items()}
        )

    def _steps(self, given: ArrayLike) -> Ints:
        steps, last = as_numpy(given), self.model.horizon
        is_whole = steps.dtype.kind in "iuf" and np.isfinite(steps).all() and (steps == np.floor(steps)).all()
        if not is_whole or (steps < 0).any() or (steps > (last or np.inf)).any():
            raise InputError(f"a step must be a whole number from 0{f' to the horizon, {last}' if last else ' on'}")
        return steps.astype(np.int64)

    def _amounts(self, given: Amounts) -> np.ndarray:
        amounts = as_numpy(given)
        if amounts.dtype.kind not in "iuf":
            return np.array([exact(one, "spent") for one in amounts.flat], object).reshape(amounts.shape)
        if not np.isfinite(amounts).all():
            raise InputError("spent is not finite; give the discounted total so far")
        return amounts

    def _exactly(self, step: int, amounts: np.ndarray) -> tuple[Ints, Multiples]:
        if not self.means.reads_spent:
            return np.zeros(len(amounts), np.int64), ZERO
        given, level = np.unique(amounts, return_inverse=True)
        parts, rows, left = [], [], np.arange(len(given))
        if given.dtype.kind == "f":
            floats = given.astype(float)
            near = max(_ROUNDING, 2 * float(np.finfo(given.dtype).eps)) * np.maximum(abs(floats), self._least_amount)
            # Every amount that can be spent is a multiple of 1 / `per_unit`.
            per_unit = self._denominator * self.model.discount.denominator ** min(max(step - 1, 0), 64)
            is_coarse = near * _CLEARLY_APART * min(per_unit, 1e30) < 1
            if is_coarse.any() and per_unit < 2**53:
                counts = np.rint(floats * per_unit)
                found = is_coarse & (abs(counts / per_unit - floats) <= near)
                parts, rows, left = [Multiples(counts[found].astype(np.int64), per_unit)], [left[found]], left[~found]
            if len(fine := left[~is_coarse[left]]) and (reached := self._reached.get(step)):
                above = np.searchsorted(reached.floats, floats[fine])
                sides = (above + np.array([[-1], [0]])).clip(0, len(reached) - 1)
                distance = abs(reached.floats[sides] - floats[fine])
                found = distance.min(axis=0) <= near[fine]
                parts.append(reached.take(np.where(distance[0] <= distance[1], *sides)[found]))
                rows.append(fine[found])
                left = np.setdiff1d(left, fine[found], assume_unique=True)
        if len(left):
            parts.append(Multiples.of(exact(one, "spent") for one in given[left]))
        place = np.empty(len(given), np.int64)
        place[np.concatenate([*rows, left])] = np.arange(len(given))
        return place[level], joined(parts)

    @cached_property
    def _denominator(self) -> int:
        return self.model.constraint_cost.levels[0].denominator

    @cached_property
    def _reached(self) -> dict[int, Multiples]:
        """Where floats cannot tell the multiples apart, the amounts that the policy spends from the start do."""
        with contextlib.suppress(InputError):
            if not (self.model.endless or self.model.is_shortest_path):
                found = walked(self.means, self.model, spend=True, limit=_REACHED_SIZE)
                return {step: here.levels.distinct()[0] for step, here in found.situations.items()}
        return {}
