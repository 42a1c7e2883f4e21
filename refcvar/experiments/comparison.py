"""Learned beside exact: each learner is graded against the optimum of the goal that it pursues."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from dp.goals import Goals, PaperGoal
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.exact import Number, whole
from dp.solution import Solution
from dp.solve import TOLERANCE, solve
from refcvar.experiments.choices import learner_names, pursuits, shared_out
from refcvar.experiments.goals import as_written, compared_goals, paper_goals
from refcvar.experiments.parallel import run_trials
from refcvar.experiments.user_code import Learners, ours_and_theirs
from refcvar.grading.grade import graded
from refcvar.grading.measuring import Effort, measure_optimum
from refcvar.learners.run import Progress
from refcvar.problems.maps import mapped
from refcvar.progress_bar import as_progress
from refcvar.report.comparison import Comparison
from refcvar.report.rows import Group, Result
from refcvar.report.runs import Trial

PAPER_SEEDS = 5


def compare(
    model: Model,
    goal: Goals | None = None,
    *,
    algorithms: str | Sequence[str] | None = None,
    learners: Learners | None = None,
    seeds: Number | None = None,
    steps: Number | None = None,
    settings: Mapping[str, object] | None = None,
    paper: bool = False,
    jobs: Number | None = None,
    store: str | Path | None = None,
    progress: Progress | bool | None = None,
    tolerance: Number = TOLERANCE,
    max_size: Number = MAX_SIZE,
) -> Comparison:
    """Solve the risk-neutral, CVaR and chance goals, and run each learner on those it pursues, with seeds from 0.

    Your own learner is a function `mine(env, goal, steps, seed)` that yields policies, in any form that `grade` takes,
    or returns one. `env` is `to_gym(model)`, and `env.steps_taken` counts the steps of every environment that the run
    makes. Each checkpoint is graded as it is yielded, and the last is the result. After a checkpoint at or past its
    budget, the learner's next step ends the run. Without one, it is stopped at twice the budget and 100,000 steps
    more. A run that fails is named in the table, and the others go on.

    Args:
        model: The problem.
        goal: A CVaR goal, a chance goal or a list of both, which are then pursued apart. They may name a total, and
            `Neutral(of=)` beside them names the objective. For our learners, the one that is missing is a built-in's
            own, or is derived from the other. Yours get only those that you gave.
        algorithms: Names of our learners, or "module:function" for one of yours. By default all of ours that fit, or
            none if there are `learners`.
        learners: Your own, by name: functions, "module:function" or "file.py:function".
        seeds: How many runs each learner has. The default is 1.
        steps: The budget of each run. By default each of ours has its own, and yours have 200,000.
        settings: Changes to our learners' defaults, with keys `NAME` or `ALGORITHM.NAME`. The second outranks the
            first, which outranks `paper`. Yours have only `steps`.
        paper: Whether to take the paper's learners and sizes, and five seeds in place of one.
        jobs: How many runs go at once: by default as `joblib.parallel_config` says, or else one on each core. Several
            runs of your learners go to processes of their own, unless this is 1.
        store: A folder where finished runs of our learners are kept, so that they are not made again.
        progress: True for a bar, or a function of the steps done and the steps in all.
        tolerance: As in `solve`.
        max_size: As in `solve`.

    Returns:
        The optima and the runs, which print as a table.

    Raises:
        InputError: The goal, a learner or an option is unusable, or our learners refuse every run.
        TooLargeError: The model is too large to solve.

    Examples:
        >>> import refcvar
        >>> def mine(env, goal, steps, seed):
        ...     while env.steps_taken < steps:
        ...         env.reset()
        ...         env.step(0)
        ...     yield env.policy(lambda states: 0 * states)
        >>> comparison = refcvar.compare(refcvar.load("two-arm"), learners={"mine": mine}, steps=100)
        >>> comparison["mine"].results[0].run.steps
        100
    """
    shown = as_progress(progress, "Comparing")
    count = whole((PAPER_SEEDS if paper else 1) if seeds is None else seeds, "seeds")
    workers = None if jobs is None else whole(jobs, "jobs")
    ours, theirs = ours_and_theirs(algorithms, learners, paper=paper)
    original, (model, asked) = model, paper_goals(model, goal, "compare")
    names = learner_names(model, ours, paper=paper)
    optimum = functools.cache(functools.partial(solve, model, tolerance=tolerance, max_size=max_size))
    goals = compared_goals(model, asked, optimum, complete=bool(names or not theirs))
    pursued = pursuits(names, list(goals), insist=ours is not None)
    given = {**({} if steps is None else {"steps": steps}), **(settings or {})}
    chosen = shared_out(model, [*theirs, *pursued], given, paper=paper)
    # A model that is too large is refused here, before any learning.
    effort = Effort.beside([optimum(one) for one in goals], tolerance, max_size)
    optima = tuple(_optimum(optimum(one), one, goals, effort) for one in goals)
    trials = [
        Trial(model, name, one, seed, *chosen[name], tuple(goals), effort, learner=(function, written))
        for name, function in theirs.items()
        for one, written in as_written(original, goal, list(goals)).items()
        for seed in range(count)
    ]
    trials += [
        Trial(model, name, one, seed, *chosen[name], tuple(goals), effort)
        for name in pursued
        for one in pursued[name]
        for seed in range(count)
    ]
    with shown as tell:
        records = run_trials(trials, store, workers, tell, insist=True)
    return Comparison(model, optima, records, count, paper)


def _optimum(best: Solution, goal: PaperGoal, origins: dict[PaperGoal, str], effort: Effort) -> Group:
    grade = graded(best, measure_optimum(best, list(origins), effort))
    return Group(goal, best, origins[goal], Result(best.policy, grade, mapped(best.model, best.policy)))
