"""One run of one learner, and the record that evaluation makes of it."""

import numpy as np

from dp.evaluate import Walk
from dp.goals import Neutral, PaperGoal
from dp.model import Model
from refcvar.experiments.learning import learn_without_warning
from refcvar.grading.figure import weakest
from refcvar.grading.measuring import Effort, Measurement, measure
from refcvar.learners.run import Checkpoint, Progress, Run
from refcvar.problems.maps import mapped
from refcvar.report.runs import CurvePoint, RunRecord, RunSummary, Trial

# The transitions that one run's learning curve may push mass along. A count, unlike a time, gives the same curve twice.
CURVE_TRANSITIONS = 20_000_000
FEWEST_CURVE_POINTS = 4
# Discounted totals share no small unit, so each of their transitions counts as several.
_DISCOUNTED_WEIGHT = 10


def carry_out(trial: Trial, progress: Progress | None = None) -> RunRecord:
    model = trial.model
    run = learn_without_warning(model, trial.goal, trial.algorithm, trial.steps, trial.seed, progress, **trial.settings)
    summary = RunSummary(*(getattr(run, name) for name in RunSummary._fields))
    measured = measure(model, run.policy, trial.goals, trial.effort)
    if trial.brief:
        return RunRecord(trial, summary, measured)
    return RunRecord(trial, summary, measured, _curve(trial, run, measured), mapped(model, run.policy), run.policy)


def _curve(trial: Trial, run: Run, last: Measurement) -> tuple[CurvePoint, ...]:
    """Checkpoints from the first to the last: fewer where each is costly to evaluate."""
    model, goal, effort = trial.model, trial.goal, trial.effort
    exact = last.method == "exact" and not (model.endless or model.is_shortest_path)
    count = _affordable(model, run, effort) if exact else FEWEST_CURVE_POINTS
    *earlier, final = _spread(run.history, count)
    effort = effort if exact else effort.rough()
    points = (curve_point(steps, goal, measure(model, one, [goal], effort), nu, lam) for steps, nu, lam, one in earlier)
    return *points, curve_point(final.steps, goal, last, final.nu, final.lam)


def _spread(history: list[Checkpoint], count: int) -> list[Checkpoint]:
    """The first, the last, and others that are spread evenly on the sum of a linear and a logarithmic scale."""
    if count >= len(history):
        return history
    steps = np.array([one.steps for one in history]).clip(min=1)
    place = steps / steps[-1] + np.log(steps) / (np.log(steps[-1] / steps[0]) or 1)
    chosen = [0, len(history) - 1]
    for target in np.linspace(place[0], place[-1], count)[1:-1]:
        distance = np.abs(place - target)
        distance[chosen] = np.inf
        chosen.append(int(distance.argmin()))
    return [history[index] for index in sorted(chosen)]


def _affordable(model: Model, run: Run, effort: Effort) -> int:
    outcomes, work = np.diff(model.state_first_outcome), 0
    spend = not isinstance(run.goal, Neutral) or run.policy.reads_spent
    weight = _DISCOUNTED_WEIGHT if spend and model.discount != 1 else 1
    for visit in Walk(model, run.policy, spend=spend, limit=effort.transitions):
        work += weight * int(outcomes[visit.situations.state].sum())
        if work * FEWEST_CURVE_POINTS > CURVE_TRANSITIONS:
            return FEWEST_CURVE_POINTS
    return CURVE_TRANSITIONS // work


def curve_point(
    steps: int, goal: PaperGoal, measured: Measurement, nu: float | None = None, lam: float | None = None
) -> CurvePoint:
    mean, risk = measured.mean, None if isinstance(goal, Neutral) else measured.risk(goal)
    method = weakest((mean.method, (risk or mean).method))
    return CurvePoint(steps, mean.value, risk.value if risk else None, nu, lam, method)
