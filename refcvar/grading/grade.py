"""How far a policy is from the optimum: exactly where that is within reach, else by a bracket or by rollouts."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, overload

from dp.errors import InputError
from dp.goals import BestCVaR, Chance, CVaR, Goal, Neutral
from dp.law import Law
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.exact import Number, exact
from dp.policy import Policy, TablePolicy
from dp.programme import checked_goal
from dp.solution import Solution, ending_text, quotation
from dp.solve import TOLERANCE, solve
from dp.terms import FEASIBILITY_TOLERANCE
from refcvar.grading.estimation import Estimate, estimate
from refcvar.grading.measuring import (
    Effort,
    Measurement,
    Method,
    Reading,
    measure,
    measure_agent,
    measure_optimum,
    weakest,
)
from refcvar.grading.regret import Losses, losses
from refcvar.grading.wording import STOPPED_SHORT, aligned, bracket_text, risk_name, why_unsolved, worse_side
from refcvar.gym.library import is_environment
from refcvar.policies.forms import PolicyLike, as_policy
from refcvar.simulators.agents import Agent
from refcvar.simulators.base import Simulator
from refcvar.version import __version__

if TYPE_CHECKING:
    from gymnasium import Env

# Two evaluations of one policy add in different orders, and may differ by this relative amount.
ROUNDING = 1e-14
_CLEAR_LEAD = 1e-6
Bounds = tuple[float, float]

_HOW = {
    "exact": "by exact evaluation",
    "bounded": "by a guaranteed bracket on the risk, which is not exact",
    "estimated": "by rollouts: figures marked so are estimates",
}
_VERDICTS = {
    True: "yes",
    False: "no: the policy breaks the bound",
    None: "undecided: the range of the risk holds the bound",
}


@dataclass(frozen=True, kw_only=True)
class Grade:
    """All figures are in the user's units. `method` is the weakest that the mean or the risk needed.

    `mean` and `std` are those of the objective. `law`, `risk` and `var` (the value at risk, where the goal has a
    confidence) are those of the constraint total; `Neutral` needs none of them. `std`, `law` and `var` are exact or
    None. A bounded `risk` is the worse end of `risk_bounds`, and an estimate's bounds are its 95% interval.
    `feasible` is None if they straddle the goal's bound. `stopped_short` says that a bracket is wider than asked.
    `end_probability` is the chance of reaching an end state, if there is one; `measured` says how it is known.

    `optimum` and `gap` are about the mean, or about the CVaR under `BestCVaR`. The gap is positive for a policy that
    is worse than the optimum. A bracketed `optimum` is what the solver's policy attains, and the true one lies in
    `optimum_bounds`. Where no policy is known to meet the bound, `unsolved` says why, and there is no optimum or gap.
    """

    goal: Goal
    method: Method
    mean: float
    mean_bounds: Bounds
    std: float | None
    var: float | None
    risk: float | None
    risk_bounds: Bounds | None
    law: Law | None
    feasible: bool | None
    end_probability: float | None
    optimum: float | None
    optimum_bounds: Bounds | None
    optimum_method: Method
    gap: float | None
    gap_bounds: Bounds | None
    gap_method: Method | None
    stopped_short: bool
    best_risk: float | None
    unsolved: str | None
    measured: Measurement
    solution: Solution = field(repr=False, compare=False)
    policy: Policy | None = field(repr=False, compare=False)

    @cached_property
    def losses(self) -> Losses:
        """The states and actions where the policy loses most. They are worked out on first use."""
        if self.policy is None:
            return Losses("that needs the policy's probabilities")
        return losses(self.solution, self.policy)

    def report(self) -> list[tuple[str, str]]:
        """The figures, the losses, and the line to quote."""
        return [*self.facts(), *self.losses.facts(), quotation(self.solution.model, __version__)]

    def facts(self) -> list[tuple[str, str]]:
        """The figures that apply, each with its name."""
        facts = [("graded", _HOW[self.method]), ("mean", _text(*self.measured.mean[:4]))]
        facts += [(name, f"{x + 0.0:.7g}") for name, x in (("std", self.std), ("VaR", self.var)) if x is not None]
        if not isinstance(self.goal, Neutral):
            facts.append((risk_name(self.goal), _text(*self.measured.risk(self.goal)[:4])))
        if isinstance(self.goal, CVaR | Chance):
            facts.append(("feasible", _VERDICTS[self.feasible] + (" (estimated)" * (self.method == "estimated"))))
        model, ending = self.solution.model, self.measured.end_probability
        if ending and not model.always_ends:
            facts.append(("P(end)", ending_text(model, _text(*ending[:4]))))
        return facts + self._beside_the_optimum() + [("stopped short", STOPPED_SHORT)] * self.stopped_short

    def _beside_the_optimum(self) -> list[tuple[str, str]]:
        if self.optimum is None or self.gap is None:
            return [("optimum", f"none: {self.unsolved}")]
        assert self.optimum_bounds and self.gap_bounds and self.gap_method
        bought = self.gap_bounds[1] < 0 and self.feasible is False
        remark = " (better than the optimum only by breaking the bound)" * bought
        return [
            ("optimum", _text(self.optimum, *self.optimum_bounds, self.optimum_method)),
            ("gap", _text(self.gap, *self.gap_bounds, self.gap_method) + remark),
        ]

    def __str__(self) -> str:
        return aligned(self.report())


def _text(value: float, low: float, high: float, method: Method) -> str:
    if method == "bounded":
        return f"in {bracket_text((low, high))} (bounded)"
    return f"{value:.7g}" if method == "exact" else f"{value:.5g}, 95% interval [{low:.5g}, {high:.5g}] (estimated)"


@overload
def grade(
    model: Model, goal: Goal | None, policy: PolicyLike | Agent, *,
    optimum: Solution | None = None, tolerance: Number = TOLERANCE, max_size: Number = MAX_SIZE,
) -> Grade: ...  # fmt: skip
@overload
def grade(model: "Simulator | Env", goal: Goal | None, policy: PolicyLike | Agent) -> Estimate: ...
def grade(
    model: "Model | Simulator | Env", goal: Goal | None, policy: PolicyLike | Agent, *,
    optimum: Solution | None = None, tolerance: Number = TOLERANCE, max_size: Number = MAX_SIZE,
) -> Grade | Estimate:  # fmt: skip
    """Evaluate `policy` and set it beside the optimum. Pass `optimum` to grade many policies with one solve.

    `policy` is a `Policy`, a batched function of `(step, state, spent)`, an array, a dict by labels, a file's path, or
    an `Agent`, which is graded by rollouts.

    `tolerance` and `max_size` are those of `solve`. A simulator has no optimum, and gets `estimate` with its defaults.
    """
    if isinstance(model, Simulator) or is_environment(model):
        if optimum is not None:
            raise InputError("a simulator has no exact optimum; leave it out, or grade on the model")
        return estimate(model, goal, policy)
    goal = checked_goal(model, goal)
    player = policy if isinstance(policy, Agent) else as_policy(model, policy)
    if optimum is None:
        optimum = solve(model, goal, tolerance=tolerance, max_size=max_size)
    elif optimum.goal != goal or optimum.model.ordered_fingerprint != model.ordered_fingerprint:
        raise InputError("the optimum is that of another model or goal; leave it out, or solve this one")
    # A table by `spent` lists all the totals that it can reach, however many the solver met.
    listed = isinstance(player, TablePolicy) and player.reads_spent
    effort = Effort.beside([] if listed else [optimum], tolerance, max_size)
    if isinstance(player, Agent):
        return graded(optimum, measure_agent(model, player, goal, effort))
    if player is optimum.policy:
        return graded(optimum, measure_optimum(optimum, [goal], effort), player)
    return graded(optimum, measure(model, player, [goal], effort), player)


def graded(best: Solution, measured: Measurement, policy: Policy | None = None) -> Grade:
    """The grade of a policy that has been measured."""
    goal, law, measured = best.goal, measured.law, measured.beside(best)
    risk = None if isinstance(goal, Neutral) else measured.risk(goal)
    readings = [measured.mean, *([risk] if risk else [])]
    optimum = _optimum(best)
    gap = optimum and _gap(best, readings[-1] if isinstance(goal, BestCVaR) else measured.mean, optimum)
    return Grade(
        goal=goal,
        method=weakest(reading.method for reading in readings),
        mean=measured.mean.value,
        mean_bounds=measured.mean.bounds,
        std=measured.std,
        var=law.var(goal.confidence) if law and isinstance(goal, CVaR | BestCVaR) else None,
        risk=risk.value if risk else None,
        risk_bounds=risk.bounds if risk else None,
        law=law,
        feasible=_feasible(best, measured),
        end_probability=measured.end_probability and measured.end_probability.value,
        optimum=optimum.value if optimum else None,
        optimum_bounds=optimum.bounds if optimum else None,
        optimum_method="exact" if best.exact else "bounded",
        gap=gap.value if gap else None,
        gap_bounds=gap.bounds if gap else None,
        gap_method=gap.method if gap else None,
        stopped_short=best.stopped_short or any(reading.stopped_short for reading in readings),
        best_risk=best.best_risk,
        unsolved=None if optimum else why_unsolved(best),
        measured=measured,
        solution=best,
        policy=policy,
    )


def _feasible(best: Solution, measured: Measurement) -> bool | None:
    model, goal = best.model, best.goal
    if not isinstance(goal, CVaR | Chance):
        return True
    if best.status == "infeasible" or _beats(best, measured.mean):
        return False
    if measured.law:
        return bool(goal.allows(measured.law))
    bound, side = float(exact(goal.bound)), worse_side(model, goal)
    least, most = sorted(side * (end - bound) for end in measured.risk(goal).bounds)
    rounding = FEASIBILITY_TOLERANCE * abs(bound)
    return True if most <= rounding else False if least > rounding else None


def _beats(best: Solution, mean: Reading) -> bool:
    """Only a policy that breaks the bound can, even if by less than floats show in its risk."""
    if best.lower is None or best.upper is None or mean.method != "exact":
        return False
    lead = min(best.model.objective_sign * (end - mean.value) for end in (best.lower, best.upper))
    return lead > _CLEAR_LEAD * max(abs(mean.value), float(abs(best.model.cost.floats).max()))


def _optimum(best: Solution) -> Reading | None:
    if best.lower is None or best.upper is None:
        return None
    attained = best.risk if isinstance(best.goal, BestCVaR) else best.mean
    assert attained is not None
    return Reading.exactly(attained) if best.exact else Reading(attained, best.lower, best.upper, "bounded")


def _gap(best: Solution, figure: Reading, optimum: Reading) -> Reading:
    sign = best.model.constraint_sign if isinstance(best.goal, BestCVaR) else best.model.objective_sign

    def worse_by(one: float, other: float) -> float:
        return 0.0 if math.isclose(one, other, rel_tol=ROUNDING) else sign * (one - other)

    low, high = sorted((worse_by(figure.low, optimum.high), worse_by(figure.high, optimum.low)))
    return Reading(worse_by(figure.value, optimum.value), low, high, weakest((figure.method, optimum.method)))
