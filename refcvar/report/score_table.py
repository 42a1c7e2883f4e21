"""The tables of a scoreboard."""

import math

from refcvar.report.runs import RefusedRun
from refcvar.report.score_panels import Panel, ScoredRuns, Spread
from refcvar.report.tables import MARKS, Line, Table, failure_notes, short_count

# Below this, a score is the rounding of exact evaluation.
ROUNDING = 1e-10
DEFINITION = (
    "A score is the larger of the mean's shortfall from the optimum and the risk's breach of the bound, each as a "
    "share of the span between the safest policy and the risk-neutral one. The optimum scores 0. Each budget of "
    "simulator steps is a run of its own. A baseline is risk-neutral, and ignores the bound."
)
INEXACT = "A score with * rests on a bracket's worse end or a bracketed optimum, and one with ~ on rollouts."


def score_tables(board: ScoredRuns) -> list[Table]:
    """One for each panel. The notes on them all are under the last."""
    *others, last = (_table(board, panel) for panel in board.panels)
    return [*others, last._replace(notes=_notes(board))]


def scores_latex(board: ScoredRuns) -> str:
    return "\n".join(table.latex() for table in score_tables(board))


def _table(board: ScoredRuns, panel: Panel) -> Table:
    stick = panel.yardstick
    scale = f"optimum {stick.optimum:.7g}, mean span {stick.mean_span:.4g}, risk span {stick.risk_span:.4g}"
    goal = panel.goal_text + (f" ({panel.origin})" if panel.origin else "")
    facts = [("model", stick.model.describe()), ("goal", goal), ("scale", f"{scale} ({stick.method})")]
    lines = [
        Line(
            line.name + " (baseline)" * line.baseline, [_cell(line.spread(size), board.seeds) for size in board.budgets]
        )
        for line in panel.lines
    ]
    return Table(facts, ["learner", *_budget_names(board.budgets)], [lines], [])


def _budget_names(budgets: tuple[int, ...]) -> list[str]:
    short = list(map(short_count, budgets))
    return short if len(set(short)) == len(short) else [f"{budget:,}" for budget in budgets]


def _cell(spread: Spread | None, seeds: int) -> str:
    if spread is None:
        return "-"
    median, least, most = ("0" if abs(value) < ROUNDING else f"{value:#.2g}".rstrip(".") for value in spread[:3])
    return MARKS[spread.method] + median + (f" [{least}, {most}]" if seeds > 1 else "")


def _notes(board: ScoredRuns) -> list[str]:
    spreads = [line.spread(budget) for panel in board.panels for line in panel.lines for budget in board.budgets]
    notes = [DEFINITION]
    if board.seeds > 1:
        notes.append(f"Each cell has the median over {board.seeds} seeds, then the least and the greatest.")
    exact = all(spread.method == "exact" for spread in spreads if spread)
    notes.append("Scores come from exact evaluation, not from sampling." if exact else INEXACT)
    if any(math.isinf(spread.max) for spread in spreads if spread):
        notes.append("A score of inf is that of a policy that may never end.")
    if None in spreads:
        notes.append("A - marks a run in which the learner raised, or refused a budget too small. The CSV says why.")
    failures = failure_notes(one for one in board.records if isinstance(one, RefusedRun) and one.trial.learner)
    return [" ".join(notes), *failures, *(f"Left out: {why}." for why in board.left_out)]
