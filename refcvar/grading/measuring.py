"""The figures of a policy's terms by the best method within reach: exact, else bounded, else estimated."""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from dp.errors import InputError, NeverEndsError, TooLargeError, limited_by
from dp.evaluate import evaluate, mean_and_std, mean_of
from dp.evaluate.counting import Counting
from dp.evaluate.ending import end_probability
from dp.evaluate.guarantee import Guarantee
from dp.evaluate.layers import followed
from dp.evaluate.occupation import occupation
from dp.goals import Goals, Neutral, SimpleGoal
from dp.law import Law
from dp.limits import MAX_SIZE, Limits
from dp.model import Model
from dp.numerics.arrays import Bracket
from dp.numerics.exact import Multiples, Number, exact, whole
from dp.policy import Policy, is_stationary
from dp.programme import Programme
from dp.relabel import tracked
from dp.runs import RoundedPolicy
from dp.search.brackets.chain import Chain
from dp.search.brackets.width import Width
from dp.solution import Solution
from dp.solve import TOLERANCE
from dp.terms import FEASIBILITY_TOLERANCE, MeanTerm, PenaltyTerm, QuantileTerm, TailTerm, Term
from refcvar.grading.figure import CONDITIONAL, Figure, Method, weakest
from refcvar.grading.sampling import Rollouts
from refcvar.grading.wording import ASSUMPTION
from refcvar.simulators.agents import Agent

CONFIDENCE_LEVEL = 0.95
_MOST_PAYMENTS = 1e6
_WIDE = 0.02  # Past this relative width, an estimate may say more than a bracket.


class Measurement(NamedTuple):
    """A policy's figures. `mean` and `std` are of the `objective`, and `law` is of the `tracked` total.

    Each total is a name and a sign. `std` and `law` are exact or None. A law gives the figure of any tail term.
    """

    objective: tuple[str, int]
    tracked: tuple[str, int]
    figures: Mapping[str, Figure]
    end_probability: Figure | None
    std: float | None = None
    law: Law | None = None
    unending: str | None = None  # Why the policy may never end a shortest path.
    is_improper: bool = False  # Whether that is certain.

    def figure(self, term: Term) -> Figure:
        if self.law and isinstance(term, TailTerm) and term.total == self.tracked[0]:
            return Figure.exactly(term.of_law(self.law), term.rounding(self.law))
        return self.figures[_key(term)]

    def with_figures(self, figures: Mapping[Term, Figure]) -> "Measurement":
        return self._replace(figures={**self.figures, **{_key(term): figure for term, figure in figures.items()}})

    @property
    def mean(self) -> Figure:
        return self.figure(MeanTerm(*self.objective))

    def risk(self, goal: SimpleGoal) -> Figure:
        """The figure of a goal with one term, which is on the tracked total unless the goal names another."""
        sign = self.tracked[1] if goal.more_is_better is None else -1 if goal.more_is_better else 1
        return self.figure(goal.term(goal.of or self.tracked[0], sign))

    def value(self, programme: Programme) -> Figure:
        """The figure of the objective."""
        first, *others = (
            self.figure(term).times(float(weight) * term.side * programme.side) for weight, term in programme.objective
        )
        for other in others:
            first = first.plus(other)
        return first

    @property
    def method(self) -> Method:
        return weakest(figure.method for figure in self.figures.values())

    @property
    def assumption(self) -> str | None:
        """What the conditional intervals rest on, if there are any."""
        return ASSUMPTION if any(figure.kind == CONDITIONAL for figure in self.figures.values()) else None

    def to_json(self) -> dict[str, Any]:
        """Lists, dictionaries, text and finite numbers, from which `from_json` makes the same measurement."""
        law = self.law and {
            # Python limits the length of decimal integers, but not of hexadecimal ones.
            "atoms": list(map(hex, [self.law.atoms.denominator, *self.law.atoms.numerators.tolist()])),
            "probabilities": self.law.probabilities.tolist(),
        }
        figures = {key: _figure_to_json(figure) for key, figure in self.figures.items()}
        ending = self.end_probability and _figure_to_json(self.end_probability)
        totals = {"objective": list(self.objective), "tracked": list(self.tracked)}
        unending = {"unending": self.unending, "is_improper": self.is_improper} if self.unending else {}
        return totals | {"figures": figures, "end_probability": ending, "std": self.std, "law": law} | unending

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Measurement":
        law = None
        if stored := record["law"]:
            denominator, *numerators = (int(number, 16) for number in stored["atoms"])
            atoms = Multiples(np.array(numerators, object), denominator)
            law = Law(atoms, stored["probabilities"], record["tracked"][1])
            law.probabilities = np.array(stored["probabilities"])  # Normalising again would move the last digit.
        figures = {key: _figure_from_json(figure) for key, figure in record["figures"].items()}
        ending = record["end_probability"] and _figure_from_json(record["end_probability"])
        totals = tuple(record["objective"]), tuple(record["tracked"])
        return cls(
            *totals,
            figures,
            ending,
            record["std"],
            law,
            record.get("unending"),
            "is_improper" in record and record["is_improper"],
        )


