"""Runs as scores against simulator steps: as panels, as a table, and as records for JSON and CSV."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rich.table import Table

from refcvar.grading.figure import Method, weakest
from refcvar.grading.scoring import Score, Yardstick
from refcvar.report.comparison import MARKS, RULES, UNCROPPED, short_count
from refcvar.report.records import Record
from refcvar.report.runs import RefusedRun, RunRecord, goal_text
from refcvar.report.text import facts_text, rendered
from refcvar.simulators.observed import title
from refcvar.version import __version__

# Below this, a score is the rounding of exact evaluation.
ROUNDING = 1e-10
DEFINITION = (
    "A score is the larger of the mean's shortfall from the optimum and the risk's breach of the bound, each as a "
    "share of the span between the safest policy and the risk-neutral one. The optimum scores 0. Each budget of "
    "simulator steps is a run of its own. A baseline is risk-neutral, and ignores the bound."
)
INEXACT = "A score with * rests on a bracket's worse end or a bracketed optimum, and one with ~ on rollouts."


class Entry(NamedTuple):
    """One run under one goal. If the learner refused, as it does a budget too small, `missing` says why."""

    seed: int
    steps: int | None = None
    mean: float | None = None
    risk: float | None = None
    score: Score | None = None
    missing: str | None = None
    may_never_end: bool = False


class Spread(NamedTuple):
    median: float
    min: float
    max: float
    method: Method


@dataclass(frozen=True, eq=False)
class ScoreLine:
    """One learner's entries at each budget. A `baseline` is risk-neutral, and never saw the goal."""

    name: str
    baseline: bool
    entries: dict[int, tuple[Entry, ...]]

    def spread(self, budget: int) -> Spread | None:
        """None unless every seed has a score, since those that do would be a biased sample."""
        found = [entry.score for entry in self.entries[budget] if entry.score is not None]
        if len(found) < len(self.entries[budget]):
            return None
        values = [float(one) for one in found]
        return Spread(statistics.median(values), min(values), max(values), weakest(one.method for one in found))


@dataclass(frozen=True, eq=False)
class Panel:
    """One goal of one problem. `origin` says how the goal was derived, if it was."""

    yardstick: Yardstick
    origin: str
    lines: tuple[ScoreLine, ...]

    @property
    def goal_text(self) -> str:
        return goal_text(self.yardstick.model, self.yardstick.goal)

    def __getitem__(self, name: str) -> ScoreLine:
        return {line.name: line for line in self.lines}[name]


@dataclass(frozen=True, eq=False, repr=False)
class Scoreboard:
    """Printing it gives the table. `left_out` says why a goal has no panel, where its problem's other goal has one."""

    origins: Mapping[Yardstick, str]
    records: tuple[RunRecord | RefusedRun, ...]
    budgets: tuple[int, ...]
    seeds: int
    left_out: tuple[str, ...]

    @cached_property
    def panels(self) -> tuple[Panel, ...]:
        """One for each yardstick that some run is scored by."""
        panels = (Panel(stick, origin, _lines(stick, self.records)) for stick, origin in self.origins.items())
        return tuple(panel for panel in panels if panel.lines)

    def __repr__(self) -> str:
        blocks = [text for one in self.panels for text in (_heading(one), rendered(_table(self, one), UNCROPPED))]
        return "\n\n".join([*blocks, *(rendered(note) for note in _notes(self))])


def _lines(yardstick: Yardstick, records: Iterable[RunRecord | RefusedRun]) -> tuple[ScoreLine, ...]:
    lines: dict[str, ScoreLine] = {}
    for record in records:
        if (trial := record.trial).model is yardstick.model and yardstick.goal in trial.goals:
            line = lines.setdefault(trial.algorithm, ScoreLine(trial.algorithm, trial.goal != yardstick.goal, {}))
            line.entries[trial.steps] = *line.entries.get(trial.steps, ()), _entry(yardstick, record)
    return tuple(lines.values())


def _entry(yardstick: Yardstick, record: RunRecord | RefusedRun) -> Entry:
    if isinstance(record, RefusedRun):
        return Entry(record.trial.seed, missing=record.reason)
    run, measured = record.run, record.measured
    risk = measured.risk(yardstick.goal).value
    score = yardstick.score_measured(measured)
    return Entry(run.seed, run.steps, measured.mean.value, risk, score, may_never_end=bool(measured.unending))


def _heading(panel: Panel) -> str:
    stick = panel.yardstick
    scale = f"optimum {stick.optimum:.7g}, mean span {stick.mean_span:.4g}, risk span {stick.risk_span:.4g}"
    goal = panel.goal_text + (f" ({panel.origin})" if panel.origin else "")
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
    if any(math.isinf(spread.max) for spread in spreads if spread):
        notes.append("A score of inf is that of a policy that may never end.")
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
