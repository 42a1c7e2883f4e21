"""Learned beside exact: each learner is graded against the optimum of the goal that it pursues."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dp.goals import Chance, CVaR, Goal, Neutral
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.exact import Number, whole
from dp.policy import Policy
from dp.solution import Solution
from dp.solve import TOLERANCE, solve
from refcvar.experiments.buying import Buying, buying
from refcvar.experiments.choices import learner_names, pursuits, shared_out
from refcvar.experiments.goals import line_up
from refcvar.experiments.parallel import finish
from refcvar.experiments.store import Store
from refcvar.experiments.trial import Finished, Point, RunSummary, Trial
from refcvar.grading.figure import Figure
from refcvar.grading.grade import Grade, graded
from refcvar.grading.measuring import Effort, measure_optimum
from refcvar.learners.run import Progress
from refcvar.progress_bar import as_progress

KINDS: dict[type, str] = {Neutral: "neutral", CVaR: "CVaR", Chance: "chance"}
PAPER_SEEDS = 5


@dataclass(frozen=True, eq=False)
class Result:
    """One graded policy. An optimum has no `run` and no `curve`, and a run read from a store has no `policy`."""

    policy: Policy | None
    grade: Grade
    buying: Buying | None
    run: RunSummary | None = None
    curve: tuple[Point, ...] = ()


@dataclass(frozen=True, eq=False)
class Row:
    """An optimum with its one result, or a learner with a result for each seed."""

    name: str
    results: tuple[Result, ...]

    @property
    def typical(self) -> Result:
        """The seed with the median mean."""
        return sorted(self.results, key=lambda result: result.grade.mean)[(len(self.results) - 1) // 2]


@dataclass(frozen=True, eq=False)
class Group:
    """One goal, with its optimum and its learners. `origin` says how the goal was derived, if it was.

    `exact` is the row of the optimum, whose name says if it is only bounded.
    """

    optimum: Solution
    origin: str
    exact: Row
    learners: tuple[Row, ...]

    @property
    def goal(self) -> Goal:
        return self.optimum.goal

    @property
    def kind(self) -> str:
        return KINDS[type(self.goal)]

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.exact, *self.learners


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Printing it gives the table. `comparison["pg-cvar"]` is a row.

    A learner with two goals has two rows: `comparison["plug-in"]` is the first, and `["plug-in", "chance"]` the other.
    """

    model: Model
    groups: tuple[Group, ...]
    seeds: int
    paper: bool = False

    def __getitem__(self, key: str | tuple[str, str]) -> Row:
        for group in self.groups:
            for row in group.rows:
                if key in (row.name, (row.name, group.kind)):
                    return row
        raise KeyError(key)

    def readings(self, result: Result) -> dict[str, Figure]:
        """A result under every risk measure of the comparison, whichever goal its policy pursued."""
        measured = result.grade.measured
        goals = [group.goal for group in self.groups]
        return {"mean": measured.mean} | {
            "cvar" if isinstance(goal, CVaR) else "tail_probability": measured.risk(goal)
            for goal in goals
            if isinstance(goal, CVaR | Chance)
        }

    def figures(self, result: Result) -> dict[str, float | None]:
        """The columns of the table."""
        grade = result.grade
        figures: dict[str, float | None] = {"mean": grade.mean, "std": grade.std}
        for goal in (group.goal for group in self.groups):
            if isinstance(goal, CVaR):
                figures["var"] = grade.law.var(goal.confidence) if grade.law else None
        figures |= {name: reading.value for name, reading in self.readings(result).items()}
        return figures | {"gap": grade.gap, "steps": result.run.steps if result.run else None}

    def __repr__(self) -> str:
        from refcvar.report.table import comparison_text  # The report imports this module.

        return comparison_text(self)


def compare(
    model: Model,
    goal: Goal | Sequence[Goal] | None = None,
    *,
    algorithms: str | Sequence[str] | None = None,
    seeds: Number | None = None,
    steps: Number | None = None,
    settings: Mapping[str, Any] | None = None,
    paper: bool = False,
    jobs: Number | None = None,
    store: str | Path | None = None,
    progress: Progress | bool | None = None,
    tolerance: Number = TOLERANCE,
    max_size: Number = MAX_SIZE,
) -> Comparison:
    """Solve the risk-neutral, CVaR and chance goals, and run each learner on those it pursues, with seeds from 0.

    `goal` is a CVaR goal, a chance goal or a list of both. The one that is missing is a built-in's own, or is derived
    from the other. `steps` is the budget of each run, and `settings` has keys `NAME` or `ALGORITHM.NAME`. `paper`
    picks the paper's learners and sizes, and five seeds in place of one.

    `jobs` runs go at once: by default as many as `joblib.parallel_config` says, or else one on each core. Finished
    runs are kept in the folder `store`, and are not made again. `progress(done, total)` counts the steps of the rest,
    and `progress=True` shows a bar. `tolerance` and `max_size` are those of `solve`.
    """
    shown = as_progress(progress, "Comparing")
    count = whole((PAPER_SEEDS if paper else 1) if seeds is None else seeds, "seeds")
    workers = None if jobs is None else whole(jobs, "jobs")
    names = learner_names(model, algorithms, paper=paper)
    optimum = functools.cache(functools.partial(solve, model, tolerance=tolerance, max_size=max_size))
    goals = line_up(model, goal, optimum)
    pursued = pursuits(names, list(goals), insist=algorithms is not None)
    given = {**({} if steps is None else {"steps": steps}), **(settings or {})}
    chosen = shared_out(model, list(pursued), given, paper=paper)
    # A model that is too large is refused here, before any learning.
    effort = Effort.beside([optimum(one) for one in goals], tolerance, max_size)
    exact = {one: _optimum_row(optimum(one), list(goals), effort) for one in goals}
    trials = [
        Trial(name, one, seed, *chosen[name], tuple(goals), effort)
        for name in pursued
        for one in pursued[name]
        for seed in range(count)
    ]
    with shown as tell:
        finished = finish(model, trials, None if store is None else Store(store, model), workers, tell)

    def row(name: str, one: Goal) -> Row:
        own = (trial for trial in trials if (trial.algorithm, trial.goal) == (name, one))
        return Row(name, tuple(_result(finished[trial], optimum(one)) for trial in own))

    groups = (
        Group(optimum(one), origin, exact[one], tuple(row(name, one) for name in pursued if one in pursued[name]))
        for one, origin in goals.items()
    )
    return Comparison(model, tuple(groups), count, paper)


def _optimum_row(best: Solution, goals: list[Goal], effort: Effort) -> Row:
    grade = graded(best, measure_optimum(best, goals, effort))
    name = f"{'safest' if grade.unsolved else grade.optimum_method} {KINDS[type(best.goal)]}"
    return Row(name, (Result(best.policy, grade, buying(best.model, best.policy)),))


def _result(finished: Finished, best: Solution) -> Result:
    grade = graded(best, finished.measured)
    return Result(finished.policy, grade, finished.buying, finished.run, finished.curve)
