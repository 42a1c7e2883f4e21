"""Runs beside the optima of their goals, as rows and as a table."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rich import box
from rich.table import Table

from dp.goals import Chance, CVaR, Neutral, PaperGoal
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.policy import Policy
from dp.solution import Solution
from refcvar.grading.figure import Figure, Method, weakest
from refcvar.grading.grade import Grade, graded
from refcvar.grading.wording import ASSUMPTION, STOPPED_SHORT, bracket_text, why_unsolved
from refcvar.report.runs import CurvePoint, RunRecord, RunSummary, goal_text
from refcvar.report.text import Facts, facts_text, rendered

KINDS: dict[type, str] = {Neutral: "neutral", CVaR: "CVaR", Chance: "chance"}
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


@dataclass(frozen=True, eq=False)
class Result:
    """One graded policy. An optimum has no `run` and no `curve`, and a run read from a store has no `policy`."""

    policy: Policy | None
    grade: Grade
    map: Floats | None
    run: RunSummary | None = None
    curve: tuple[CurvePoint, ...] = ()


@dataclass(frozen=True, eq=False)
class ComparisonRow:
    """An optimum with its one result, or a learner with a result for each seed."""

    name: str
    results: tuple[Result, ...]

    @property
    def typical(self) -> Result:
        """The seed with the median mean."""
        return sorted(self.results, key=lambda result: result.grade.mean)[(len(self.results) - 1) // 2]


@dataclass(frozen=True, eq=False)
class Group:
    """One goal, with its optimum and its learners. `origin` says how the goal was derived, if it was."""

    goal: PaperGoal
    optimum: Solution
    origin: str
    optimal: Result
    learners: tuple[ComparisonRow, ...] = ()

    @cached_property
    def exact(self) -> ComparisonRow:
        """The row of the optimum, whose name says if it is only bounded."""
        grade = self.optimal.grade
        return ComparisonRow(f"{'safest' if grade.unsolved else grade.optimum_method} {self.kind}", (self.optimal,))

    @property
    def kind(self) -> str:
        return KINDS[type(self.goal)]

    @property
    def rows(self) -> tuple[ComparisonRow, ...]:
        return self.exact, *self.learners


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Printing it gives the table. `comparison["pg-cvar"]` is a row.

    A learner with two goals has two rows: `comparison["plug-in"]` is the first, and `["plug-in", "chance"]` the other.
    """

    model: Model
    optima: tuple[Group, ...]
    records: tuple[RunRecord, ...]
    seeds: int
    paper: bool = False

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        """Each of the `optima`, with the runs that pursued its goal."""
        return tuple(replace(group, learners=_learner_rows(group, self.records)) for group in self.optima)

    def __getitem__(self, key: str | tuple[str, str]) -> ComparisonRow:
        for group in self.groups:
            for row in group.rows:
                if key in (row.name, (row.name, group.kind)):
                    return row
        raise KeyError(key)

    def readings(self, result: Result) -> dict[str, Figure]:
        """A result under every risk measure of the comparison, whichever goal its policy pursued."""
        measured = result.grade.measured
        goals = [group.goal for group in self.groups]
        return {"mean": measured.mean} | {
            "cvar" if isinstance(goal, CVaR) else "tail_probability": measured.risk(goal)
            for goal in goals
            if isinstance(goal, CVaR | Chance)
        }

    def figures(self, result: Result) -> dict[str, float | None]:
        """The columns of the table."""
        grade = result.grade
        figures: dict[str, float | None] = {"mean": grade.mean, "std": grade.std}
        for goal in (group.goal for group in self.groups):
            if isinstance(goal, CVaR):
                figures["var"] = grade.law.value_at_risk(goal.confidence) if grade.law else None
        figures |= {name: reading.value for name, reading in self.readings(result).items()}
        return figures | {"gap": grade.gap, "steps": result.run.steps if result.run else None}

    def __repr__(self) -> str:
        return "\n\n".join([facts_text(_heading(self)), rendered(_table(self), UNCROPPED), rendered(_notes(self))])


def _learner_rows(group: Group, records: Iterable[RunRecord]) -> tuple[ComparisonRow, ...]:
    results: dict[str, list[Result]] = {}
    for one in (one for one in records if one.trial.goal == group.goal):
        result = Result(one.policy, graded(group.optimum, one.measured), one.map, one.run, one.curve)
        results.setdefault(one.trial.algorithm, []).append(result)
    return tuple(ComparisonRow(name, tuple(own)) for name, own in results.items())


def _heading(comparison: Comparison) -> Facts:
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
    measured = [(row.name, result.grade.measured) for row in rows for result in row.results]
    if unending := dict.fromkeys(name for name, one in measured if one.unending):
        notes += f" A policy of {', '.join(unending)} may never end: that counts as infinitely bad."
    if any(one.assumption for _, one in measured):
        notes += f" The estimates assume {ASSUMPTION}."
    if comparison.seeds > 1:
        notes += f" A learner's row has each column's median over {comparison.seeds} seeds, then its min and max."
    return notes


def _methods(comparison: Comparison, row: ComparisonRow) -> dict[str, Method]:
    """For the columns that need not be exact, the weakest method of any seed."""
    seeds = [comparison.readings(result) for result in row.results]
    gap = weakest(result.grade.gap_method or "exact" for result in row.results)
    return {column: weakest(seed[column].method for seed in seeds) for column in seeds[0]} | {"gap": gap}


def _stopped_short(comparison: Comparison, row: ComparisonRow) -> bool:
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


def _lines(comparison: Comparison, group: Group, row: ComparisonRow, formats: dict[str, Format]) -> Iterator[list[str]]:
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


def _feasibility(group: Group, row: ComparisonRow) -> str:
    if isinstance(group.goal, Neutral) and not any(result.grade.measured.unending for result in row.results):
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
        sizes = (abs(figure.get(column) or 0) for figure in figures for column in columns)
        return _fixed_point(max(filter(math.isfinite, sizes)))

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
