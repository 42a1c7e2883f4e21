"""Score against simulator steps: every learner on every problem, with a run for each budget and seed."""

import functools
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dp.errors import InputError
from dp.goals import Goal, Neutral
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.exact import Number, whole
from dp.solve import TOLERANCE, solve
from refcvar.experiments.choices import learner_names, pursuits
from refcvar.experiments.goals import line_up
from refcvar.experiments.parallel import finish
from refcvar.experiments.store import Store
from refcvar.experiments.trial import Finished, Trial
from refcvar.grading.figure import Method, weakest
from refcvar.grading.scoring import NoScoreError, Score, Yardstick
from refcvar.learners.run import Progress
from refcvar.progress_bar import as_progress
from refcvar.readers.loading import load

WITH_A_TRADE_OFF = "two-arm", "stopping", "betting", "gridworld", "ads"
BUDGETS = 200_000, 1_000_000, 5_000_000, 20_000_000
SEEDS = 5

Problem = Model | str | os.PathLike[str]


class Entry(NamedTuple):
    """One run under one goal. If the learner refused, as it does a budget too small, `missing` says why."""

    seed: int
    steps: int | None = None
    mean: float | None = None
    risk: float | None = None
    score: Score | None = None
    missing: str | None = None


class Spread(NamedTuple):
    median: float
    min: float
    max: float
    method: Method


@dataclass(frozen=True, eq=False)
class Line:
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
    lines: tuple[Line, ...]

    def __getitem__(self, name: str) -> Line:
        return {line.name: line for line in self.lines}[name]


@dataclass(frozen=True, eq=False, repr=False)
class Scoreboard:
    """Printing it gives the table. `left_out` says why a goal has no panel, where its problem's other goal has one."""

    panels: tuple[Panel, ...]
    budgets: tuple[int, ...]
    seeds: int
    left_out: tuple[str, ...]

    def __repr__(self) -> str:
        from refcvar.report.score_table import scoreboard_text  # The report imports this module.

        return scoreboard_text(self)


def scores(
    problems: Problem | Sequence[Problem] | None = None,
    goal: Goal | Sequence[Goal] | None = None,
    *,
    algorithms: str | Sequence[str] | None = None,
    seeds: Number | None = None,
    steps: Number | Sequence[Number] | None = None,
    jobs: Number | None = None,
    store: str | Path | None = None,
    progress: Progress | bool | None = None,
    tolerance: Number = TOLERANCE,
    max_size: Number = MAX_SIZE,
) -> Scoreboard:
    """Run each learner with its defaults at each budget of `steps`, and score it under the CVaR and the chance goal.

    `problems` are models, files or built-ins: by default, the built-ins with a trade-off. The rest is as in `compare`.
    """
    shown = as_progress(progress, "Scoring")
    count, workers = whole(SEEDS if seeds is None else seeds, "seeds"), None if jobs is None else whole(jobs, "jobs")
    budgets = tuple(sorted({whole(one, "steps") for one in _several(steps, BUDGETS, "steps")}))
    models = [one if isinstance(one, Model) else load(one) for one in _several(problems, WITH_A_TRADE_OFF, "problems")]
    names = learner_names(models[0], algorithms)
    # Every problem is solved first, so that one without a score is refused before any learning.
    courses = [_Course(model, goal, tolerance, max_size) for model in models]
    plans = [course.trials(names, budgets, count) for course in courses]
    sizes = [sum(trial.steps for trial in plan) for plan in plans]
    if not all(sizes):
        raise InputError("none of these learners pursues a goal that has a score here; choose other `algorithms=`")
    panels: list[Panel] = []
    with shown as tell:
        for index, (course, plan) in enumerate(zip(courses, plans, strict=True)):
            overall = tell and functools.partial(_overall, tell, sum(sizes[: index + 1]), sum(sizes))
            panels += course.run(plan, None if store is None else Store(store, course.model), workers, overall)
    return Scoreboard(tuple(panels), budgets, count, tuple(str(why) for course in courses for why in course.left_out))


def _several(given: Any, default: Sequence[Any], name: str) -> Sequence[Any]:
    if given is None:
        return default
    items = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    if not items:
        raise InputError(f"{name} is empty; give one or more, or leave it out")
    return items


def _overall(progress: Progress, end: int, whole_job: int, done: int, total: int) -> None:
    progress(end - total + done, whole_job)


class _Course:
    """One problem, with a yardstick for each of its goals that has a score."""

    def __init__(self, model: Model, goal: Goal | Sequence[Goal] | None, tolerance: Number, max_size: Number) -> None:
        solver = functools.cache(functools.partial(solve, model, tolerance=tolerance, max_size=max_size))
        self.model, self.origins = model, line_up(model, goal, solver)
        self.yardsticks: dict[Goal, Yardstick] = {}
        self.left_out: list[NoScoreError] = []
        neutral, *risky = self.origins
        for one in risky or [neutral]:
            try:
                self.yardsticks[one] = Yardstick.of(model, one, tolerance=tolerance, max_size=max_size, solver=solver)
            except NoScoreError as error:
                self.left_out.append(error)
        if not self.yardsticks:
            raise self.left_out[0]

    def trials(self, names: Sequence[str], budgets: Sequence[int], seeds: int) -> list[Trial]:
        """A risk-neutral learner's one run serves both goals."""
        goals, effort = tuple(self.yardsticks), min(yardstick.effort for yardstick in self.yardsticks.values())
        return [
            Trial(name, goal, seed, budget, {}, (goal,) if goal in goals else goals, effort, brief=True)
            for name, pursued in pursuits(names, [Neutral(), *goals], insist=False).items()
            for goal in pursued
            for budget in budgets
            for seed in range(seeds)
        ]

    def run(self, trials: list[Trial], store: Store | None, jobs: int | None, progress: Progress | None) -> list[Panel]:
        outcomes: dict[Trial, Finished | InputError] = {}
        outcomes.update(finish(self.model, trials, store, jobs, progress, refused=outcomes.__setitem__))
        return [
            Panel(yardstick, self.origins[goal], lines)
            for goal, yardstick in self.yardsticks.items()
            if (lines := _lines(yardstick, {trial: outcomes[trial] for trial in trials if goal in trial.goals}))
        ]


def _lines(yardstick: Yardstick, outcomes: dict[Trial, Finished | InputError]) -> tuple[Line, ...]:
    lines: dict[str, Line] = {}
    for trial, outcome in outcomes.items():
        line = lines.setdefault(trial.algorithm, Line(trial.algorithm, isinstance(trial.goal, Neutral), {}))
        line.entries[trial.steps] = *line.entries.get(trial.steps, ()), _entry(yardstick, trial.seed, outcome)
    return tuple(lines.values())


def _entry(yardstick: Yardstick, seed: int, outcome: Finished | InputError) -> Entry:
    if isinstance(outcome, InputError):
        return Entry(seed, missing=str(outcome))
    measured = outcome.measured
    risk = measured.risk(yardstick.goal).value
    return Entry(seed, outcome.run.steps, measured.mean.value, risk, yardstick.score_measured(measured))
