"""Learning curves against the optima: a row for each goal."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dp.goals import Requirement
from dp.numerics.exact import exact
from refcvar.grading.figure import METHODS, Method, weakest
from refcvar.report.comparison import Comparison, ComparisonRow, Group, short_count
from refcvar.report.style import BOUND, EXACT, colour, goal_title, new_figure

QUANTITIES = ("mean", "risk", "lam", "nu")


def draw(comparison: Comparison) -> Figure | None:
    """None if there are no learners."""
    shown = [(group, _quantities(group)) for group in comparison.groups if group.learners]
    if not shown:
        return None
    columns = max(len(quantities) for _, quantities in shown)
    seeds = ", a line for each seed" if comparison.seeds > 1 else ""
    used = {method for group, _ in shown for row in group.learners for method in _methods(row)}
    source = ", ".join(method for method in METHODS if method in used)
    figure = new_figure(comparison, f"learning curves ({source}){seeds}", 3.3 * columns + 1, 2.8 * len(shown))
    for (group, quantities), row in zip(shown, figure.subplots(len(shown), columns, squeeze=False), strict=True):
        for axes, quantity in zip(row, quantities, strict=False):
            _panel(axes, group, quantity)
        for axes in row[len(quantities) :]:
            axes.remove()
        row[0].set_title(goal_title(group), loc="left", fontweight="bold")
        row[0].legend()
    return figure


def _methods(row: ComparisonRow) -> set[Method]:
    return {point.method for result in row.results for point in result.curve}


def _label(row: ComparisonRow) -> str:
    method = weakest(_methods(row))
    return row.name + {"exact": "", "bounded": " (risk bounded)", "estimated": " (estimated)"}[method]


def _quantities(group: Group) -> list[str]:
    points = [point for row in group.learners for point in row.typical.curve]
    return [quantity for quantity in QUANTITIES if any(getattr(point, quantity) is not None for point in points)]


def _panel(axes: Axes, group: Group, quantity: str) -> None:
    for row in group.learners:
        several = len(row.results) > 1
        for result in row.results:
            if points := [point for point in result.curve if getattr(point, quantity) is not None]:
                label = _label(row) if result is row.typical else None
                steps, values = [point.steps for point in points], [getattr(point, quantity) for point in points]
                alpha, width = (0.6, 1.1) if several else (1, 1.6)
                axes.plot(steps, values, color=colour(row.name), alpha=alpha, linewidth=width, label=label)
    if (target := getattr(group.optimum, quantity)) is not None:
        axes.axhline(target, color=EXACT, linestyle="--", linewidth=1, label=group.exact.name)
    drawn = (getattr(point, quantity) for row in group.learners for one in row.results for point in one.curve)
    if any(value is not None and math.isinf(value) for value in drawn):
        axes.set_title("no point where it may never end", loc="right", fontsize="x-small")
    name = quantity
    if quantity == "risk" and isinstance(group.goal, Requirement):
        name = group.goal.term("", 1).name
        bound = axes.axhline(float(exact(group.goal.bound)), color=BOUND, alpha=0.35, linewidth=3, zorder=1)
        axes.legend([bound], ["bound"])
    axes.set(xlabel="simulator steps", ylabel=name)
    axes.margins(y=0.08)  # Without this, a level line can fall on the frame.
    axes.set_xlim(left=0)
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(lambda steps, _: short_count(steps))