def _key(term: Term) -> str:
    return f"{term.sign:+} {term}"


def _figure_to_json(figure: Figure) -> dict[str, Any]:
    return figure._asdict() | {
        end: repr(float(getattr(figure, end))) for end in ("value", "low", "high")
    }  # JSON has no inf.


def _figure_from_json(record: dict[str, Any]) -> Figure:
    return Figure(**record)._replace(value=float(record["value"]), low=float(record["low"]), high=float(record["high"]))


class Effort(NamedTuple):
    """What each method may spend: the transitions of an exact step, the size of a bracket, and episodes."""

    transitions: int = MAX_SIZE // 3
    size: int = MAX_SIZE
    tolerance: float = TOLERANCE
    episodes: int = 10_000

    @classmethod
    def beside(cls, optima: Iterable[Solution], tolerance: Number = TOLERANCE, max_size: Number = MAX_SIZE) -> "Effort":
        """Where the solver has found too many totals, exact evaluation gets only a brief try."""
        size, hopeful = (
            whole(max_size, "max_size"),
            all(best.exact and not best.model.is_discounted_for_ever for best in optima),
        )
        return cls(size // (3 if hopeful else 300), size, float(exact(tolerance, "tolerance")))

    def rough(self) -> "Effort":
        return Effort(self.transitions // 100, self.size // 30, min(10 * self.tolerance, 0.5), self.episodes // 5)


class Wanted(NamedTuple):
    """What to measure, on a view whose constraint cost is the policy's `spent`.

    The view's mean is always measured. Other `means` may face a bound. An objective adds up `summands` terms at most.
    """

    model: Model
    means: list[Term]
    tails: list[TailTerm]
    summands: int

    @classmethod
    def of(cls, model: Model, goals: Sequence[Goals]) -> "Wanted":
        programmes = [Programme.of(model, goal) for goal in goals or [Neutral()]]
        tails = list(dict.fromkeys(term for one in programmes for term in one.tails))
        if other := next((term for term in tails if term.total != tails[0].total), None):
            raise InputError(f"{tails[0]} and {other} are on different totals; a policy tracks one, so keep to it")
        view = next((one for one in programmes if one.tails), programmes[0])
        means = [term for one in programmes for _, term in one.objective if term != view.mean]
        means += [constraint.term for one in programmes for constraint in one.constraints]
        means = [term for term in dict.fromkeys(means) if isinstance(term, MeanTerm)]
        return cls(view.model, means, tails, max(len(one.objective) for one in programmes))

    @property
    def mean(self) -> Term:
        return MeanTerm(self.model.objective_name, self.model.objective_sign)

    def measured(self, figures: Mapping[Term, Figure], ending: Figure | None) -> Measurement:
        objective, tracked = self.mean, (self.model.constraint_name, self.model.constraint_sign)
        return Measurement((objective.total, objective.sign), tracked, {}, ending).with_figures(figures)

    def estimated(self, rollouts: Rollouts, level: float = CONFIDENCE_LEVEL) -> Measurement:
        """The summands share the chance of a miss, so that their sum's interval has the `level` too."""
        each, terms = 1 - (1 - level) / self.summands, dict.fromkeys([self.mean, *self.means, *self.tails])
        found = self.measured({term: rollouts.figure(term, each) for term in terms}, rollouts.end_probability(level))
        return found._replace(unending=rollouts.unending, is_improper=bool(rollouts.trapped.any()))


@limited_by("max_size")
def measure(model: Model, policy: Policy | Agent, goals: Sequence[Goals], effort: Effort) -> Measurement:
    """The mean, and every term of each of `goals`. With a tolerance of 0, a policy is measured exactly or refused."""
    return _measure(Wanted.of(model, goals), policy, effort)


def _measure(wanted: Wanted, policy: Policy | Agent, effort: Effort) -> Measurement:
    model, tails = wanted.model, wanted.tails
    if isinstance(policy, Agent):
        return wanted.estimated(Rollouts(model, policy, effort.episodes))
    if model.is_shortest_path:
        return _on_paths(wanted, policy, effort)
    view, own = tracked(policy, model)
    counted = isinstance(own, RoundedPolicy) and (view is model or not tails)
    try:
        if not (model.endless and effort.tolerance and (tails or counted)):
            return _exactly(wanted, policy, effort.transitions)
    except TooLargeError:
        if not effort.tolerance:
            raise
    with contextlib.suppress(TooLargeError):
        if counted and (counting := Counting.of(view, own, Limits(max(effort.size, MAX_SIZE)))):
            return _counted(wanted, policy, counting, effort)
    if not tails or policy.reads_spent:
        return wanted.estimated(Rollouts(model, policy, effort.episodes))
    figures: dict[Term, Figure] = {}
    with contextlib.suppress(TooLargeError):
        chain = Chain(model, policy, effort.tolerance, Limits(effort.size))
        figures = {term: _bounded(term, *chain.risk(term)) for term in tails}
    figures |= _sampled(wanted, [term for term in tails if term not in figures], policy, effort)
    return _measure(wanted._replace(tails=[]), policy, effort).with_figures(figures)


def _on_paths(wanted: Wanted, policy: Policy, effort: Effort) -> Measurement:
    try:
        if not (wanted.tails and effort.tolerance and _is_too_slow(wanted.model, policy)):
            return _with_the_law_if_cheap(wanted, policy, effort.transitions)
    except NeverEndsError as error:
        return _unending(wanted, error)
    except TooLargeError:
        if not effort.tolerance:
            raise
    found = wanted.estimated(Rollouts(wanted.model, policy, effort.episodes))
    if not wanted.tails or not is_stationary(policy):
        return found
    means = _on_paths(wanted._replace(tails=[]), policy, effort)
    return means._replace(figures={**found.figures, **means.figures})


def _with_the_law_if_cheap(wanted: Wanted, policy: Policy, limit: int) -> Measurement:
    """A policy's tail figures need its law only as far as they look, and the rest of it can be very long."""
    if not wanted.tails or not (is_stationary(policy) or (policy.changes_within and not policy.reads_step)):
        return _exactly(wanted, policy, limit)
    try:
        return _exactly(wanted, policy, limit // 5)
    except TooLargeError:
        if not ((found := followed(wanted.model, policy, wanted.tails, limit, briefly=True)) and (law := found.law)):
            raise
    tails: dict[Term, Figure] = {term: Figure.exactly(term.of_law(law), term.rounding(law)) for term in wanted.tails}
    return _exactly(wanted._replace(tails=[]), policy, limit).with_figures(tails)


def _is_too_slow(model: Model, policy: Policy) -> bool:
    """Whether an episode adds to its total so many times that following its law would only use up the limit."""
    if not is_stationary(policy):
        return False
    t = model.transitions
    paying = np.add.reduceat(t.probability * (model.constraint_cost.floats != 0), t.first_outcome[:-1])
    return bool(occupation(model, policy) @ paying > _MOST_PAYMENTS)


def _unending(wanted: Wanted, error: NeverEndsError) -> Measurement:
    """An episode that never ends counts as infinitely bad, as it does in PRISM."""
    figures, never = dict[Term, Figure](), 1 - error.ending[1]
    for term in wanted.mean, *wanted.means, *wanted.tails:
        if not term.has_unit:
            figures[term] = _bounded(term, term.shown_bracket((never, 1.0)), True)
        elif error.surely and not isinstance(term, QuantileTerm):
            figures[term] = Figure.exactly(term.shown(math.inf))
        else:
            figures[term] = _bounded(term, (-math.inf, math.inf), True)
    return wanted.measured(figures, _ending(error.ending))._replace(unending=str(error), is_improper=error.surely)


def _bounded(term: Term, bracket: Bracket, closed: bool) -> Figure:
    return Figure(bracket[term.side > 0], *bracket, "bounded", not closed)


def _counted(wanted: Wanted, policy: Policy, counting: Counting, effort: Effort) -> Measurement:
    """A rounded policy is followed on its own count, which says little of totals far from the level it was made for."""
    model, figures = counting.model, dict[Term, Figure]()
    tails = [term for term in wanted.tails if term.sign == model.constraint_sign]
    sides = [Guarantee(counting, tails, side) for side in (-1, 1)[not tails :]]
    for term in tails:
        bracket = sides[0].figure(term), sides[1].figure(term)
        closed = Width.of(Programme.on(model, ((Fraction(1), term),), (), 1), effort.tolerance).closes(bracket)
        figures[term] = _bounded(term, term.shown_bracket(bracket), closed)
    wide = [term for term in tails if not np.ptp(figures[term].bounds) <= _WIDE * min(map(abs, figures[term].bounds))]
    for own, sampled in _sampled(wanted, [*wide, *(set(wanted.tails) - set(tails))], policy, effort).items():
        if own not in figures or not np.ptp(figures[own].bounds) <= 3 * np.ptp(sampled.bounds):
            figures[own] = sampled
    for own in (wanted.mean, *wanted.means):
        figures[own] = Figure.exactly(counting.mean(model.mean_costs(own.total, 1), sides[-1].played))
    return wanted.measured(figures, _ending(end_probability(model, policy, limit=counting.limits.max_size // 3)))


def _sampled(wanted: Wanted, terms: Sequence[Term], policy: Policy, effort: Effort) -> dict[Term, Figure]:
    if not terms:
        return {}
    found = wanted._replace(means=list(terms), tails=[]).estimated(Rollouts(wanted.model, policy, effort.episodes))
    return {term: found.figure(term) for term in terms}


def _exactly(wanted: Wanted, policy: Policy, limit: int) -> Measurement:
    if wanted.tails:
        found = evaluate(wanted.model, policy, limit=limit, tails=wanted.tails)
        mean, std, law, ending = found.mean, found.known_std, found.law, _known(found.end_probability)
    elif wanted.model.is_shortest_path and policy.reads_spent and not policy.reads_step:
        mean, std, law, ending = mean_of(wanted.model, policy, limit=limit), None, None, _known(1.0)
    else:
        (mean, std), law = mean_and_std(wanted.model, policy, limit=limit), None
        ends = (1.0, 1.0) if wanted.model.is_shortest_path else end_probability(wanted.model, policy, limit=limit)
        ending = _ending(ends)
    figures = {wanted.mean: Figure.exactly(mean)} | _means(wanted.model, policy, wanted.means, limit)
    # The variance of a shortest path that all but never ends can overflow.
    return wanted.measured(figures, ending)._replace(std=std if std is None or math.isfinite(std) else None, law=law)


def _means(model: Model, policy: Policy, terms: list[Term], limit: int) -> dict[Term, Figure]:
    """From the policy's occupation measure. Amounts may cancel, so rounding is relative to their sizes."""
    if not terms:
        return {}
    t = model.transitions
    flow = occupation(model, policy, limit=limit).repeat(np.diff(t.first_outcome)) * t.probability
    columns = {term: model.costs(term.total, 1).floats for term in terms}
    return {
        term: Figure.exactly(float(flow @ amounts), FEASIBILITY_TOLERANCE * float(flow @ np.abs(amounts)))
        for term, amounts in columns.items()
    }


def measure_optimum(best: Solution, goals: Sequence[Goals], effort: Effort) -> Measurement:
    """The same for a solution's policy. A rounded one comes with its guarantees."""
    wanted, own = Wanted.of(best.model, goals), [best.programme.mean, *best.programme.terms]
    if best.exact:
        found = measure(best.model, best.policy, goals, effort)
        if wanted.mean not in own or wanted.mean in wanted.means:
            return found
        return found.with_figures({wanted.mean: Figure.exactly(best.figure(wanted.mean))})
    others = [term for term in (wanted.mean, *wanted.means, *wanted.tails) if term not in own]
    figures = {term: _guaranteed(term, best.figure(term)) for term in own}
    return wanted.measured(figures | _sampled(wanted, others, best.policy, effort), _known(best.end_probability))


def _guaranteed(term: Term, figure: float) -> Figure:
    if not isinstance(term, TailTerm):
        return Figure.exactly(figure)
    hoped = term.shown(0.0 if isinstance(term, PenaltyTerm) and not term.slope else -math.inf)
    return Figure(figure, min(hoped, figure), max(hoped, figure), "bounded")


def _known(figure: float | None) -> Figure | None:
    return None if figure is None else Figure.exactly(figure)


def _ending(bracket: Bracket | None) -> Figure | None:
    if bracket is None or math.isclose(*bracket, rel_tol=1e-12):
        return _known(bracket and bracket[0])
    return Figure(bracket[0], *bracket, "bounded")
