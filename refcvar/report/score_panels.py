"""Runs as scores against simulator steps: a panel for each goal, with a line for each learner."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from refcvar.grading.figure import Method, weakest
from refcvar.grading.scoring import Score, Yardstick
from refcvar.report.runs import RefusedRun, RunRecord, goal_text


class Entry(NamedTuple):
    """One run under one goal. If the learner raised, or refused a budget too small, `missing` says why."""

    seed: int
    steps: int | None = None
    mean: float | None = None
    risk: float | None = None
    score: Score | None = None
    missing: str | None = None
    may_never_end: bool = False
    violation: float | None = None
    violation_method: Method | None = None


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
class ScoredRuns:
    """The figures of a scoreboard. `left_out` says why a goal has no panel, where its problem's other goal has one."""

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
    risk = measured.risk(yardstick.goal)
    violation = risk.past(yardstick.goal.constraint("", yardstick.model.constraint_sign))
    score = yardstick.score_measured(measured)
    return Entry(
        run.seed,
        run.steps,
        measured.mean.value,
        risk.value,
        score,
        may_never_end=bool(measured.unending),
        violation=violation.value,
        violation_method=violation.method,
    )
