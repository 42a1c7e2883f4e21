"""A comparison as plain records, for JSON and CSV. A figure that does not apply is None."""

import json
from collections.abc import Iterator

from dp.version import __version__
from refcvar.report.records import Record, ending_record, finite_ends, record_of, solution_record
from refcvar.report.rows import ComparedRuns, ComparisonRow, Group, Result
from refcvar.report.runs import CurvePoint, goal_text

_OF_THE_MODEL = "model", "fingerprint", "version"
# Programs that read the CSV by position find the other columns where they expect them.
_LAST = "violation", "violation_method", "violation_low", "violation_high", "failure"
CURVE_COLUMNS = "policy", "seed", *CurvePoint._fields, "goal", "gap", "gap_method", "violation"


def comparison_record(comparison: ComparedRuns) -> Record:
    solved = solution_record(comparison.groups[0].optimum)
    heading = {name: solved[name] for name in _OF_THE_MODEL}
    optima = {group.kind: _optimum_record(comparison, group) for group in comparison.groups}
    sizes = record_of(comparison, "seeds", "paper")
    return heading | sizes | {"optima": optima, "results": _all_results(comparison)}


def _optimum_record(comparison: ComparedRuns, group: Group) -> Record:
    figures = {name: value for name, value in solution_record(group.optimum).items() if name not in _OF_THE_MODEL}
    return figures | {"goal": goal_text(comparison.model, group.goal), "origin": group.origin or None}


def result_records(comparison: ComparedRuns) -> list[Record]:
    """One for each exact optimum, and one for each seed of each learner, whose settings are JSON text."""
    return [
        {"model": comparison.model.name} | record | {"settings": record["settings"] and json.dumps(record["settings"])}
        for record in _all_results(comparison)
    ]


def curve_records(comparison: ComparedRuns) -> list[Record]:
    return [
        {"policy": row.name, "seed": result.run.seed}
        | point._asdict()
        | {"goal": goal_text(comparison.model, group.goal)}
        | _distance_record(group, point)
        for group, row, result in _results(comparison)
        if result.run
        for point in result.curve
    ]


def _distance_record(group: Group, point: CurvePoint) -> Record:
    gap = group.gap_at(point)
    return {"gap": gap and gap.value, "gap_method": gap and gap.method, "violation": group.violation_at(point)}


def _all_results(comparison: ComparedRuns) -> list[Record]:
    """A run that failed has no figures, and its cause as its `failure`."""
    records = [_result_record(comparison, *place) for place in _results(comparison)]
    records += [
        {
            "policy": trial.algorithm,
            "seed": trial.seed,
            "goal": goal_text(comparison.model, trial.goal),
            "failure": reason,
        }
        for group in comparison.groups
        for trial, reason in group.failures
    ]
    columns = [*(name for name in records[0] if name not in _LAST), *_LAST]
    return [{name: record.get(name) for name in columns} for record in records]


def _results(comparison: ComparedRuns) -> Iterator[tuple[Group, ComparisonRow, Result]]:
    return ((group, row, result) for group in comparison.groups for row in group.rows for result in row.results)


def _result_record(comparison: ComparedRuns, group: Group, row: ComparisonRow, result: Result) -> Record:
    return (
        {"policy": row.name, "seed": result.run.seed if result.run else None}
        | comparison.figures(result)
        | record_of(result.grade, "risk", "feasible", "optimum", "end_probability")
        | record_of(result.run or group.optimum, "nu", "lam")
        | {"goal": goal_text(comparison.model, group.goal)}
        | (record_of(result.run, "version", "settings") if result.run else {"version": __version__, "settings": None})
        | _certainty_record(comparison, result)
        | ending_record(result.grade.measured)
    )


def _certainty_record(comparison: ComparedRuns, result: Result) -> Record:
    """How each figure is known, and between which ends."""
    grade = result.grade
    record = record_of(grade, "method", "stopped_short")
    known = {name: (reading.method, reading.bounds) for name, reading in comparison.readings(result).items()}
    beside = {"optimum": (grade.optimum_method, grade.optimum_bounds), "gap": (grade.gap_method, grade.gap_bounds)}
    if violation := result.violation:
        beside["violation"] = violation.method, violation.bounds
    for name, (method, bounds) in (known | beside).items():
        low, high = finite_ends(bounds) if bounds else (None, None)
        record |= {f"{name}_method": bounds and method, f"{name}_low": low, f"{name}_high": high}
    return record
