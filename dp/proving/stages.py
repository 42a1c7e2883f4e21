"""What a certificate proves, in stages: the optimum, and then the best mean among the policies that attain it."""

import dataclasses
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.limits import Limits
from dp.methods.base import Method
from dp.methods.choice import Spaces, method_on
from dp.methods.paths.method import PathMethod
from dp.methods.paths.space import Paths
from dp.methods.rational import ExactMethod, RationalMethod
from dp.model import Model
from dp.programme import Objective, Programme
from dp.proving.size import MeteredPaths, check_size
from dp.proving.witnesses import Cover, TooFewLevelsError, Witness
from dp.search.answer import Answer
from dp.search.cutting import Mixture
from dp.search.levels import Search
from dp.search.optimum import Optimiser
from dp.search.paths import first_rises, most_rise
from dp.search.rows import Rows
from dp.search.ties import least_in_fractions, mixture_in_fractions
from dp.terms import ChanceTerm, Constraint, MeanTerm, QuantileTerm, Term

Row = tuple[Objective, Fraction]  # A weighted sum of terms, and its bound.
_ROUNDING = Fraction(1, 10**6)


class Stage(NamedTuple):
    """No policy meets the `rows` and does better in the first, or with no `best` mixture, meets them at all."""

    rows: list[Row]
    witnesses: list[Witness]
    exact: ExactMethod
    best: Mixture | None


class Proof(NamedTuple):
    """In costs. The last stage's mixture meets the rows that are `attained`, the first of which is the `optimum`'s.

    If constraints `conflict`, that is the least of the last of them, given the others.
    """

    optimum: Fraction
    mean: Fraction | None
    conflict: list[int]
    attained: list[Row]
    stages: list[Stage]


def prove(programme: Programme, limits: Limits) -> Proof:
    """Raises an InputError unless the answer is exact, and a TooLargeError if the proof would be too long to check."""
    if programme.tails and programme.model.is_discounted_for_ever:
        raise InputError("a certificate needs an exact answer, and a discounted tail has none; give a `horizon=`")
    optimiser, conflict = Optimiser(programme.model, "auto", 0.0, limits), []
    programme = dataclasses.replace(programme, model=programme.model.safe)
    _check_known_size(optimiser.spaces, programme)
    if not isinstance(found := optimiser.optimum(programme), Answer):
        conflict = optimiser.conflict(programme, found)
        *others, (term, _) = (programme.constraints[index] for index in conflict)
        programme = Programme(programme.model, ((Fraction(1), term),), tuple(others))
        found = optimiser.optimum(programme)
        assert isinstance(found, Answer), "a conflict needs each of its constraints"
    prover, rows = _Prover(optimiser.spaces, found), [_row(constraint) for constraint in programme.constraints]
    (weight, term), *_ = programme.objective
    if isinstance(term, QuantileTerm):
        thresholds = (own.threshold for own in found.levels if isinstance(own, ChanceTerm) and own.success)
        level = min(thresholds, key=lambda level: abs(float(level) - found.optimum[1]))
        better = _row(term.at_most(level - tick_of(programme.model)))
        optimum, best = weight * level, _row(term.at_most(level))
        stages = [prover.stage(better[0], rows, ruled_out=better[1])]
    else:
        stages = [prover.stage(programme.objective, rows)]
        optimum = (best := stages[0].rows[0])[1]
    if programme.tie_break is None:
        return Proof(optimum, None, conflict, [best, *rows], stages)
    stages.append(prover.stage(((Fraction(1), programme.tie_break),), [*rows, best]))
    return Proof(optimum, stages[1].rows[0][1], conflict, [best, *rows, stages[1].rows[0]], stages)


def way_of(model: Model) -> int:
    """Where episodes end: -1 if the constraint cost only falls. Followed that way, it passes a level soonest."""
    return 1 if model.constraint_cost.floats.max() > 0 else -1


def tick_of(model: Model) -> Fraction:
    """Every amount spent is a multiple of this."""
    return Fraction(
        1, model.constraint_cost.levels[0].denominator * model.discount.denominator ** (model.longest_episode or 0)
    )


def _row(constraint: Constraint) -> Row:
    return ((Fraction(1), constraint.term),), constraint.bound


