"""The optimum of any programme, by the first method that is within reach."""

import contextlib
import dataclasses
import functools
from bisect import bisect_left
from fractions import Fraction

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.limits import Limits
from dp.methods.choice import Space, Spaces, method_on
from dp.methods.lattice.layout import Lattice
from dp.methods.neutral import neutral_optimum
from dp.methods.paths.space import Paths
from dp.model import Model
from dp.numerics.exact import Multiples
from dp.programme import Programme
from dp.search.answer import Answer, Unmet
from dp.search.brackets.refinement import Refinement, can_be_bounded
from dp.search.paths import most_rise, path_optimum
from dp.search.safest import safest_optimum
from dp.search.ties import exact_optimum
from dp.terms import Constraint, PenaltyTerm, QuantileTerm


class Optimiser:
    """For the programmes of one model. Short of an exact answer it gives a bracket, unless `tolerance` is 0."""

    def __init__(self, model: Model, route: str, tolerance: float, limits: Limits) -> None:
        self.route, self.tolerance, self.limits = route, tolerance, limits
        self.spaces = Spaces(model.safe, limits, route)
        if route == "rounded" and self.spaces.model.is_shortest_path:
            raise InputError("the rounded route needs a `horizon=` or a `discount=` below 1; leave out `route=`")

    def optimum(self, programme: Programme) -> Answer | Unmet:
        if programme.model.is_shortest_path:
            programme = dataclasses.replace(programme, model=self.spaces.model)
        if programme.tails and (self.route == "rounded" or (programme.model.endless and self._may_round)):
            return Refinement(programme, self.tolerance, self.limits).answer()
        try:
            if programme.objective and isinstance(term := programme.terms[0], QuantileTerm):
                return self._least_quantile(programme, term)
            found = self._exact(programme)
        except TooLargeError:
            if self._may_round and can_be_bounded(programme) and not self.spaces.is_coarse:
                return Refinement(programme, self.tolerance, self.limits).answer()
            raise
        if found == "infeasible" or (isinstance(found, Answer) and found.exact):
            return found
        if not self.tolerance:
            raise TooLargeError("the answer rests on a tie that is too large to settle in fractions; raise `max_size=`")
        if isinstance(found, Answer):
            low, high = found.optimum
            return found._replace(stopped_short=high - low > self.tolerance * max(abs(low), abs(high)))
        return found

    @property
    def _may_round(self) -> bool:
        return self.route == "auto" and self.tolerance > 0 and not self.spaces.model.is_shortest_path

    def _exact(self, programme: Programme) -> Answer | Unmet:
        if not (programme.constraints or programme.tie_break or programme.tails or programme.model.is_shortest_path):
            # A discount near 1 takes too many backups, but policy iteration does not mind it.
            with contextlib.suppress(*[TooLargeError] * programme.model.endless):
                best, weight = neutral_optimum(programme.model, self.limits), float(programme.objective[0][0])
                optimum = weight * (best.mean - best.error), weight * (best.mean + best.error)
                return Answer("bellman", best.policy, optimum, {programme.mean: best.mean}, {}, multipliers=())
        for space in self.spaces.suiting(programme):
            try:
                return self._on(space, programme)
            except TooLargeError as error:
                refusal = error
        raise refusal

    def _on(self, space: Space, programme: Programme) -> Answer | Unmet:
        if isinstance(space, Paths):
            return path_optimum(space, programme)
        if len(programme.terms) > 1 or programme.constraints or not isinstance(programme.terms[0], PenaltyTerm):
            return exact_optimum(method_on(space, programme, self.limits), self.limits)
        answer, weight = safest_optimum(space, programme, self.limits), float(programme.objective[0][0])
        return answer._replace(optimum=(weight * answer.optimum[0], weight * answer.optimum[1]))

    def status(self, programme: Programme, constraints: tuple[Constraint, ...]) -> Unmet | None:
        """None if the constraints can be met together."""
        if not constraints:
            return None
        found = self.optimum(dataclasses.replace(programme, objective=(), constraints=constraints, tie_break=None))
        return None if isinstance(found, Answer) else found

    def conflict(self, programme: Programme, status: Unmet) -> list[int]:
        """Constraints that cannot be met together, though they can if any one of them is dropped."""
        kept = list(range(len(programme.constraints)))
        for dropped in reversed(kept):
            rest = [index for index in kept if index != dropped]
            if self.status(programme, tuple(programme.constraints[index] for index in rest)) == status:
                kept = rest
        return kept

    def _least_quantile(self, programme: Programme, term: QuantileTerm) -> Answer | Unmet:
        """The least total that some policy passes rarely enough, by bisection."""
        if unmet := self.status(programme, programme.constraints):
            return unmet
        levels = self._possible_totals(programme, term)

        def constraints(index: int) -> tuple[Constraint, ...]:
            return *programme.constraints, term.at_most(levels.fraction(index))

        status = functools.cache(lambda index: self.status(programme, constraints(index)))
        low, high = (bisect_left(range(len(levels) - 1), True, key=key) for key in (
            lambda index: status(index) != "infeasible", lambda index: status(index) is None
        ))  # fmt: skip
        best_mean = (Fraction(1), programme.mean)
        found = self.optimum(
            dataclasses.replace(programme, objective=(best_mean,), constraints=constraints(high), tie_break=None)
        )
        if not isinstance(found, Answer):
            return found
        optimum = float(levels.fraction(low)), float(levels.fraction(high))
        figures, exact = found.figures | {term: optimum[1]}, found.exact and low == high
        return found._replace(optimum=optimum, figures=figures, multipliers=None, exact=exact)

    def _possible_totals(self, programme: Programme, term: QuantileTerm) -> Multiples:
        """As costs, increasing. Some may be out of every policy's reach."""
        space = next(self.spaces.suiting(programme))
        assert space is not None
        if isinstance(space, Paths):
            return self._path_totals(space, programme, term)
        if not isinstance(space, Lattice):
            return space.totals
        least, most = space.total_range
        self.limits.check(8 * (most - least), "the list of possible totals")
        return Multiples(np.arange(least, most + 1), 1).times(space.unit)

    def _path_totals(self, paths: Paths, programme: Programme, term: QuantileTerm) -> Multiples:
        """They have no end, so they stop at one that some policy keeps to."""
        facing, unit = paths.facing(term), paths.ledger.unit
        rise = int(most_rise(paths, programme, term, term.confidence) if facing < 0 else 1 + paths.mean_rise(1))
        while facing > 0 and self.status(
            programme, (*programme.constraints, term.at_most((paths.lowest + rise) * unit))
        ):
            rise *= 2
        return Multiples((paths.lowest + np.arange(rise + 1))[::facing], 1).times(facing * unit)
