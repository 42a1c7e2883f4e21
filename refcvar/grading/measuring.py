"""A policy's mean and risks by the best method within reach: exact, else bounded, else estimated."""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from dp.search.chain import Chain
from dp.errors import TooLargeError, limited_by
from dp.evaluate import evaluate, mean_and_std
from dp.evaluate.ending import end_probability
from dp.goals import Chance, Goal, Neutral, RiskGoal
from dp.law import Law
from dp.limits import MAX_SIZE, Limits
from dp.model import Model
from dp.numerics.exact import Number, exact, whole
from dp.policy import Policy
from dp.solution import Solution
from dp.solve import TOLERANCE
from refcvar.grading.estimation import by_rollouts, no_better_than
from refcvar.grading.intervals import Interval
from refcvar.grading.wording import risk_name, worse_side
from refcvar.simulators.agents import Agent

Method = Literal["exact", "bounded", "estimated"]
METHODS: tuple[Method, ...] = "exact", "bounded", "estimated"


class Reading(NamedTuple):
    """A figure and how it is known. `low` and `high` are a guaranteed bracket, or an estimate's 95% interval.

    The `value` of a bounded risk is the worse end of its bracket.
    """

    value: float
    low: float
    high: float
    method: Method
    stopped_short: bool = False

    @classmethod
    def exactly(cls, value: float) -> "Reading":
        return cls(value + 0.0, value + 0.0, value + 0.0, "exact")

    @classmethod
    def estimated(cls, interval: Interval) -> "Reading":
        return cls(interval.value, interval.low, interval.high, "estimated")

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high


def weakest(methods: Iterable[Method]) -> Method:
    return max(methods, key=METHODS.index, default="exact")


class Measurement(NamedTuple):
    """Without a `law`, `risks` has those that were asked for, by `risk_name`. `std` is exact where it is given."""

    mean: Reading
    std: float | None
    law: Law | None
    risks: Mapping[str, Reading]
    end_probability: Reading | None

    def risk(self, goal: RiskGoal) -> Reading:
        return Reading.exactly(goal.risk(self.law)) if self.law else self.risks[risk_name(goal)]

    def beside(self, best: Solution) -> "Measurement":
        """With an estimate of the goal's risk held to what the solver knows."""
        if isinstance(best.goal, Neutral) or (risk := self.risk(best.goal)).method != "estimated":
            return self
        held = Reading.estimated(no_better_than(best, Interval(*risk[:4])))
        return self._replace(risks={**self.risks, risk_name(best.goal): held})

    @property
    def method(self) -> Method:
        return weakest(reading.method for reading in (self.mean, *self.risks.values()))


class Effort(NamedTuple):
    """What each method may spend: the transitions of an exact step, the size of a bracket, and episodes."""

    transitions: int = MAX_SIZE // 3
    size: int = MAX_SIZE
    tolerance: float = TOLERANCE
    episodes: int = 10_000

    @classmethod
    def beside(cls, optima: Iterable[Solution], tolerance: Number = TOLERANCE, max_size: Number = MAX_SIZE) -> "Effort":
        """Where the solver has found too many totals, exact evaluation gets only a brief try."""
        size, hopeful = whole(max_size, "max_size"), all(best.exact and not best.model.endless for best in optima)
        return cls(size // (3 if hopeful else 300), size, float(exact(tolerance, "tolerance")))

    def rough(self) -> "Effort":
        return Effort(self.transitions // 100, self.size // 30, min(10 * self.tolerance, 0.5), self.episodes // 5)


@limited_by("max_size")
def measure(model: Model, policy: Policy, goals: Sequence[Goal], effort: Effort) -> Measurement:
    """The mean, and the risks of `goals`, which hold a CVaR and a chance goal at most. A tolerance of 0 is exact."""
    risky = [goal for goal in goals if not isinstance(goal, Neutral)]
    try:
        if not risky:
            mean, std = mean_and_std(model, policy, limit=effort.transitions)
            ending = end_probability(model, policy, limit=effort.transitions)
            return Measurement(Reading.exactly(mean), std, None, {}, _ending(ending))
        if not (model.endless and effort.tolerance):
            found = evaluate(model, policy, limit=effort.transitions)
            return Measurement(Reading.exactly(found.mean), found.std, found.law, {}, _known(found.end_probability))
    except TooLargeError:
        if not effort.tolerance:
            raise
    if not risky or policy.reads_spent:
        return _estimated(model, policy, risky, effort)
    with contextlib.suppress(TooLargeError):
        chain = Chain(model, policy, effort.tolerance, Limits(effort.size))
        risks = {risk_name(goal): _bounded(model, goal, *chain.risk(goal.term(model.constraint_name, model.constraint_sign))) for goal in risky}
        return measure(model, policy, [], effort)._replace(risks=risks)
    risks = dict(_estimated(model, policy, risky, effort).risks)
    return measure(model, policy, [], effort)._replace(risks=risks)


def measure_optimum(best: Solution, goals: Sequence[Goal], effort: Effort) -> Measurement:
    """The same for a solution's policy. A rounded one has too many memories for a chain, but comes with a guarantee."""
    model, goal, mean = best.model, best.goal, Reading.exactly(best.mean)
    if best.exact:
        return measure(model, best.policy, goals, effort)._replace(mean=mean)
    assert best.risk is not None and not isinstance(goal, Neutral)
    others = [one for one in goals if not isinstance(one, Neutral) and not _same_risk(one, goal)]
    risks = _estimated(model, best.policy, others, effort).risks if others else {}
    hoped = 0.0 if isinstance(goal, Chance) else -model.constraint_sign * math.inf
    guarantee = Reading(best.risk, min(hoped, best.risk), max(hoped, best.risk), "bounded")
    return Measurement(mean, None, None, {risk_name(goal): guarantee, **risks}, _known(best.end_probability))


def _known(figure: float | None) -> Reading | None:
    return None if figure is None else Reading.exactly(figure)


def _ending(bracket: tuple[float, float] | None) -> Reading | None:
    if bracket is None or math.isclose(*bracket, rel_tol=1e-12):
        return _known(bracket and bracket[0])
    return Reading(bracket[0], *bracket, "bounded")


def _same_risk(one: RiskGoal, other: RiskGoal) -> bool:
    def level(goal: RiskGoal) -> Number:
        return exact(goal.threshold if isinstance(goal, Chance) else goal.confidence)

    return risk_name(one) == risk_name(other) and level(one) == level(other)


def _bounded(model: Model, goal: RiskGoal, bracket: tuple[float, float], closed: bool) -> Reading:
    return Reading(bracket[worse_side(model, goal) > 0], *bracket, "bounded", not closed)


def measure_agent(model: Model, agent: Agent, goal: Goal, effort: Effort) -> Measurement:
    return _estimated(model, agent, [] if isinstance(goal, Neutral) else [goal], effort)


def _estimated(model: Model, policy: Policy | Agent, goals: Sequence[RiskGoal], effort: Effort) -> Measurement:
    asked: Sequence[Goal] = goals or [Neutral()]
    found = [by_rollouts(model, goal, policy, effort.episodes) for goal in asked]
    risks = {risk_name(one.goal): Reading.estimated(one.risk) for one in found if one.risk}
    ending = found[0].end_probability
    return Measurement(Reading.estimated(found[0].mean), None, None, risks, ending and Reading.estimated(ending))
