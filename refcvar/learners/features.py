"""Features of the step and the observation, for Boltzmann policies and linear critics."""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.numerics.arrays import Floats
from dp.numerics.exact import positive, whole
from refcvar.learners.basis import (
    Basis,
    Cube,
    FourierRows,
    FunctionRows,
    IndicatorRows,
    MatrixRows,
    RadialRows,
    coordinates,
)
from refcvar.learners.warm_up import WarmUp
from refcvar.simulators.base import Simulator
from refcvar.simulators.compiled import CompiledSimulator

MAX_ENTRIES = 200_000_000
_SAMPLE_ENTRIES = 4_000_000
_PROBES = 16


class Features(ABC):
    @abstractmethod
    def fit(self, simulator: Simulator, warm_up: WarmUp, copies: int) -> Basis:
        """`copies` is the number of budget features that the result will be multiplied by."""


@dataclass(frozen=True)
class Indicators(Features):
    """One indicator for each state, and for each step where the horizon matters."""

    def __str__(self) -> str:
        return "table"

    def fit(self, simulator: Simulator, warm_up: WarmUp, copies: int) -> Basis:
        states = simulator.states
        if states is None:
            raise InputError(
                "table features need numbered states; set the simulator's `states`, or use radial features"
            )
        steps = simulator.episode_limit if simulator.clocked else 1
        return Basis(steps * states, 1, IndicatorRows(steps, states))


