"""A scoreboard as plain records, for JSON and CSV."""

from typing import Any

from dp.version import __version__
from refcvar.report.records import Record
from refcvar.report.score_panels import Entry, Panel, ScoredRuns, ScoreLine, Spread
from refcvar.simulators.observed import title


def scoreboard_record(board: ScoredRuns) -> Record:
    panels = [
        _panel_record(panel) | {"scores": [_cell_record(line, size) for line in panel.lines for size in board.budgets]}
        for panel in board.panels
    ]
    sizes = {"version": __version__, "seeds": board.seeds, "budgets": board.budgets}
    return sizes | {"panels": panels, "left_out": board.left_out}


def entry_records(board: ScoredRuns) -> list[Record]:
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
    names = {"model": title(stick.model), "fingerprint": stick.model.fingerprint, "goal": panel.goal_text}
    return names | scale | {"scale_method": stick.method}


def _line_record(line: ScoreLine, budget: int) -> Record:
    return {"learner": line.name, "baseline": line.baseline, "budget": budget}


def _cell_record(line: ScoreLine, budget: int) -> Record:
    spread = line.spread(budget)
    summary = spread._asdict() if spread else dict.fromkeys(Spread._fields)
    return _line_record(line, budget) | summary | {"runs": [_entry_record(entry) for entry in line.entries[budget]]}


def _entry_record(entry: Entry) -> Record:
    if entry.score is None:
        return entry._asdict() | {"method": None}
    return entry._asdict() | {"score": float(entry.score), "method": entry.score.method}
