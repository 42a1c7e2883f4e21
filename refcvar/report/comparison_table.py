"""The table of a comparison."""

import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from dp.goals import Neutral
from refcvar.grading.figure import Method, weakest
from refcvar.grading.wording import ASSUMPTION, STOPPED_SHORT, bracket_text, why_unsolved
from refcvar.report.rows import ComparedRuns, ComparisonRow, Group
from refcvar.report.runs import goal_text
from refcvar.report.tables import MARKS, Line, Table, failure_notes, short_count
from refcvar.report.text import Facts

HEADINGS = {"var": "VaR", "cvar": "CVaR", "tail_probability": "P(tail)"}
INEXACT_NOTES = (
    "A figure with * is bounded: a risk is the worse end of a guaranteed bracket, and a gap is measured from the "
    "solver's policy, which a feasible policy may beat within the optimum's bracket. A figure with ~ is estimated by "
    "rollouts. The others are exact. Under feasible, ? means that the bracket or 95% interval holds the bound. The CSV "
    "and JSON have every range."
)
SIGNIFICANT_DIGITS = 4

Format = Callable[[float], str]


def comparison_table(comparison: ComparedRuns) -> Table:
    formats = _formats(comparison)
    headings = ["policy", *(HEADINGS.get(column, column) for column in formats), "feasible"]
    blocks = [list(_block(comparison, group, formats)) for group in comparison.groups]
    failures = failure_notes(one for group in comparison.groups for one in group.failures)
    return Table(_heading(comparison), headings, blocks, [_notes(comparison), *failures])


def _block(comparison: ComparedRuns, group: Group, formats: dict[str, Format]) -> Iterator[Line]:
    for row in group.rows:
        yield from _lines(comparison, group, row, formats)
    names = dict.fromkeys(one.trial.algorithm for one in group.failures)
    for name in (name for name in names if all(name != row.name for row in group.learners)):
        yield Line(name, ["-"] * len(formats) + ["failed"])


def _heading(comparison: ComparedRuns) -> Facts:
    facts = [("model", comparison.model.describe())]
    for group in comparison.groups:
        text = goal_text(comparison.model, group.goal) + (f" ({group.origin})" if group.origin else "")
        best = group.optimum
        if best.lower is None or best.upper is None:
            text += f"\n{best.status}: {why_unsolved(best)}"
        elif not best.exact:
            text += f"\nbounded: the best mean lies in {bracket_text((best.lower, best.upper))}"
        if best.stopped_short:
            text += f"\n{STOPPED_SHORT}"
        facts.append((group.kind, text))
    if comparison.paper:
        facts.append(("sizes", "the paper's, where no option changes them"))
    return facts


def _notes(comparison: ComparedRuns) -> str:
    rows = [row for group in comparison.groups for row in group.rows]
    exact = all(set(_methods(comparison, row).values()) == {"exact"} for row in rows)
    notes = "Figures come from exact evaluation, not from sampling." if exact else INEXACT_NOTES
    notes += " The gap is how much worse the mean is than the optimum of the same block"
    if len(comparison.groups) == 1:
        notes += ". The paper's constrained learners run only under a CVaR or chance goal."
    else:
        notes += "; only a policy that breaks its bound can have a negative gap." if exact else "."
    if any(result.violation for row in rows for result in row.results):
        notes += " The violation is how far the block's own risk is past its bound."
    if short := [row.name for row in rows if _stopped_short(comparison, row)]:
        notes += f" For a risk of {', '.join(short)}, {STOPPED_SHORT}."
    measured = [(row.name, result.grade.measured) for row in rows for result in row.results]
    if unending := dict.fromkeys(name for name, one in measured if one.unending):
        notes += f" A policy of {', '.join(unending)} may never end: that counts as infinitely bad."
    if any(one.assumption for _, one in measured):
        notes += f" The estimates assume {ASSUMPTION}."
    if comparison.seeds > 1:
        notes += f" A learner's row has each column's median over {comparison.seeds} seeds, then its min and max."
        notes += " A run that failed is left out of these." * any(group.failures for group in comparison.groups)
    return notes


def _methods(comparison: ComparedRuns, row: ComparisonRow) -> dict[str, Method]:
    """For the columns that need not be exact, the weakest method of any seed."""
    seeds = [comparison.readings(result) for result in row.results]
    gap = weakest(result.grade.gap_method or "exact" for result in row.results)
    violation = weakest(result.violation.method for result in row.results if result.violation)
    methods = {column: weakest(seed[column].method for seed in seeds) for column in seeds[0]}
    return methods | {"gap": gap, "violation": violation}


def _stopped_short(comparison: ComparedRuns, row: ComparisonRow) -> bool:
    return any(reading.stopped_short for result in row.results for reading in comparison.readings(result).values())


def _lines(comparison: ComparedRuns, group: Group, row: ComparisonRow, formats: dict[str, Format]) -> Iterator[Line]:
    seeds = [comparison.figures(result) for result in row.results]
    methods = _methods(comparison, row)

    def cells(summary: Callable[[Any], float]) -> list[str]:
        columns = {column: [seed[column] for seed in seeds] for column in formats}
        return [
            "-" if None in values else MARKS[methods.get(column, "exact")] + formats[column](summary(values))
            for column, values in columns.items()
        ]

    yield Line(row.name, [*cells(statistics.median), _feasibility(group, row)])
    if len(seeds) > 1:
        yield Line("min", [*cells(min), ""], is_detail=True)
        yield Line("max", [*cells(max), ""], is_detail=True)


def _feasibility(group: Group, row: ComparisonRow) -> str:
    failed = sum(one.trial.algorithm == row.name for one in group.failures)
    return _verdicts(group, row) + f", {failed} failed" * bool(failed)


def _verdicts(group: Group, row: ComparisonRow) -> str:
    if isinstance(group.goal, Neutral) and not any(result.grade.measured.unending for result in row.results):
        return "-"
    verdicts = [result.grade.feasible for result in row.results]
    mark = MARKS["estimated"] * any(result.grade.method == "estimated" for result in row.results)
    if len(verdicts) == 1:
        return {True: f"{mark}yes", False: f"{mark}NO", None: "?"}[verdicts[0]]
    return f"{mark}{verdicts.count(True)} of {len(verdicts)}" + (f", {verdicts.count(None)}?" * (None in verdicts))


def _formats(comparison: ComparedRuns) -> dict[str, Format]:
    """One format for each column, so that decimal points line up. Columns in the same units share theirs."""
    figures = [comparison.figures(row.typical) for group in comparison.groups for row in group.rows]

    def fitting(*columns: str) -> Format:
        sizes = (abs(figure.get(column) or 0) for figure in figures for column in columns)
        return _fixed_point(max(filter(math.isfinite, sizes)))

    objective, constraint = fitting("mean", "std"), fitting("var", "cvar")
    formats = {"var": constraint, "cvar": constraint, "tail_probability": _fixed_point(1), "steps": short_count}
    formats["violation"] = "{:.3g}".format  # Its size is the point, however small.
    return {column: formats.get(column, objective) for column in figures[0]}


def _fixed_point(largest: float) -> Format:
    if largest and not 1e-2 <= largest < 1e7:
        return lambda figure: f"{figure + 0.0:.{SIGNIFICANT_DIGITS}g}"
    places = max(0, SIGNIFICANT_DIGITS - math.floor(math.log10(largest or 1)))
    # A figure too small for the column is not passed off as zero.
    return lambda figure: f"{figure:.0e}" if 0 < abs(figure) <= 0.5 * 10**-places else f"{figure + 0.0:.{places}f}"
