"""A scoreboard as text, and as records for JSON and CSV."""

from typing import Any

from rich.table import Table

from refcvar.experiments.scoreboard import Entry, Line, Panel, Scoreboard, Spread
from refcvar.report.records import Record
from refcvar.report.table import MARKS, RULES, UNCROPPED, short_count
from refcvar.report.text import facts_text, rendered
from refcvar.version import __version__

# Below this, a score is the rounding of exact evaluation.
ROUNDING = 1e-10
DEFINITION = (
    "A score is the larger of the mean's shortfall from the optimum and the risk's breach of the bound, each as a "
    "share of the span between the safest policy and the risk-neutral one. The optimum scores 0. Each budget of "
    "simulator steps is a run of its own. A baseline is risk-neutral, and ignores the bound."
)
INEXACT = "A score with * rests on a bracket's worse end or a bracketed optimum, and one with ~ on rollouts."


def scoreboard_text(board: Scoreboard) -> str:
    blocks = [text for panel in board.panels for text in (_heading(panel), rendered(_table(board, panel), UNCROPPED))]
    return "\n\n".join([*blocks, *(rendered(note) for note in _notes(board))])


def goal_text(panel: Panel) -> str:
    return panel.yardstick.goal.describe(panel.yardstick.model.constraint_sign)


def _heading(panel: Panel) -> str:
    stick = panel.yardstick
    scale = f"optimum {stick.optimum:.7g}, mean span {stick.mean_span:.4g}, risk span {stick.risk_span:.4g}"
    goal = goal_text(panel) + (f" ({panel.origin})" if panel.origin else "")
    return facts_text([("model", stick.model.describe()), ("goal", goal), ("scale", f"{scale} ({stick.method})")])


def _table(board: Scoreboard, panel: Panel) -> Table:
    table = Table("learner", *map(short_count, board.budgets), box=RULES, show_edge=False, pad_edge=False)
    for line in panel.lines:
        cells = (_cell(line.spread(budget), board.seeds) for budget in board.budgets)
        table.add_row(line.name + " (baseline)" * line.baseline, *cells)
    return table


def _cell(spread: Spread | None, seeds: int) -> str:
    if spread is None:
        return "-"
    median, least, most = ("0" if abs(value) < ROUNDING else f"{value:#.2g}".rstrip(".") for value in spread[:3])
    return MARKS[spread.method] + median + (f" [{least}, {most}]" if seeds > 1 else "")


def _notes(board: Scoreboard) -> list[str]:
    spreads = [line.spread(budget) for panel in board.panels for line in panel.lines for budget in board.budgets]
    notes = [DEFINITION]
    if board.seeds > 1:
        notes.append(f"Each cell has the median over {board.seeds} seeds, then the least and the greatest.")
    exact = all(spread.method == "exact" for spread in spreads if spread)
    notes.append("Scores come from exact evaluation, not from sampling." if exact else INEXACT)
    if None in spreads:
        notes.append("A - marks a run that the learner refused, as it does a budget too small. The CSV says why.")
    return [" ".join(notes), *(f"Left out: {why}." for why in board.left_out)]


def scoreboard_record(board: Scoreboard) -> Record:
    panels = [
        _panel_record(panel) | {"scores": [_cell_record(line, size) for line in panel.lines for size in board.budgets]}
        for panel in board.panels
    ]
    sizes = {"version": __version__, "seeds": board.seeds, "budgets": board.budgets}
    return sizes | {"panels": panels, "left_out": board.left_out}


def entry_records(board: Scoreboard) -> list[Record]:
    """One for each run under each goal that it is scored by."""
    return [
        _panel_record(panel) | _line_record(line, budget) | _entry_record(entry) | {"version": __version__}
        for panel in board.panels
        for line in panel.lines
        for budget in board.budgets
        for entry in line.entries[budget]
    ]


def _panel_record(panel: Panel) -> Record:
    stick = panel.yardstick
    scale: dict[str, Any] = {name: getattr(stick, name) for name in ("optimum", "mean_span", "risk_span")}
    names = {"model": stick.model.name, "fingerprint": stick.model.fingerprint, "goal": goal_text(panel)}
    return names | scale | {"scale_method": stick.method}


def _line_record(line: Line, budget: int) -> Record:
    return {"learner": line.name, "baseline": line.baseline, "budget": budget}


def _cell_record(line: Line, budget: int) -> Record:
    spread = line.spread(budget)
    summary = spread._asdict() if spread else dict.fromkeys(Spread._fields)
    return _line_record(line, budget) | summary | {"runs": [_entry_record(entry) for entry in line.entries[budget]]}


def _entry_record(entry: Entry) -> Record:
    if entry.score is None:
        return entry._asdict() | {"method": None}
    return entry._asdict() | {"score": float(entry.score), "method": entry.score.method}
