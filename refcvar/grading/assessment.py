"""A policy's figures against its goal's constraints, held to what the solver knows."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dp.display import Record, figure_record
from dp.goals import Goal
from dp.programme import Programme, is_plain
from dp.solution import Solution
from dp.terms import Constraint, PenaltyTerm, TailTerm, Term
from refcvar.grading.figure import Figure
from refcvar.grading.measuring import Measurement
from refcvar.grading.wording import term_name

VERDICTS = {True: "met", False: "broken", None: "undecided"}
_CLEAR_LEAD = 1e-6


class Attained(NamedTuple):
    """A constraint and the policy's figure. `met` is None while that is undecided."""

    constraint: Constraint
    figure: Figure
    met: bool | None


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """What a grade and an estimate share: the policy's figures, and a verdict for each of the `constraints`."""

    goal: Goal | tuple[Goal, ...]
    measured: Measurement
    constraints: tuple[Attained, ...]
    feasible: bool | None
    programme: Programme = field(repr=False, compare=False)

    @property
    def objective(self) -> Figure:
        """The policy's figure for the goal's objective."""
        return self.measured.value(self.programme)

    @property
    def risk_figure(self) -> Figure | None:
        """That of the first tail term, or else of the first constraint."""
        return self.measured.figure(self.programme.risk) if self.programme.risk else None

    def _records(self, *others: tuple[str, Figure | None]) -> list[Record]:
        terms = dict.fromkeys([self.programme.mean, *self.programme.terms])
        named = [(str(term), self.measured.figure(term)) for term in terms]
        figures = [*named, ("objective", self.objective), ("P(end)", self.measured.end_probability), *others]
        return [figure_record(name, one.value, one.low, one.high, one.method) for name, one in figures if one]

    def _assumed(self) -> list[tuple[str, str]]:
        return [("assuming", assumption)] if (assumption := self.measured.assumption) else []

    def named_figures(self) -> list[tuple[str, Figure, str]]:
        """The mean first, each with a name and a remark. A goal with several constraints has the verdict on each."""
        programme, plain = self.programme, is_plain(self.goal)
        terms = [programme.mean, *(programme.terms if plain else [term for _, term in programme.objective])]
        named = [(term_name(self.goal, term), self.measured.figure(term), "") for term in dict.fromkeys(terms)]
        named[0] = "mean" if plain else named[0][0], *named[0][1:]
        if len(programme.objective) > 1 or programme.objective[0][0] != 1:
            named.append(("objective", self.objective, ""))
        verdicts = [(str(one.constraint), one.figure, f": {VERDICTS[one.met]}") for one in self.constraints]
        return named + verdicts * (not plain)


def judged(
    programme: Programme, measured: Measurement, best: Solution | None
) -> tuple[Measurement, tuple[Attained, ...], bool | None]:
    """The figures, the verdict on each constraint, and that on all. A goal that no policy meets is never passed."""
    measured = _held(measured, best) if best else measured
    figures = [measured.figure(constraint.term) for constraint in programme.constraints]
    met = [figure.meets(constraint) for figure, constraint in zip(figures, programme.constraints, strict=True)]
    broken = bool(best and met and (best.status == "infeasible" or _beats(best, measured.value(programme))))
    suspects = (best and best.conflict) or range(len(met))
    lucky = best and best.status == "undecided" and any(figures[index].method == "estimated" for index in suspects)
    if (broken or lucky) and False not in (met[index] for index in suspects):
        for index in suspects:  # One of these is broken, or may be, though the figures do not show which.
            met[index] = False if broken and len(suspects) == 1 else None
    feasible = (
        False if broken or measured.is_improper or False in met else None if None in met or measured.unending else True
    )
    return measured, tuple(map(Attained, programme.constraints, figures, met)), feasible


def _held(measured: Measurement, best: Solution) -> Measurement:
    """Where the solver knows a term's best figure of all, an estimate is no better, whatever the samples say."""
    programme, (weight, term) = best.programme, best.programme.objective[0]
    if best.best_risk_bounds and len(best.conflict) == 1:
        term, ends = programme.constraints[best.conflict[0]].term, best.best_risk_bounds
    elif len(programme.terms) == 1 and isinstance(term, TailTerm) and weight == 1 and term.side == programme.side:
        assert best.lower is not None and best.upper is not None
        ends = best.lower, best.upper
    else:
        return measured
    if (cost := measured.figure(term).times(term.side)).method != "estimated":
        return measured
    least, attained = sorted(term.side * end for end in ends)
    held = cost._replace(value=max(cost.value, least), low=max(cost.low, least), high=max(cost.high, attained))
    return measured.with_figures({term: held.times(term.side)})


def _beats(best: Solution, objective: Figure) -> bool:
    """Only a policy that breaks a bound can beat the optimum, even if by less than floats show in its figures."""
    if best.lower is None or best.upper is None or objective.method != "exact":
        return False
    lead = min(best.programme.side * (end - objective.value) for end in (best.lower, best.upper))
    size = sum(float(weight) * _size(best, term) for weight, term in best.programme.objective)
    return lead > _CLEAR_LEAD * max(abs(objective.value), size)


def _size(best: Solution, term: Term) -> float:
    if isinstance(term, PenaltyTerm) and not term.slope:
        return 1.0
    return float(abs(best.programme.model.costs(term.total, term.sign).floats).max())
