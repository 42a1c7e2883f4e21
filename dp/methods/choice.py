"""Which exact method suits a programme."""

import contextlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.limits import Limits
from dp.methods.base import Method
from dp.methods.lattice.layout import Lattice
from dp.methods.lattice.method import LatticeMethod
from dp.methods.paths.method import PathMethod
from dp.methods.paths.space import Paths
from dp.methods.states import StateMethod
from dp.methods.unrolled import UnrolledMethod
from dp.model import Model
from dp.programme import Programme
from dp.unroll import Unrolled, unroll

Space = Lattice | Unrolled | Paths | None
# With costs of a few units, most lattice points are reached. Past that, a sparse problem may be smaller unrolled.
_DENSE_UNITS, _SPARSE_TRIAL = 200, 200_000


class Spaces:
    """The forms of a model's augmented MDP, each made once. `route` can insist on the "lattice" or on "bellman"."""

    def __init__(self, model: Model, limits: Limits, route: str = "auto") -> None:
        self.model, self.limits, self.route = model, limits, route
        self._graph: Unrolled | None = None
        self._refusals: dict[int, TooLargeError] = {}

    @cached_property
    def lattice(self) -> Lattice | None:
        return None if self.route == "bellman" else Lattice.of(self.model, self.limits)

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.model, self.limits)

    @property
    def is_coarse(self) -> bool:
        """Whether the costs have so few units that rounding them would gain nothing."""
        with contextlib.suppress(TooLargeError):
            return self.lattice is not None and np.abs(self.lattice.spending).max() <= _DENSE_UNITS
        return False

    def _unrolled(self, limit: int) -> Unrolled:
        limit = min(limit, self.limits.unrolled_transitions)
        if limit in self._refusals:
            raise self._refusals[limit]
        try:
            self._graph = self._graph or unroll(self.model, limit)
        except TooLargeError as error:
            self._refusals[limit] = error
            raise
        return self._graph

    def suiting(self, programme: Programme) -> Iterator[Space]:
        """The most promising first. Each may still prove too large. Means alone need none."""
        if self.model.endless and (self.model.discount == 1 or not programme.tails):
            yield self.paths
            return
        if not (tails := set(programme.tails)):
            yield None
            return
        lattice = self.lattice if len(tails) == 1 and tails.pop().sign == self.model.constraint_sign else None
        if self.route == "lattice" and lattice is None:
            raise InputError(
                "the lattice route needs one tail term, on undiscounted costs with a common unit; leave out `route=`"
            )
        if lattice is not None:
            if self.route == "auto" and not self.is_coarse:
                with contextlib.suppress(TooLargeError):
                    yield self._unrolled(_SPARSE_TRIAL)
            yield lattice
        if self.route != "lattice" and not (lattice and self.is_coarse):
            yield self._unrolled(self.limits.unrolled_transitions)


def method_on(space: Space, programme: Programme, limits: Limits) -> Method:
    if isinstance(space, Lattice):
        return LatticeMethod(programme, space)
    if isinstance(space, Unrolled):
        return UnrolledMethod(programme, space, limits)
    return StateMethod(programme, limits) if space is None else PathMethod(programme, space)
