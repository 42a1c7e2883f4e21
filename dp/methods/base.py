"""What the search asks of a method: the best deterministic policy at given weights, and a policy for a mixture."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dp.law import TIE
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Multiples
from dp.numerics.jit import kernel
from dp.policy import Policy
from dp.programme import Programme
from dp.terms import MeanTerm, PenaltyTerm, Term

Weights = tuple[Any, ...]  # One for each of a method's terms.
Shares = Sequence[tuple[Weights, Any]]  # Policies, by the weights that found them, each with its share.


class Levels(NamedTuple):
    """A term's candidate levels as costs, increasing. `floats` has them less the `reference`."""

    exact: Multiples
    reference: Fraction
    floats: Floats

    @classmethod
    def of(cls, exact: Multiples, reference: Fraction) -> "Levels":
        return cls(exact, reference, exact.minus(reference).floats)

    @classmethod
    def fixed(cls, level: Fraction) -> "Levels":
        return cls(Multiples.of([level]), level, np.zeros(1))


class Sweep(NamedTuple):
    """`figures[term, i]` is the term's expectation under the best policy for candidate `first + i`."""

    weights: Weights
    first: int
    figures: np.ndarray


class Safest(NamedTuple):
    """One candidate's least `excess`, with its `residue`. The best mean at that excess lies from `low` to `high`.

    `policy()` has that excess to within rounding, and this `mean`.
    """

    candidate: int
    excess: float
    residue: int
    mean: float
    low: float
    high: float
    policy: Callable[[], Policy]


def terms_of(programme: Programme) -> tuple[list[MeanTerm], list[PenaltyTerm]]:
    """Each once, with the programme's own mean first, and the penalties with a free level last."""
    terms = dict.fromkeys([programme.mean, *programme.terms, programme.tie_break])
    penalties = sorted((term for term in terms if isinstance(term, PenaltyTerm)), key=lambda term: term.has_free_level)
    return [term for term in terms if isinstance(term, MeanTerm)], penalties


class Method(ABC):
    """Its `terms` are the `means` and then the `penalties`. A candidate numbers one choice of their `levels`."""

    name: str
    levels: dict[Term, Levels]
    sweeps_every_level = False
    rounding = TIE  # The relative error of a figure.

    def __init__(self, programme: Programme, around: Fraction = Fraction(0)) -> None:
        """Levels are measured from their term's bound, or from `around` if it has none."""
        self.programme, self.model, self._around = programme, programme.model, around
        self.means, self.penalties = terms_of(programme)
        self.terms: list[Term] = [*self.means, *self.penalties]

    @abstractmethod
    def sweep(self, candidate: int, weights: Weights) -> Sweep:
        """It covers this candidate, and others where they come free. The same call gives the same policy."""

    def policy(self, candidate: int, shares: Shares) -> Policy:
        """For an exact method: the Markov policy with the mixture's occupation measure."""
        raise NotImplementedError

    def safest(self, candidates: Ints) -> list[Safest]:
        """For a method with one penalty: its least expectation, and then the least of the first mean."""
        raise NotImplementedError

    def has_chord(self, run: slice) -> bool:
        return False

    def chord(self, run: slice, weights: Weights) -> Floats:
        """Lower bounds on the swept minimum along a run of candidates, where `has_chord`."""
        raise NotImplementedError

    def bounds(self, sweep: Sweep) -> Floats:
        """The same at every candidate, from one sweep: a penalty falls as its level rises, by its slope at most."""
        if sweep.figures.shape[1] == math.prod(self.shape):
            return np.array(sweep.weights) @ sweep.figures
        value, falls = float(np.dot(sweep.weights, sweep.figures[:, 0])), np.zeros(1)
        priced = zip(self.penalties, sweep.weights[len(self.means) :], self.places(sweep.first), strict=True)
        for term, weight, place in priced:
            falls = _added_falls(falls, self.levels[term].floats, place, float(weight * term.slope))
        return _less_rounding(value, falls)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.levels[term].floats) for term in self.penalties)

    def along(self, term: Term, values: Floats) -> Floats:
        """Values for each of a term's levels, shaped to broadcast over all candidates."""
        return values.reshape([-1 if own == term else 1 for own in self.penalties])

    def level(self, candidate: int) -> dict[Term, Fraction]:
        places = zip(self.penalties, self.places(candidate), strict=True)
        return {term: self.levels[term].exact.fraction(place) for term, place in places}

    def places(self, candidate: int) -> list[int]:
        """The index of each penalty's level. The last changes fastest."""
        return [int(candidate) // math.prod(self.shape[axis + 1 :]) % count for axis, count in enumerate(self.shape)]

    def candidate(self, places: Sequence[int]) -> int:
        """The reverse."""
        return int(np.ravel_multi_index(places, self.shape)) if places else 0

    def bound_on(self, term: Term) -> Fraction | None:
        """No level past a term's own bound can meet it."""
        return min((one.bound for one in self.programme.constraints if one.term == term), default=None)

    def reference(self, term: Term, greatest: Fraction | None = None) -> Fraction:
        """Measured from a bound far past the `greatest` total, levels would lose their last digits."""
        if (bound := self.bound_on(term)) is None:
            return self._around
        return bound if greatest is None else min(bound, greatest)

    @cached_property
    def step_costs(self) -> Floats:
        """`[mean, pair]`."""
        return np.array([self.model.mean_costs(term.total, term.sign) for term in self.means])

    @cached_property
    def cancelling(self) -> Floats:
        """For each term, the most of its total that costs of the other sign can cancel."""
        both_ways = np.minimum(self.step_costs.max(axis=1), -self.step_costs.min(axis=1)).clip(min=0)
        return np.r_[2 * both_ways * self.model.clock.remainder(), np.zeros(len(self.penalties))]


@kernel
def _added_falls(falls: Floats, levels: Floats, place: int, slope: float) -> Floats:
    """For each of the candidates so far, with each of one more term's levels."""
    return (falls.reshape(-1, 1) + slope * np.maximum(levels - levels[place], 0)).ravel()


@kernel
def _less_rounding(value: float, falls: Floats) -> Floats:
    """The margin covers the rounding of a difference between nearly equal numbers."""
    return value - falls - TIE * (abs(value) + falls) * (falls > 0)
