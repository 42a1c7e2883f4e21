"""How far a policy is from the optimum, by exact evaluation."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TYPE_CHECKING, overload

from dp.errors import InputError
from dp.evaluate import evaluate, mean_and_std
from dp.goals import BestCVaR, Chance, CVaR, Goal, Neutral
from dp.law import Law
from dp.model import Model
from dp.policy import Policy
from dp.solution import Solution
from dp.solve import checked_goal, solve
from refcvar.simulators.base import Simulator

if TYPE_CHECKING:
    from refcvar.estimation import Estimate

# Two evaluations of one policy add in different orders, and may differ by this relative amount.
ROUNDING = 1e-14


@dataclass(frozen=True, kw_only=True)
class Grade:
    """All figures are exact and in the user's units.

    `mean` and `std` are those of the objective. `law`, `risk` and `var` (the value at risk, where the goal has a
    confidence) are those of the constraint total; `Neutral` needs none of them.

    `optimum` and `gap` are about the mean, or about the CVaR under `BestCVaR`. The gap is positive for a policy that
    is worse than the optimum, and only one that breaks the bound can beat it. Where no policy meets the bound, both
    are None and `best_risk` is the best risk that any policy has.
    """

    goal: Goal
    mean: float
    std: float
    var: float | None
    risk: float | None
    law: Law | None
    feasible: bool
    optimum: float | None
    gap: float | None
    best_risk: float | None

    def facts(self) -> list[tuple[str, str]]:
        """The figures that apply, each with its name."""
        figures = {"mean": self.mean, "std": self.std, "VaR": self.var, risk_name(self.goal): self.risk}
        facts = [(name, f"{figure:.7g}") for name, figure in figures.items() if figure is not None]
        if isinstance(self.goal, CVaR | Chance):
            facts.append(("feasible", "yes" if self.feasible else "no: the policy breaks the bound"))
        if self.gap is None:
            return [*facts, ("optimum", f"none: {infeasibility(self.goal, self.best_risk)}")]
        bought = " (better than the optimum only by breaking the bound)" if self.gap < 0 and not self.feasible else ""
        return [*facts, ("optimum", f"{self.optimum:.7g}"), ("gap", f"{self.gap:.7g}{bought}")]

    def __str__(self) -> str:
        return aligned(self.facts())


def aligned(facts: list[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in facts)
    return "\n".join(f"{name:{width}}  {text}" for name, text in facts)


@overload
def grade(model: Model, goal: Goal | None, policy: Policy, *, optimum: Solution | None = None) -> Grade: ...
@overload
def grade(model: Simulator, goal: Goal | None, policy: Policy) -> "Estimate": ...
def grade(
    model: Model | Simulator, goal: Goal | None, policy: Policy, *, optimum: Solution | None = None
) -> "Grade | Estimate":
    """Evaluate `policy` exactly and set it beside the optimum. Pass `optimum` to grade many policies with one solve.

    A simulator has no exact figures, and gets `estimate` with its defaults.
    """
    if isinstance(model, Simulator):
        from refcvar.estimation import estimate  # It imports this module.

        if optimum is not None:
            raise InputError("a simulator has no exact optimum; leave it out, or grade on the model")
        return estimate(model, goal, policy)
    goal = checked_goal(model, goal)
    check_policy(policy)
    if optimum is None:
        optimum = solve(model, goal)
    elif optimum.goal != goal or optimum.model.fingerprint != model.fingerprint:
        raise InputError("the optimum is that of another model or goal; leave it out, or solve this one")
    return graded(optimum, *measure(model, policy, with_law=not isinstance(goal, Neutral)))


def check_policy(policy: Policy) -> None:
    if not isinstance(policy, Policy):
        raise InputError(
            f"the policy is a {type(policy).__name__}; give a run's or a solution's .policy, "
            "or wrap a function in refcvar.FunctionPolicy"
        )


def measure(model: Model, policy: Policy, *, with_law: bool) -> tuple[float, float, Law | None]:
    """The mean and standard deviation of the objective, and on request the law, which can be far more work."""
    if not with_law:
        return *mean_and_std(model, policy), None
    evaluation = evaluate(model, policy)
    return evaluation.mean, evaluation.std, evaluation.law


def graded(best: Solution, mean: float, std: float, law: Law | None) -> Grade:
    """The grade of a policy that has been measured."""
    goal, model = best.goal, best.model
    risk = var = None
    feasible = True
    if not isinstance(goal, Neutral):
        assert law is not None
        risk = goal.risk(law)
        var = None if isinstance(goal, Chance) else law.var(goal.confidence)
        feasible = isinstance(goal, BestCVaR) or bool(goal.allows(law))
    figure, optimum, sign = (mean, best.mean, model.objective_sign)
    if isinstance(goal, BestCVaR):
        assert risk is not None and best.risk is not None
        figure, optimum, sign = risk, best.risk, model.constraint_sign
    solved = best.status != "infeasible"
    tied = math.isclose(figure, optimum, rel_tol=ROUNDING)
    return Grade(
        goal=goal,
        mean=mean,
        std=std,
        var=var,
        risk=risk,
        law=law,
        feasible=feasible,
        optimum=optimum if solved else None,
        gap=(0.0 if tied else sign * (figure - optimum)) if solved else None,
        best_risk=best.best_risk,
    )


def risk_name(goal: Goal) -> str:
    return "P(tail)" if isinstance(goal, Chance) else "CVaR"


def infeasibility(goal: Goal, best_risk: float | None) -> str:
    return f"no policy meets the bound; the best {risk_name(goal)} that any policy has is {best_risk:.10g}"


def why_unsolved(best: Solution) -> str:
    """For an infeasible or undecided goal."""
    assert best.best_risk_bounds is not None
    known = "no policy meets the bound" if best.status == "infeasible" else "the bound may or may not be within reach"
    risk = f"is {best.best_risk:.10g}" if best.exact else f"lies in {bracket_text(best.best_risk_bounds)}"
    return f"{known}; the best {risk_name(best.goal)} that any policy has {risk}"


def bracket_text(bracket: tuple[float, float]) -> str:
    low, high = (outward_text(end, side) for end, side in zip(bracket, (-1, 1), strict=True))
    return f"[{low}, {high}]"


def outward_text(limit: float, direction: int) -> str:
    """Seven digits, rounded up or down so that what is printed is still a bound."""
    context = Context(prec=7, rounding=ROUND_CEILING if direction > 0 else ROUND_FLOOR)
    return f"{float(context.create_decimal(repr(float(limit)))) + 0.0:.7g}"
