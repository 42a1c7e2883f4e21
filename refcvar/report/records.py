"""Results as plain records, for JSON and CSV. A figure that does not apply is None."""

import json
import math
from typing import TYPE_CHECKING, Any

from dp.goals import Goal
from dp.model import Model
from dp.solution import Solution
from refcvar.version import __version__

if TYPE_CHECKING:
    from refcvar.grading.estimation import Estimate
    from refcvar.grading.grade import Grade
    from refcvar.grading.measuring import Reading
    from refcvar.gym.simulator import GymSimulator
    from refcvar.learners.run import Run

Record = dict[str, Any]


def json_text(record: Record) -> str:
    return json.dumps(record, indent=2, allow_nan=False)


def _fields(source: Any, *names: str) -> Record:
    return {name: getattr(source, name) for name in names}


def _finite(bounds: tuple[float, float] | None) -> list[float | None] | None:
    """An open end is None, since JSON has no infinity."""
    return None if bounds is None else [end if math.isfinite(end) else None for end in bounds]


def _model_record(model: "Model | GymSimulator") -> Record:
    return {"model": model.describe(), "fingerprint": model.fingerprint, "version": __version__}


def _goal_record(model: "Model | GymSimulator", goal: Goal) -> Record:
    return {"goal": goal.describe(model.constraint_sign)}


def _optimum_record(best: Solution) -> Record:
    figures = _fields(
        best, "status", "mean", "risk", "lower", "upper", "best_risk", "nu", "lam", "route", "end_probability"
    )
    return figures | _fields(best, "exact", "stopped_short", "best_risk_bounds") | _goal_record(best.model, best.goal)


def solution_record(best: Solution) -> Record:
    return _optimum_record(best) | _model_record(best.model)


def _ending_record(ending: "Reading | None") -> Record:
    return {
        "end_probability": ending and ending.value,
        "end_probability_method": ending and ending.method,
        "end_probability_bounds": ending and list(ending.bounds),
    }


def _grade_figures(grade: "Grade") -> Record:
    return (
        _fields(grade, "mean", "std", "var", "risk", "feasible", "optimum", "gap", "best_risk")
        | _ending_record(grade.measured.end_probability)
        | _fields(grade, "method", "optimum_method", "gap_method", "stopped_short")
        | {
            name: _finite(getattr(grade, name))
            for name in ("mean_bounds", "risk_bounds", "optimum_bounds", "gap_bounds")
        }
    )


def run_record(best: Solution, run: "Run", grade: "Grade") -> Record:
    return _grade_figures(grade) | _learner_record(best.model, best.goal, run)


def grade_record(best: Solution, grade: "Grade") -> Record:
    from refcvar.grading.regret import SHOWN

    labels, losses = ("state", "action", "better"), grade.losses
    places = [one._asdict() | {name: str(getattr(one, name)) for name in labels} for one in losses.places[:SHOWN]]
    figures = _grade_figures(grade) | {"losses": losses._asdict() | {"places": places}}
    return figures | _goal_record(best.model, best.goal) | _model_record(best.model)


def estimated_run_record(model: "Model | GymSimulator", run: "Run", estimate: "Estimate") -> Record:
    """The keys of `run_record`, for a model that is too large to solve."""
    from refcvar.grading.measuring import Reading

    mean, risk, ending = estimate.mean, estimate.risk, estimate.end_probability
    feasible = {"met": True, None: True, "broken": False, "undecided": None}[estimate.verdict]
    return (
        {"mean": mean.value, "risk": risk and risk.value, "feasible": feasible, "method": "estimated"}
        | {"mean_bounds": _finite((mean.low, mean.high)), "risk_bounds": risk and _finite((risk.low, risk.high))}
        | dict.fromkeys(("std", "var", "optimum", "optimum_method", "optimum_bounds", "best_risk"))
        | dict.fromkeys(("gap", "gap_method", "gap_bounds"))
        | {"stopped_short": False}
        | _ending_record(ending and Reading.estimated(ending))
        | _learner_record(model, estimate.goal, run)
    )


def _learner_record(model: "Model | GymSimulator", goal: Goal, run: "Run") -> Record:
    return (
        _fields(run, "algorithm", "steps", "seed", "nu", "lam", "settings", "attainable")
        | {"assurance": run.assurance and run.assurance._asdict()}
        | _goal_record(model, goal)
        | _model_record(model)
    )