def _check_known_size(spaces: Spaces, programme: Programme) -> None:
    """Before anything is solved. A level that the objective is free to choose must wait for that."""
    check_size(programme.model, spaces.limits)
    chances = tuple(summand for summand in programme.objective if isinstance(summand[1], ChanceTerm))
    if (known := Programme(programme.model, chances, programme.constraints)).tails and not known.model.endless:
        _finite_method(spaces, known)


def _finite_method(spaces: Spaces, programme: Programme) -> Method:
    """The first whose proof is within the limit."""
    for space in spaces.suiting(programme):
        assert not isinstance(space, Paths)
        try:
            check_size(programme.model, spaces.limits, method := method_on(space, programme, spaces.limits))
        except TooLargeError as error:
            refusal = error
        else:
            return method
    raise refusal


class _Prover:
    def __init__(self, spaces: Spaces, found: Answer) -> None:
        self.spaces, self.limits, self.found = spaces, spaces.limits, found
        self.near = Fraction(found.optimum[1]) + _ROUNDING * abs(Fraction(found.optimum[1]))

    def stage(self, objective: Objective, rows: list[Row], ruled_out: Fraction | None = None) -> Stage:
        programme = self._programme(objective, rows)
        if not programme.model.endless:
            return self._on(_finite_method(self.spaces, programme), objective, rows, ruled_out, {})
        paths = self.spaces.paths
        rises = first_rises(paths, programme)
        while True:
            most = {
                term: most_rise(paths, programme, term) if paths.facing(term) > 0 else 3 * rises[term] + 1
                for term in rises
            }
            open_ended = {term: paths.facing(term) for term in rises if rises[term] < most[term]}
            try:
                return self._on(PathMethod(programme, paths, rises), objective, rows, ruled_out, open_ended)
            except TooFewLevelsError:
                if not open_ended:
                    raise
                rises = {term: int(min(2 * rise + 1, most[term])) for term, rise in rises.items()}

    def _programme(self, objective: Objective, rows: list[Row]) -> Programme:
        """It tells a method the terms, and how far their levels need go."""
        model, terms = self.spaces.model, [term for summands, _ in ((objective, 0), *rows) for _, term in summands]
        alone = [(objective, self.near)] * objective[0][1].has_free_level + rows
        bounds = [Constraint(own[0][1], bound / own[0][0]) for own, bound in alone if len(own) == 1]
        terms += [MeanTerm(t.total, t.sign) for t in terms if t.has_free_level and self._facing(t) < 0]  # See `Cover`.
        return Programme(model, tuple((Fraction(1), term) for term in terms), tuple(bounds))

    def _facing(self, term: Term) -> int:
        model = self.spaces.model
        return self.spaces.paths.facing(term) if model.endless else term.sign * model.constraint_sign * way_of(model)

    def _at_the_solvers_levels(self, rows: Rows) -> Mixture | None:
        """A start that is nearly always the optimum, and saves a second search."""
        method, found, places = rows.method, self.found, []
        for term in method.penalties:
            level = found.levels.get(term, method.levels[term].exact.fraction(0))
            places.append(
                int(np.abs(method.levels[term].floats - float(level - method.levels[term].reference)).argmin())
            )
        known = found.multipliers if len(found.multipliers or ()) == len(rows.sums) - 1 else None
        return mixture_in_fractions(rows, method.candidate(places), (1, *(known or [0.0] * (len(rows.sums) - 1))))

    def _on(
        self,
        floats: Method,
        objective: Objective,
        rows: list[Row],
        ruled_out: Fraction | None,
        open_ended: dict[Term, int],
    ) -> Stage:
        linear = Rows(floats, (objective, *(own for own, _ in rows)), (Fraction(0), *(bound for _, bound in rows)))
        exact, best = MeteredPaths(floats) if isinstance(floats, PathMethod) else RationalMethod(floats, None), None
        if ruled_out is None:
            self.limits.tell("the optimum in fractions")
            best = self._at_the_solvers_levels(dataclasses.replace(linear, method=exact))
            if not (best := best or least_in_fractions(Search(linear, linear.hopeful).run(), exact)):
                raise TooFewLevelsError
        cover, outwards = Cover(linear, exact, best, best.value if best else ruled_out or Fraction(0), open_ended), None
        if len(floats.penalties) == 1 and (term := floats.penalties[0]).has_free_level and not floats.model.endless:
            outwards = (term, facing) if (facing := self._facing(term)) < 0 or floats.bound_on(term) is None else None
        cover.run(self.limits.tell, outwards)
        return Stage([(objective, cover.value), *rows], cover.witnesses, exact, cover.best)
