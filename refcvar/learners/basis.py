"""Features once they are fitted to a simulator. They are plain data, so that a policy can be stored with them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Floats, Ints


class FeatureRows(NamedTuple):
    """Feature vector `i` is zero except for `values[i]`, which starts at index `start[i]`.

    A table has blocks of width 1 and a dense basis starts at 0, so one vectorised loop serves both.
    """

    start: Ints
    values: Floats

    @classmethod
    def dense(cls, values: Floats) -> "FeatureRows":
        return cls(np.zeros(len(values), np.int64), np.ascontiguousarray(values))


@dataclass(frozen=True, eq=False)
class Basis:
    """`size` features, in blocks of `width`, each multiplied by its `gain`."""

    size: int
    width: int
    plain_rows: Callable[[Ints, Any], FeatureRows]
    gain: Floats | None = None

    def rows(self, step: Ints, observation: Any) -> FeatureRows:
        """The features of a batch."""
        return self.scaled(self.plain_rows(step, observation))

    def scaled(self, plain: FeatureRows) -> FeatureRows:
        if self.gain is None:
            return plain
        return FeatureRows(
            plain.start, plain.values * (self.gain if self.width == self.size else self.gain[plain.start, None])
        )


@dataclass(frozen=True, eq=False)
class Cube:
    """A map of (step, observation) into the unit cube. Points outside move to its surface.

    A model's observation is a state's number, whose coordinates are in the `table`.
    """

    table: Floats | None
    clocked: bool
    low: Floats
    span: Floats

    def __call__(self, step: Ints, observation: Any) -> Floats:
        point = coordinates(self.table, self.clocked, step, observation)
        if point.shape[1] != len(self.low):
            given, known = point.shape[1] - self.clocked, len(self.low) - self.clocked
            raise InputError(f"an observation has {given} numbers, and the policy was learned on {known}; give as many")
        return ((point - self.low) / self.span).clip(0, 1)


def coordinates(table: Floats | None, clocked: bool, step: Ints, observation: Any) -> Floats:
    point = np.asarray(observation if table is None else table[observation], float).reshape(len(step), -1)
    if not np.isfinite(point).all():
        raise InputError("an observation is NaN or infinite; make the simulator's observations finite")
    return np.column_stack([point, step]) if clocked else point


@dataclass(frozen=True, eq=False)
class IndicatorRows:
    steps: int
    states: int

    def __call__(self, step: Ints, observation: Any) -> FeatureRows:
        state = np.asarray(observation)
        if state.ndim != 1 or state.dtype.kind not in "iu" or state.min() < 0 or state.max() >= self.states:
            raise InputError(f"an observation is not a state number from 0 to {self.states - 1}; check `states`")
        start = np.minimum(step, self.steps - 1) * self.states + state.astype(np.int64)
        return FeatureRows(start, np.ones((len(step), 1)))


@dataclass(frozen=True, eq=False)
class RadialRows:
    """Along each axis there are `sides[axis]` Gaussians, evenly spaced after the map with the corners `warps[axis]`."""

    cube: Cube
    sides: tuple[int, ...]
    warps: tuple[tuple[Floats, Floats], ...]
    width: float

    def __call__(self, step: Ints, observation: Any) -> FeatureRows:
        point, product = self.cube(step, observation), np.ones((len(step), 1))
        for axis, side in enumerate(self.sides):
            position = np.interp(point[:, axis], *self.warps[axis]) * (side - 1)
            bumps = np.exp(-0.5 * ((position[:, None] - np.arange(side)) / self.width) ** 2)
            bumps[bumps < 1e-30] = 0  # Products of smaller numbers are subnormal, and slow.
            product = (product[:, :, None] * bumps[:, None, :]).reshape(len(step), -1)
        return FeatureRows.dense(product)


@dataclass(frozen=True, eq=False)
class FourierRows:
    cube: Cube
    angles: Floats

    def __call__(self, step: Ints, observation: Any) -> FeatureRows:
        return FeatureRows.dense(np.cos(self.cube(step, observation) @ self.angles))


@dataclass(frozen=True, eq=False)
class MatrixRows:
    matrix: Floats

    def __call__(self, step: Ints, observation: Any) -> FeatureRows:
        return _own_rows(self.matrix[observation], len(step))


@dataclass(frozen=True, eq=False)
class FunctionRows:
    """A user's `function`. No file holds code, so it is known again by its `values` at a few steps and observations."""

    function: Callable[[Ints, Any], Any]
    step: Ints
    observation: Any
    values: Floats

    @classmethod
    def probed(cls, function: Callable[[Ints, Any], Any], step: Ints, observation: Any) -> "FunctionRows":
        return cls(function, step, observation, _own_rows(function(step, observation), len(step)).values.copy())

    def __call__(self, step: Ints, observation: Any) -> FeatureRows:
        return _own_rows(self.function(step, observation), len(step))


def _own_rows(features: Any, count: int) -> FeatureRows:
    given = np.asarray(features, float)
    if given.ndim != 2 or len(given) != count or not np.isfinite(given).all():
        raise InputError(f"features of shape {given.shape} for {count} states; give each a finite row")
    return FeatureRows.dense(given)
