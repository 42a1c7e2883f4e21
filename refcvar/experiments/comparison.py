"""Learned beside exact: each learner is graded against the optimum of the goal that it pursues."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dp.goals import Goals, PaperGoal
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.exact import Number, whole
from dp.solution import Solution
from dp.solve import TOLERANCE, solve
from refcvar.experiments.choices import learner_names, pursuits, shared_out
from refcvar.experiments.goals import compared_goals, paper_goals
from refcvar.experiments.parallel import run_trials
from refcvar.grading.grade import graded
from refcvar.grading.measuring import Effort, measure_optimum
from refcvar.learners.run import Progress
from refcvar.problems.maps import mapped
from refcvar.progress_bar import as_progress
from refcvar.report.comparison import Comparison
from refcvar.report.rows import Group, Result
from refcvar.report.runs import RunRecord, Trial

PAPER_SEEDS = 5


def compare(
    model: Model,
    goal: Goals | None = None,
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

    `goal` is a CVaR goal, a chance goal or a list of both, which are then pursued apart. They may name a total, and
    `Neutral(of=)` beside them names the objective. The one that is missing is a built-in's own, or is derived from
    the other. `steps` is the budget of each run, and `settings` has keys `NAME` or `ALGORITHM.NAME`. `paper` picks
    the paper's learners and sizes, and five seeds in place of one.

    `jobs` runs go at once: by default as many as `joblib.parallel_config` says, or else one on each core. Finished
    runs are kept in the folder `store`, and are not made again. `progress(done, total)` counts the steps of the rest,
    and `progress=True` shows a bar. `tolerance` and `max_size` are those of `solve`.
    """
    shown = as_progress(progress, "Comparing")
    count = whole((PAPER_SEEDS if paper else 1) if seeds is None else seeds, "seeds")
    workers = None if jobs is None else whole(jobs, "jobs")
    model, asked = paper_goals(model, goal, "compare")
    names = learner_names(model, algorithms, paper=paper)
    optimum = functools.cache(functools.partial(solve, model, tolerance=tolerance, max_size=max_size))
    goals = compared_goals(model, asked, optimum)
    pursued = pursuits(names, list(goals), insist=algorithms is not None)
    given = {**({} if steps is None else {"steps": steps}), **(settings or {})}
    chosen = shared_out(model, list(pursued), given, paper=paper)
    # A model that is too large is refused here, before any learning.
    effort = Effort.beside([optimum(one) for one in goals], tolerance, max_size)
    optima = tuple(_optimum(optimum(one), one, goals, effort) for one in goals)
    trials = [
        Trial(model, name, one, seed, *chosen[name], tuple(goals), effort)
        for name in pursued
        for one in pursued[name]
        for seed in range(count)
    ]
    with shown as tell:
        records = run_trials(trials, store, workers, tell, insist=True)
    return Comparison(model, optima, tuple(one for one in records if isinstance(one, RunRecord)), count, paper)


def _optimum(best: Solution, goal: PaperGoal, origins: dict[PaperGoal, str], effort: Effort) -> Group:
    grade = graded(best, measure_optimum(best, list(origins), effort))
    return Group(goal, best, origins[goal], Result(best.policy, grade, mapped(best.model, best.policy)))
