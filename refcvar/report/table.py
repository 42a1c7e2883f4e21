"""The table of a comparison."""

import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from rich import box
from rich.table import Table

from dp.goals import Neutral
from refcvar.comparison import Comparison, Group, Row
from refcvar.grading import infeasibility
from refcvar.report.text import Facts, facts_text, rendered

HEADINGS = {"var": "VaR", "cvar": "CVaR", "tail_probability": "P(tail)"}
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
        if group.optimum.status == "infeasible":
            text += f"\ninfeasible: {infeasibility(group.goal, group.optimum.best_risk)}"
        facts.append((group.kind, text))
    if comparison.paper:
        facts.append(("sizes", "the paper's, where no option changes them"))
    return facts


def _notes(comparison: Comparison) -> str:
    notes = "Figures come from exact evaluation, not from sampling. The gap is how much worse the mean is than the "
    notes += "optimum of the same block"
    notes += (
        "; only a policy that breaks its bound can have a negative gap."
        if len(comparison.groups) > 1
        else ". The constrained learners run only under a CVaR or chance goal."
    )
    if comparison.seeds > 1:
        notes += f" A learner's row has each column's median over {comparison.seeds} seeds, then its min and max."
    return notes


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

    def cells(summary: Callable[[Any], float]) -> list[str]:
        columns = ([seed[column] for seed in seeds] for column in formats)
        return [
            "-" if None in values else show(summary(values))
            for values, show in zip(columns, formats.values(), strict=True)
        ]

    yield [row.name, *cells(statistics.median), _feasibility(group, row)]
    if len(seeds) > 1:
        yield ["  min", *cells(min), ""]
        yield ["  max", *cells(max), ""]


def _feasibility(group: Group, row: Row) -> str:
    if isinstance(group.goal, Neutral):
        return "-"
    met = sum(result.grade.feasible for result in row.results)
    return f"{met} of {len(row.results)}" if len(row.results) > 1 else "yes" if met else "NO"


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
        return lambda figure: f"{figure:.{SIGNIFICANT_DIGITS}g}"
    places = max(0, SIGNIFICANT_DIGITS - math.floor(math.log10(largest or 1)))
    # A figure too small for the column is not passed off as zero.
    return lambda figure: f"{figure:.0e}" if 0 < abs(figure) <= 0.5 * 10**-places else f"{figure + 0.0:.{places}f}"


def short_count(count: float) -> str:
    """20,000,000 is 20M."""
    rounded = float(f"{count:.3g}")
    size, suffix = next((unit for unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if rounded >= unit[0]), (1, ""))
    return f"{rounded / size:g}{suffix}"
