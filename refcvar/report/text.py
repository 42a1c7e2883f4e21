"""Answers as lines of names and values."""

import io
import shutil
from typing import TYPE_CHECKING

import numpy as np
from rich.console import Console, RenderableType
from rich.table import Table

from dp.evaluate import mean_and_std
from dp.goals import BestCVaR, Chance, Goal, Neutral
from dp.solution import Solution, ending_text
from refcvar.grading.wording import STOPPED_SHORT, bracket_text, outward_text, risk_name, why_unsolved, worse_side

if TYPE_CHECKING:
    from dp.model import Model
    from refcvar.gym.simulator import GymSimulator

Facts = list[tuple[str, str]]
NARROWEST = 60


def rendered(content: RenderableType, width: int | None = None) -> str:
    """Plain text, by default as wide as the terminal. Nothing in it is read as markup."""
    text, width = io.StringIO(), width or max(NARROWEST, shutil.get_terminal_size().columns)
    console = Console(file=text, width=width, markup=False, emoji=False, color_system=None, force_jupyter=False)
    console.print(content)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def facts_text(facts: Facts) -> str:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for fact in facts:
        grid.add_row(*fact)
    return rendered(grid)


def problem_facts(best: Solution) -> Facts:
    return _reading_facts(best.model, best.goal)


def _reading_facts(model: "Model | GymSimulator", goal: Goal) -> Facts:
    """How the model and the goal were read."""
    return [("model", model.describe()), ("goal", goal.describe(model.constraint_sign))]


def solution_facts(best: Solution) -> Facts:
    facts = _exact_facts(best) if best.exact else _bounded_facts(best)
    shortfall = [("stopped short", STOPPED_SHORT)] * best.stopped_short
    return [*problem_facts(best), ("status", _status(best)), *facts, *_ending(best), *_first_move(best), *shortfall]


def _status(best: Solution) -> str:
    if best.best_risk_bounds is None:
        kind = "exact " if best.exact else ""
        return f"{best.status}, by the {kind}{best.route} route" + ("" if best.exact else "; the optimum is not exact")
    remedy = " Loosen the bound, or lower `tolerance=` and raise `max_size=`." if best.status == "undecided" else ""
    safest = "the safest policy's" if best.exact else "those of the safest policy found"
    return f"{best.status}: {why_unsolved(best)}.{remedy} The figures below are {safest}."


def _optimised(best: Solution) -> str:
    return "best CVaR" if isinstance(best.goal, BestCVaR) else "best mean"


def _exact_facts(best: Solution) -> Facts:
    figures = _policy_figures(best) | {"nu": best.nu, "lam": best.lam}
    facts = [(name, f"{figure + 0.0:.10g}") for name, figure in figures.items() if figure is not None]
    if best.lower is not None:
        facts.append(("bounds", f"{best.lower:.10g} <= {_optimised(best)} <= {best.upper:.10g}"))
    return facts


def _bounded_facts(best: Solution) -> Facts:
    assert best.risk is not None
    worse = worse_side(best.model, best.goal)
    facts = [
        ("mean", f"{best.mean:.10g} (exact for the returned policy)"),
        (risk_name(best.goal), f"{outward_text(float(f'{best.risk:.13g}'), worse)} or better (guaranteed)"),
    ]
    multipliers = {"nu": best.nu, "lam": best.lam}.items()
    facts += [(name, f"{value + 0.0:.7g} (approximate)") for name, value in multipliers if value is not None]
    if best.lower is not None and best.upper is not None:
        facts.append(
            ("bounds", f"the {_optimised(best)} lies in {bracket_text((best.lower, best.upper))} (guaranteed)")
        )
    return facts


def _policy_figures(best: Solution) -> dict[str, float | None]:
    if isinstance(best.goal, Neutral):
        return dict(zip(("mean", "std"), mean_and_std(best.model, best.policy), strict=True))
    var = None if isinstance(best.goal, Chance) else best.evaluation.law.var(best.goal.confidence)
    return {"mean": best.mean, "std": best.evaluation.std, "VaR": var, risk_name(best.goal): best.risk}


def _ending(best: Solution) -> Facts:
    if best.end_probability is None or best.model.always_ends:
        return []
    return [("P(end)", ending_text(best.model, f"{best.end_probability:.10g}"))]


def _first_move(best: Solution) -> Facts:
    if len(best.model.start) > 1:
        return []
    probabilities = best.policy(0, best.model.start_states, np.zeros(1))[0]
    moves = [
        repr(str(action)) + ("" if probability == 1 else f" with probability {probability:.6g}")
        for action, probability in zip(best.model.actions, probabilities, strict=True)
        if probability > 0
    ]
    return [("first move", ", ".join(moves))]
