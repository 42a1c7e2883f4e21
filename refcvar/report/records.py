"""Results as plain records, for JSON and CSV. A figure that does not apply is None."""

import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dp.goals import Goal
from dp.model import Model
from dp.programme import describe
from dp.solution import Solution
from refcvar.version import __version__

if TYPE_CHECKING:
    from refcvar.experiments.comparison import Comparison, Group, Result, Row
    from refcvar.gym.simulator import GymSimulator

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
    return (
        figures
        | _fields(best, "exact", "stopped_short", "best_risk_bounds")
        | {"goal": describe(best.model, best.goal)}
    )


def solution_record(best: Solution) -> Record:
    constraints = {"constraints": list(map(str, best.programme.constraints)), "conflict": best.conflict or None}
    figures = _fields(best, "value", "risks", "multipliers") | constraints
    return (
        _optimum_record(best) | figures | _model_record(best.model) | {"totals_fingerprint": totals_fingerprint(best)}
    )


def totals_fingerprint(best: Solution) -> str | None:
    """It covers the totals that the goal names, if the model's `fingerprint` does not."""
    model = best.model
    named = {term.total for term in best.programme.terms} - {model.objective_name, model.constraint_name}
    return model.totals_fingerprint(named) if named else None


def comparison_record(comparison: "Comparison") -> Record:
    optima = {
        group.kind: _optimum_record(group.optimum) | {"origin": group.origin or None} for group in comparison.groups
    }
    results = [_result_record(comparison, *place) for place in _results(comparison)]
    sizes = _fields(comparison, "seeds", "paper")
    return _model_record(comparison.model) | sizes | {"optima": optima, "results": results}


def result_records(comparison: "Comparison") -> list[Record]:
    """One for each exact optimum, and one for each seed of each learner, whose settings are JSON text."""
    records = (_result_record(comparison, *place) for place in _results(comparison))
    return [
        {"model": comparison.model.name} | record | {"settings": record["settings"] and json.dumps(record["settings"])}
        for record in records
    ]


def curve_records(comparison: "Comparison") -> list[Record]:
    return [
        {"policy": row.name, "seed": result.run.seed} | point._asdict() | _goal_record(comparison.model, group.goal)
        for group, row, result in _results(comparison)
        if result.run
        for point in result.curve
    ]


def _results(comparison: "Comparison") -> Iterator[tuple["Group", "Row", "Result"]]:
    return ((group, row, result) for group in comparison.groups for row in group.rows for result in row.results)


def _result_record(comparison: "Comparison", group: "Group", row: "Row", result: "Result") -> Record:
    return (
        {"policy": row.name, "seed": result.run.seed if result.run else None}
        | comparison.figures(result)
        | _fields(result.grade, "risk", "feasible", "optimum", "end_probability")
        | _fields(result.run or group.optimum, "nu", "lam")
        | _goal_record(comparison.model, group.goal)
        | (_fields(result.run, "version", "settings") if result.run else {"version": __version__, "settings": None})
        | _certainty_record(comparison, result)
    )


def _certainty_record(comparison: "Comparison", result: "Result") -> Record:
    """How each figure is known, and between which ends."""
    grade = result.grade
    record = _fields(grade, "method", "stopped_short")
    known = {name: (reading.method, reading.bounds) for name, reading in comparison.readings(result).items()}
    beside = {"optimum": (grade.optimum_method, grade.optimum_bounds), "gap": (grade.gap_method, grade.gap_bounds)}
    for name, (method, bounds) in (known | beside).items():
        low, high = _finite(bounds) or (None, None)
        record |= {f"{name}_method": bounds and method, f"{name}_low": low, f"{name}_high": high}
    return record
