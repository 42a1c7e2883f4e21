"""A comparison as plain records, for JSON and CSV. A figure that does not apply is None."""

import json
from collections.abc import Iterator

from refcvar.report.comparison import Comparison, ComparisonRow, Group, Result
from refcvar.report.records import Record, ending_record, finite_ends, record_of, solution_record
from refcvar.report.runs import goal_text
from refcvar.version import __version__

_OF_THE_MODEL = "model", "fingerprint", "version"


def comparison_record(comparison: Comparison) -> Record:
    solved = solution_record(comparison.groups[0].optimum)
    heading = {name: solved[name] for name in _OF_THE_MODEL}
    optima = {group.kind: _optimum_record(comparison, group) for group in comparison.groups}
    results = [_result_record(comparison, *place) for place in _results(comparison)]
    sizes = record_of(comparison, "seeds", "paper")
    return heading | sizes | {"optima": optima, "results": results}


def _optimum_record(comparison: Comparison, group: Group) -> Record:
    figures = {name: value for name, value in solution_record(group.optimum).items() if name not in _OF_THE_MODEL}
    return figures | {"goal": goal_text(comparison.model, group.goal), "origin": group.origin or None}


def result_records(comparison: Comparison) -> list[Record]:
    """One for each exact optimum, and one for each seed of each learner, whose settings are JSON text."""
    records = (_result_record(comparison, *place) for place in _results(comparison))
    return [
        {"model": comparison.model.name} | record | {"settings": record["settings"] and json.dumps(record["settings"])}
        for record in records
    ]


def curve_records(comparison: Comparison) -> list[Record]:
    return [
        {"policy": row.name, "seed": result.run.seed}
        | point._asdict()
        | {"goal": goal_text(comparison.model, group.goal)}
        for group, row, result in _results(comparison)
        if result.run
        for point in result.curve
    ]


def _results(comparison: Comparison) -> Iterator[tuple[Group, ComparisonRow, Result]]:
    return ((group, row, result) for group in comparison.groups for row in group.rows for result in row.results)


def _result_record(comparison: Comparison, group: Group, row: ComparisonRow, result: Result) -> Record:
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


def _certainty_record(comparison: Comparison, result: Result) -> Record:
    """How each figure is known, and between which ends."""
    grade = result.grade
    record = record_of(grade, "method", "stopped_short")
    known = {name: (reading.method, reading.bounds) for name, reading in comparison.readings(result).items()}
    beside = {"optimum": (grade.optimum_method, grade.optimum_bounds), "gap": (grade.gap_method, grade.gap_bounds)}
    for name, (method, bounds) in (known | beside).items():
        low, high = finite_ends(bounds) if bounds else (None, None)
        record |= {f"{name}_method": bounds and method, f"{name}_low": low, f"{name}_high": high}
    return record