@dataclass(frozen=True)
class RadialBasis(Features):
    """Gaussian features for the paper's learners, on a grid that is finer where uniform play goes.

    They are the default for up to three coordinates.

    Args:
        count: The most features. In a constrained actor-critic it counts their products with the budget's knots.
        width: Their width, in grid spacings.

    Examples:
        >>> import refcvar
        >>> str(refcvar.RadialBasis(count=256))  # The setting `features` takes either form.
        'radial:256:0.5'
    """

    count: int = 1024
    width: float = 0.5

    def __str__(self) -> str:
        return f"radial:{self.count}:{self.width:g}"

    def fit(self, simulator: Simulator, warm_up: WarmUp, copies: int) -> Basis:
        cube = _unit_cube(simulator, warm_up)
        dimensions = len(cube.low)
        sides = _grid_sides(max(1, self.count // copies), dimensions)
        if min(sides) < 2:
            raise InputError(
                f"{self.count // copies} radial features for each of {copies} budget knots cannot cover "
                f"{dimensions} dimensions; use more of them, or fourier features"
            )
        warps = tuple(_warp(axis) for axis in cube(warm_up.step, warm_up.observation).T)
        size = int(np.prod(sides))
        return Basis(size, size, RadialRows(cube, tuple(sides), warps, self.width))


@dataclass(frozen=True)
class Fourier(Features):
    """Features `cos(pi c . x)` for the paper's learners, with vectors `c` of whole numbers (Konidaris et al. 2011).

    They are the default for over three coordinates. Where the full product is too large, the terms that couple the
    fewest inputs at the lowest frequencies are kept.

    Args:
        count: The most features. In a constrained actor-critic it counts their products with the budget's knots.
        order: The largest entry of `c`.

    Examples:
        >>> import refcvar
        >>> str(refcvar.Fourier(count=256))  # The setting `features` takes either form.
        'fourier:256:3'
    """

    count: int = 4096
    order: int = 3

    def __str__(self) -> str:
        return f"fourier:{self.count}:{self.order}"

    def fit(self, simulator: Simulator, warm_up: WarmUp, copies: int) -> Basis:
        cube = _unit_cube(simulator, warm_up)
        terms = list(itertools.islice(self._frequencies(len(cube.low)), max(1, self.count // copies)))
        return Basis(len(terms), len(terms), FourierRows(cube, np.pi * np.array(terms).T))

    def _frequencies(self, dimensions: int) -> Iterator[Floats]:
        for coupled in range(dimensions + 1):
            for orders in sorted(itertools.product(range(1, self.order + 1), repeat=coupled), key=sum):
                for inputs in itertools.combinations(range(dimensions), coupled):
                    frequency = np.zeros(dimensions)
                    frequency[list(inputs)] = orders
                    yield frequency


@dataclass(frozen=True, eq=False)
class Custom(Features):
    """A matrix with a row for each state, or a batched function `(step, observation) -> matrix`."""

    source: Any

    def __str__(self) -> str:
        name = getattr(self.source, "__qualname__", "function") if callable(self.source) else "matrix"
        return f"custom:{name}"

    def fit(self, simulator: Simulator, warm_up: WarmUp, copies: int) -> Basis:
        if callable(self.source):
            pick = np.linspace(0, len(warm_up.step) - 1, _PROBES).astype(int)
            rows = FunctionRows.probed(self.source, warm_up.step[pick], warm_up.observation[pick])
            return Basis(rows.values.shape[1], rows.values.shape[1], rows)
        matrix = np.asarray(self.source, float)
        if matrix.ndim != 2 or len(matrix) != simulator.states:
            raise InputError(f"the feature matrix has shape {matrix.shape}; give it a row for each state")
        return Basis(matrix.shape[1], matrix.shape[1], MatrixRows(matrix))


def features_from(given: Any) -> Features:
    """Features from an instance, a function, a matrix, or text: `table`, `radial[:count[:width]]`, `fourier[:...]`."""
    if not isinstance(given, str):
        return given if isinstance(given, Features) else Custom(given)
    kind, *numbers = given.split(":")
    count = [whole(number, "the number of features") for number in numbers[:1]]
    if kind == "table" and not numbers:
        return Indicators()
    if kind == "radial" and len(numbers) <= 2:
        return RadialBasis(*count, *(positive(number, "the radial width") for number in numbers[1:]))
    if kind == "fourier" and len(numbers) <= 2:
        return Fourier(*count, *(whole(number, "the Fourier order") for number in numbers[1:]))
    raise InputError(f"features is {given!r}; choose table, radial[:COUNT[:WIDTH]] or fourier[:COUNT[:ORDER]]")


def default_features(simulator: Simulator, warm_up: WarmUp, most: int = MAX_ENTRIES) -> Features:
    """A table for states without coordinates, radial functions in up to three dimensions, and Fourier terms beyond.

    There are `most` of the last two, unless that is too few to read every input.
    """
    if simulator.states is not None and getattr(simulator, "coordinates", None) is None:
        return Indicators()
    dimensions = len(_unit_cube(simulator, warm_up).low)
    if dimensions <= 3:
        return RadialBasis(min(RadialBasis.count, max(most, 3**dimensions)))
    return Fourier(min(Fourier.count, max(most, 1 + dimensions)))


def balanced(basis: Basis, warm_up: WarmUp, boost: float) -> tuple[Basis, float]:
    """Scale up features that were seldom met, by `boost` at most, and return the top eigenvalue of `E[phi phi']`.

    A plain gradient moves a state in proportion to its visits. Without this, early states settle on what is best
    against later ones that have not yet learned.
    """
    pick = np.linspace(0, len(warm_up.step) - 1, min(len(warm_up.step), _SAMPLE_ENTRIES // basis.width + 1)).astype(int)
    start, values = basis.rows(warm_up.step[pick], warm_up.observation[pick])
    columns = np.arange(basis.width)
    energy = np.bincount((start[:, None] + columns).ravel(), (values**2).ravel(), basis.size) / len(pick)
    gain = np.maximum(energy / (energy.max() or 1), boost**-2) ** -0.5

    curvature = energy.max()
    if basis.width == basis.size:
        sample, direction = values * gain, np.abs(values).sum(axis=0) + 1
        for _ in range(8):  # Power iteration.
            direction = sample.T @ (sample @ direction) / len(pick) / (np.linalg.norm(direction) or 1)
        curvature = np.linalg.norm(direction)
    return dataclasses.replace(basis, gain=gain), float(curvature) or 1.0


def check_entries(entries: int, what: str) -> None:
    if entries > MAX_ENTRIES:
        raise TooLargeError(
            f"{what} would hold {entries:,} numbers, past the limit of {MAX_ENTRIES:,}; use fewer features"
        )


def _unit_cube(simulator: Simulator, warm_up: WarmUp) -> Cube:
    """It spans what the warm-up saw, which keeps the grid fine where episodes go."""
    table = simulator.coordinates if isinstance(simulator, CompiledSimulator) else None
    if isinstance(simulator, CompiledSimulator) and table is None:
        raise InputError("this model's states have no coordinates; use table features, or give a feature matrix")
    seen = coordinates(table, simulator.clocked, warm_up.step, warm_up.observation)
    low, span = seen.min(axis=0), np.ptp(seen, axis=0)
    span[span == 0] = 1
    return Cube(table, simulator.clocked, low, span)


def _warp(seen: Floats) -> tuple[Floats, Floats]:
    """The corners of a map of [0, 1] onto itself, halfway between the identity and the sample's ranks."""
    corners = np.unique(np.quantile(seen, np.linspace(0, 1, 65), method="nearest"))
    rank = np.add(*(np.searchsorted(np.sort(seen), corners, side) for side in ("left", "right")))
    return corners, (corners + (rank - rank[0]) / max(rank[-1] - rank[0], 1)) / 2


def _grid_sides(count: int, dimensions: int) -> list[int]:
    """Nearly equal sides whose product is as near `count` as it can be from below."""
    sides = []
    for left in range(dimensions, 0, -1):
        sides.append(max(1, int(count ** (1 / left) + 1e-9)))
        count //= sides[-1]
    return sides
