"""The table of a comparison."""

import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from rich import box
from rich.table import Table

from dp.goals import Neutral
from refcvar.experiments.comparison import Comparison, Group, Row
from refcvar.grading.figure import Method, weakest
from refcvar.grading.wording import STOPPED_SHORT, bracket_text, why_unsolved
from refcvar.report.text import Facts, facts_text, rendered

HEADINGS = {"var": "VaR", "cvar": "CVaR", "tail_probability": "P(tail)"}
MARKS = {"exact": "", "bounded": "*", "estimated": "~"}
INEXACT_NOTES = (
    "A figure with * is bounded: a risk is the worse end of a guaranteed bracket, and a gap is measured from the "
    "solver's policy, which a feasible policy may beat within the optimum's bracket. A figure with ~ is estimated by "
    "rollouts. The others are exact. Under feasible, ? means that the bracket or 95% interval holds the bound. The CSV "
    "and JSON have every range."
)
SIGNIFICANT_DIGITS = 4
# Plain hyphens survive any terminal's encoding.
RULES = box.Box("    \n    \n -- \n    \n -- \n    \n    \n    \n", ascii=True)
# Wider than any table, since a narrow terminal had better wrap a line than lose a digit.
UNCROPPED = 1000

Format = Callable[[float], str]


def comparison_text(comparison: Comparison) -> str:
    parts = facts_text(_heading(comparison)), rendered(_table(comparison), UNCROPPED), rendered(_notes(comparison))
    return "\n\n".join(parts)


def _heading(comparison: Comparison) -> Facts:
    facts = [("model", comparison.model.describe())]
    for group in comparison.groups:
        text = group.goal.describe(comparison.model.constraint_sign) + (f" ({group.origin})" if group.origin else "")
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


def _notes(comparison: Comparison) -> str:
    rows = [row for group in comparison.groups for row in group.rows]
    exact = all(set(_methods(comparison, row).values()) == {"exact"} for row in rows)
    notes = "Figures come from exact evaluation, not from sampling." if exact else INEXACT_NOTES
    notes += " The gap is how much worse the mean is than the optimum of the same block"
    if len(comparison.groups) == 1:
        notes += ". The paper's constrained learners run only under a CVaR or chance goal."
    else:
        notes += "; only a policy that breaks its bound can have a negative gap." if exact else "."
    if short := [row.name for row in rows if _stopped_short(comparison, row)]:
        notes += f" For a risk of {', '.join(short)}, {STOPPED_SHORT}."
    if comparison.seeds > 1:
        notes += f" A learner's row has each column's median over {comparison.seeds} seeds, then its min and max."
    return notes


def _methods(comparison: Comparison, row: Row) -> dict[str, Method]:
    """For the columns that need not be exact, the weakest method of any seed."""
    seeds = [comparison.readings(result) for result in row.results]
    gap = weakest(result.grade.gap_method or "exact" for result in row.results)
    return {column: weakest(seed[column].method for seed in seeds) for column in seeds[0]} | {"gap": gap}


def _stopped_short(comparison: Comparison, row: Row) -> bool:
    return any(reading.stopped_short for result in row.results for reading in comparison.readings(result).values())


def _table(comparison: Comparison) -> Table:
    formats = _formats(comparison)
    table = Table(box=RULES, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column("policy")
    for column in formats:
        table.add_column(HEADINGS.get(column, column), justify="right")
    table.add_column("feasible", justify="right")
    for group in comparison.groups:
        for row in group.rows:
            for line in _lines(comparison, group, row, formats):
                table.add_row(*line)
        table.add_section()
    return table


def _lines(comparison: Comparison, group: Group, row: Row, formats: dict[str, Format]) -> Iterator[list[str]]:
    seeds = [comparison.figures(result) for result in row.results]
    methods = _methods(comparison, row)

    def cells(summary: Callable[[Any], float]) -> list[str]:
        columns = {column: [seed[column] for seed in seeds] for column in formats}
        return [
            "-" if None in values else MARKS[methods.get(column, "exact")] + formats[column](summary(values))
            for column, values in columns.items()
        ]

    yield [row.name, *cells(statistics.median), _feasibility(group, row)]
    if len(seeds) > 1:
        yield ["  min", *cells(min), ""]
        yield ["  max", *cells(max), ""]


def _feasibility(group: Group, row: Row) -> str:
    if isinstance(group.goal, Neutral):
        return "-"
    verdicts = [result.grade.feasible for result in row.results]
    mark = MARKS["estimated"] * any(result.grade.method == "estimated" for result in row.results)
    if len(verdicts) == 1:
        return {True: f"{mark}yes", False: f"{mark}NO", None: "?"}[verdicts[0]]
    return f"{mark}{verdicts.count(True)} of {len(verdicts)}" + (f", {verdicts.count(None)}?" * (None in verdicts))


def _formats(comparison: Comparison) -> dict[str, Format]:
    """One format for each column, so that decimal points line up. Columns in the same units share theirs."""
    figures = [comparison.figures(row.typical) for group in comparison.groups for row in group.rows]

    def fitting(*columns: str) -> Format:
        return _fixed_point(max(abs(figure.get(column) or 0) for figure in figures for column in columns))

    objective, constraint = fitting("mean", "std"), fitting("var", "cvar")
    formats = {"var": constraint, "cvar": constraint, "tail_probability": _fixed_point(1), "steps": short_count}
    return {column: formats.get(column, objective) for column in figures[0]}


def _fixed_point(largest: float) -> Format:
    if largest and not 1e-2 <= largest < 1e7:
        return lambda figure: f"{figure + 0.0:.{SIGNIFICANT_DIGITS}g}"
    places = max(0, SIGNIFICANT_DIGITS - math.floor(math.log10(largest or 1)))
    # A figure too small for the column is not passed off as zero.
    return lambda figure: f"{figure:.0e}" if 0 < abs(figure) <= 0.5 * 10**-places else f"{figure + 0.0:.{places}f}"


def short_count(count: float) -> str:
    """20,000,000 is 20M."""
    rounded = float(f"{count:.3g}")
    size, suffix = next((unit for unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if rounded >= unit[0]), (1, ""))
    return f"{rounded / size:g}{suffix}"
