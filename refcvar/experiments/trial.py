"""One run of one learner, and the record that evaluation makes of it."""

import warnings

import numpy as np

from dp.evaluate import Walk
from dp.goals import Neutral, PaperGoal
from dp.model import Model
from refcvar.experiments.learning import learn
from refcvar.grading.figure import weakest
from refcvar.grading.measuring import Effort, Measurement, measure
from refcvar.learners.run import BoundWarning, Checkpoint, Progress, Run
from refcvar.problems.maps import mapped
from refcvar.report.runs import CurvePoint, RunRecord, RunSummary, Trial

# The transitions that one run's learning curve may push mass along. A count, unlike a time, gives the same curve twice.
CURVE_TRANSITIONS = 20_000_000
FEWEST_CURVE_POINTS = 4
# Discounted totals share no small unit, so each of their transitions counts as several.
_DISCOUNTED_WEIGHT = 10


def carry_out(trial: Trial, progress: Progress | None = None) -> RunRecord:
    model = trial.model
    with warnings.catch_warnings(action="ignore", category=BoundWarning):  # The policy is graded below.
        run = learn(
            model, trial.goal, algorithm=trial.algorithm, steps=trial.steps, seed=trial.seed, progress=progress,
            **trial.settings,
        )  # fmt: skip
    summary = RunSummary(*(getattr(run, name) for name in RunSummary._fields))
    measured = measure(model, run.policy, trial.goals, trial.effort)
    if trial.brief:
        return RunRecord(trial, summary, measured)
    return RunRecord(trial, summary, measured, _curve(trial, run, measured), mapped(model, run.policy), run.policy)


def _curve(trial: Trial, run: Run, last: Measurement) -> tuple[CurvePoint, ...]:
    """Evenly spaced checkpoints, from the first to the last: fewer where each is costly to evaluate."""
    model, goal, effort = trial.model, trial.goal, trial.effort
    exact = last.method == "exact" and not (model.endless or model.is_shortest_path)
    count = min(len(run.history), _affordable(model, run, effort) if exact else FEWEST_CURVE_POINTS)
    *earlier, final = (run.history[index] for index in np.linspace(0, len(run.history) - 1, count).round().astype(int))
    effort = effort if exact else effort.rough()
    points = (_point(checkpoint, goal, measure(model, checkpoint.policy, [goal], effort)) for checkpoint in earlier)
    return *points, _point(final, goal, last)


def _affordable(model: Model, run: Run, effort: Effort) -> int:
    outcomes, work = np.diff(model.state_first_outcome), 0
    spend = not isinstance(run.goal, Neutral) or run.policy.reads_spent
    weight = _DISCOUNTED_WEIGHT if spend and model.discount != 1 else 1
    for visit in Walk(model, run.policy, spend=spend, limit=effort.transitions):
        work += weight * int(outcomes[visit.situations.state].sum())
        if work * FEWEST_CURVE_POINTS > CURVE_TRANSITIONS:
            return FEWEST_CURVE_POINTS
    return CURVE_TRANSITIONS // work


def _point(checkpoint: Checkpoint, goal: PaperGoal, measured: Measurement) -> CurvePoint:
    mean, risk = measured.mean, None if isinstance(goal, Neutral) else measured.risk(goal)
    method = weakest((mean.method, (risk or mean).method))
    return CurvePoint(checkpoint.steps, mean.value, risk.value if risk else None, checkpoint.nu, checkpoint.lam, method)
