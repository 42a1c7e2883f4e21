"""Names and phrases that grades, estimates and reports share."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TYPE_CHECKING

from dp.goals import Chance, Goal
from dp.model import Model
from dp.solution import Solution

if TYPE_CHECKING:
    from refcvar.gym.simulator import GymSimulator

STOPPED_SHORT = (
    "the bracket holds, but could not close to the tolerance; raise `max_size=`, or accept a wider `tolerance=`"
)


def aligned(facts: list[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in facts)
    return "\n".join(f"{name:{width}}  {text}" for name, text in facts)


def risk_name(goal: Goal) -> str:
    return "P(tail)" if isinstance(goal, Chance) else "CVaR"


def worse_side(model: "Model | GymSimulator", goal: Goal) -> int:
    """1 if a greater risk is worse, and -1 for the CVaR of a reward."""
    return 1 if isinstance(goal, Chance) else model.constraint_sign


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
