"""Answers as lines of names and values."""

import io
import shutil
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.table import Table

from dp.evaluate import Walk, mean_and_std
from dp.goals import BestCVaR, Chance, Neutral
from dp.solution import Solution
from refcvar.grading import Grade, infeasibility, risk_name

if TYPE_CHECKING:
    from refcvar.learners.run import Run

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
    """How the model and the goal were read."""
    return [("model", best.model.describe()), ("goal", best.goal.describe(best.model.constraint_sign))]


def solution_facts(best: Solution) -> Facts:
    status = f"{best.status}, by the exact {best.route} route"
    if best.status == "infeasible":
        status = f"infeasible: {infeasibility(best.goal, best.best_risk)}. The figures below are the safest policy's."
    figures = _policy_figures(best) | {"nu": best.nu, "lam": best.lam}
    facts = [(name, f"{figure + 0.0:.10g}") for name, figure in figures.items() if figure is not None]
    if best.lower is not None:
        optimised = "CVaR" if isinstance(best.goal, BestCVaR) else "mean"
        facts.append(("bounds", f"{best.lower:.10g} <= best {optimised} <= {best.upper:.10g}"))
    return [*problem_facts(best), ("status", status), *facts, *_first_move(best)]


def _policy_figures(best: Solution) -> dict[str, float | None]:
    if isinstance(best.goal, Neutral):
        return dict(zip(("mean", "std"), mean_and_std(best.model, best.policy), strict=True))
    var = None if isinstance(best.goal, Chance) else best.evaluation.law.var(best.goal.confidence)
    return {"mean": best.mean, "std": best.evaluation.std, "VaR": var, risk_name(best.goal): best.risk}


def _first_move(best: Solution) -> Facts:
    if len(best.model.start) > 1:
        return []
    probabilities = next(iter(Walk(best.model, best.policy))).probabilities[0]
    moves = [
        repr(str(action)) + ("" if probability == 1 else f" with probability {probability:.6g}")
        for action, probability in zip(best.model.actions, probabilities, strict=True)
        if probability > 0
    ]
    return [("first move", ", ".join(moves))]


def run_facts(best: Solution, run: "Run", grade: Grade) -> Facts:
    ignored = "" if run.goal == best.goal else "; it is risk-neutral, and ignores the constraint"
    learner = f"{run.algorithm}, seed {run.seed}, {run.steps:,} steps{ignored}"
    multipliers = [
        (name, f"{learned:.7g} learned" + ("" if exact is None else f", {exact + 0.0:.7g} exact"))
        for name, learned, exact in (("nu", run.nu, best.nu), ("lam", run.lam, best.lam))
        if learned is not None
    ]
    method = ("graded", "by exact evaluation of the learned policy")
    return [*problem_facts(best), ("learner", learner), method, *grade.facts(), *multipliers]
