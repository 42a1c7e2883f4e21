"""Learning curves against the optima: regret and violation first, and then the running means of `lam` and `nu`."""

import math
import textwrap
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from dp.errors import InputError
from dp.goals import Requirement
from dp.numerics.arrays import Floats
from dp.numerics.exact import exact
from refcvar.grading.figure import Method, weakest
from refcvar.report.rows import ComparedRuns, ComparisonRow, Group
from refcvar.report.runs import CurvePoint
from refcvar.report.seeds import Band, Curve, over_seeds
from refcvar.report.style import (
    COLUMN,
    EXACT,
    NOTE,
    PAGE,
    Pen,
    drawable,
    goal_title,
    new_figure,
    panel_grid,
    pens,
    spread_text,
)
from refcvar.report.tables import short_count

Quantity = Literal["regret", "violation", "lam", "nu", "mean", "risk"]
Panel = tuple[Group, Quantity]
_DISTANCES, _AVERAGED = ("regret", "violation"), {"lam": "λ", "nu": "\N{GREEK SMALL LETTER NU}"}
_ACROSS, _MOST_DECADES, _MARKERS = 4, 5, 5


def draw(comparison: ComparedRuns, goal: str | None = None, *, shown: bool = False) -> Figure | None:
    """Every panel that has a curve, of one goal or of all. None if there is none."""
    lines = _packed([[(group, one) for one in _leading(group)] for group in _groups(comparison, goal)])
    return arranged(comparison, lines, shown=shown) if lines else None


def arranged(comparison: ComparedRuns, lines: list[list[Panel]], *, shown: bool) -> Figure:
    """As wide as a page, or as a column for one panel."""
    panels = [panel for line in lines for panel in line]
    width = PAGE if len(panels) > 1 else COLUMN
    entries, across = _entries(comparison, panels), 3 if width == COLUMN else 5
    across = across if max(map(len, entries)) < 19 else (across + 1) // 2 - (width == COLUMN)
    note = textwrap.fill(_note(comparison, panels), int(19 * width))
    below = 0.17 * math.ceil(len(entries) / across) + 0.12 * len(note.splitlines())
    figure = new_figure(width, 1.85 * len(lines) + below + 0.2, shown=shown)
    for axes, (group, quantity) in zip(panel_grid(figure, list(map(len, lines))), panels, strict=True):
        _panel(axes, comparison, group, quantity)
        if len(panels) == 1 or quantity == _leading(group)[0]:
            room = int(13 * width * len(_leading(group)) / _ACROSS)  # Its panels are at least this wide.
            axes.set_title(textwrap.fill(goal_title(group), room if len(panels) > 1 else 40), loc="left", size=9)
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=across)
    figure.supxlabel(note, color=NOTE)
    return figure


def draw_one(axes: Axes, comparison: ComparedRuns, panel: Panel) -> None:
    _panel(axes, comparison, *panel)
    entries, spread = _entries(comparison, [panel]), spread_text(comparison.seeds)
    axes.set_title(goal_title(panel[0]), loc="left")
    axes.set_xlabel(axes.get_xlabel() + f" ({spread})" * (comparison.seeds > 1))
    axes.legend(entries.values(), entries.keys(), fontsize="small", frameon=True, edgecolor="none")


def chosen_panel(comparison: ComparedRuns, goal: str | None, quantity: Quantity | None) -> Panel:
    """By default the leading quantity, of the first goal that has it. Goals with a bound come first."""
    if quantity not in (None, *get_args(Quantity)):
        raise InputError(f"there is no quantity {quantity!r}; choose from {', '.join(get_args(Quantity))}")
    for group in _groups(comparison, goal):
        for one in [quantity] if quantity else _leading(group):
            if _has(group, one):
                return group, one
    raise InputError(
        f"no learner has a curve{f' of {quantity}' * bool(quantity)} to plot; print the comparison to see its runs"
    )


def _groups(comparison: ComparedRuns, goal: str | None) -> list[Group]:
    groups = [group for group in comparison.groups if goal is None or str(goal).lower() == group.kind.lower()]
    if not groups:
        raise InputError(f"there is no goal {goal!r}; choose from {', '.join(one.kind for one in comparison.groups)}")
    return sorted(groups, key=lambda group: not isinstance(group.goal, Requirement))


def _leading(group: Group) -> list[Quantity]:
    """Where there is no optimum, the mean stands in for the regret."""
    wanted: list[Quantity] = ["mean" if group.optimal.grade.unsolved else "regret", "violation", "lam", "nu"]
    return [quantity for quantity in wanted if _has(group, quantity)]


def _packed(goals: list[list[Panel]]) -> list[list[Panel]]:
    """A goal's panels stay on one line."""
    lines: list[list[Panel]] = []
    for panels in filter(None, goals):
        if lines and len(lines[-1]) + len(panels) <= _ACROSS:
            lines[-1] += panels
        else:
            lines.append(panels)
    return lines


def _has(group: Group, quantity: Quantity) -> bool:
    points = (point for row in group.learners for result in row.results for point in result.curve)
    return any(_value(group, point, quantity) is not None for point in points)


def _value(group: Group, point: CurvePoint, quantity: Quantity) -> float | None:
    if quantity == "regret":
        return gap.value if (gap := group.gap_at(point)) else None
    return group.violation_at(point) if quantity == "violation" else getattr(point, quantity)


def _band(group: Group, row: ComparisonRow, quantity: Quantity) -> Band | None:
    curves = []
    for result in row.results:
        points = [(point.steps, x) for point in result.curve if (x := _value(group, point, quantity)) is not None]
        if points:
            curve = Curve(*np.array(points, float).T)
            curves.append(curve.running_mean() if quantity in _AVERAGED else curve)
    return over_seeds(curves) if curves else None


def _pens(comparison: ComparedRuns) -> dict[str, Pen]:
    return pens(row.name for group in comparison.groups for row in group.learners)


def _panel(axes: Axes, comparison: ComparedRuns, group: Group, quantity: Quantity) -> None:
    bands = {row.name: band for row in group.learners if (band := _band(group, row, quantity))}
    drawn = np.concatenate([np.r_[band[1:]] for band in (_shown(band) for band in bands.values())])
    _step_axis(axes, np.concatenate([band.steps for band in bands.values()]))
    target = _target(group, quantity)
    if quantity in _DISTANCES:
        _distance_axis(axes, drawn[np.isfinite(drawn)], [band.median[-1] for band in bands.values()])
    elif quantity == "lam" and target and drawn.max() > 20 * target:
        _distance_axis(axes, drawn, [target / 2])
    else:
        axes.locator_params(axis="y", nbins=5)
        axes.margins(y=0.08)  # Without this, a level line can fall on the frame.
    for name, band in bands.items():
        _line(axes, _shown(band), _pens(comparison)[name], drawable(name))
    if target is not None:
        axes.axhline(target, color=EXACT, linestyle="--", linewidth=0.8, zorder=1.5 if quantity in _DISTANCES else 3)
    if np.isinf(drawn).any():
        axes.text(
            1,
            1,
            "no point where it may never end",
            transform=axes.transAxes,
            ha="right",
            va="top",
            size="x-small",
            color=NOTE,
        )
    axes.set_ylabel(_name(group, quantity))


def _shown(band: Band) -> Band:
    """A log axis has no step 0. A learner that took no step keeps its one point, to be drawn as a level."""
    kept = band.steps > 0
    return Band(*(column[kept] for column in band)) if kept.any() else band


def _line(axes: Axes, band: Band, pen: Pen, label: str) -> None:
    steps, median, least, most = (np.where(np.isinf(column), np.nan, column) for column in band)
    if not steps[-1]:
        axes.axhline(median[-1], color=pen.colour, linestyle=":", label=label)
        return
    # Markers are spaced along the log axis, and the result always has one.
    marked = np.unique(np.searchsorted(steps, np.geomspace(steps[0], steps[-1], _MARKERS)).clip(max=len(steps) - 1))
    axes.plot(steps, median, markevery=marked.tolist(), label=label, **pen.line)
    axes.fill_between(steps, least, most, color=pen.colour, alpha=0.13, linewidth=0)
    axes.vlines(steps[-1], least[-1], most[-1], color=pen.colour, linewidth=0.6)


def _step_axis(axes: Axes, steps: Floats) -> None:
    taken = steps[steps > 0] if steps.any() else np.ones(1)
    first, last = taken.min() / 1.25, taken.max() * 1.25
    axes.set(xscale="log", xlim=(first, last), xlabel="simulator steps")
    decades = 10.0 ** np.arange(math.floor(math.log10(first)), math.ceil(math.log10(last)) + 1)
    for multiples in ([1], [1, 3], [1, 2, 5], range(1, 10)):
        if len(ticks := [tick for tick in np.outer(decades, multiples).flat if first <= tick <= last]) > 1:
            break
    ticks = ticks[:: -math.ceil(len(ticks) / 4)]
    axes.set_xticks(ticks, map(short_count, ticks))
    axes.xaxis.set_minor_locator(NullLocator())


def _distance_axis(axes: Axes, values: Floats, results: Sequence[float]) -> None:
    """Logarithmic on each side of 0, and linear up to the first tick, so that every value is drawn where it is.

    It goes down far enough to tell the `results` apart, and not for a curve that only passes near 0.
    """
    sizes = np.abs(values[values != 0]) if values.any() else np.ones(1)
    top = math.floor(math.log10(sizes.max()))
    smallest = min([max(sizes.min(), sizes.max() / 100), *(abs(result) for result in results if result)])
    first = max(math.floor(math.log10(smallest)), top - _MOST_DECADES + 1)
    linear, (least, most) = 10.0**first, (values.min(initial=0), values.max(initial=0))
    axes.set_yscale("symlog", linthresh=linear, linscale=0.8 if least < 0 or top - first > 2 else 0.45)
    low, high = min(1.6 * least, -linear if least < 0 else -0.2 * linear), max(1.6 * most, 1.2 * linear)
    powers = 10.0 ** np.arange(first, top + 2)
    ticks = [tick for tick in (*-powers, 0.0, *powers) if low <= tick <= high]
    axes.set_yticks(ticks, [_power_text(tick, is_plain=first >= -2 and top <= 2) for tick in ticks])
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set_ylim(low, high)
    axes.grid(axis="y", color="#dddddd", linewidth=0.4)
    axes.set_axisbelow(True)


def _power_text(tick: float, *, is_plain: bool) -> str:
    size = f"{abs(tick):g}"
    if tick and not is_plain:
        size = "10" + str(round(math.log10(abs(tick)))).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return "\N{MINUS SIGN}" * bool(tick < 0) + size


def _target(group: Group, quantity: Quantity) -> float | None:
    if quantity == "risk" and isinstance(group.goal, Requirement):
        return float(exact(group.goal.bound))
    if group.optimal.grade.unsolved:
        return 0.0 if quantity == "violation" else None
    return 0.0 if quantity in _DISTANCES else getattr(group.optimum, quantity)


def _name(group: Group, quantity: Quantity) -> str:
    if quantity in _AVERAGED:
        return f"running mean of {_AVERAGED[quantity]}"
    if quantity == "risk" and isinstance(group.goal, Requirement):
        return group.goal.term("", 1).name
    return quantity


def _entries(comparison: ComparedRuns, panels: Sequence[Panel]) -> dict[str, Artist]:
    """The legend. A learner's name says if any point of its curves is not exact."""
    methods: dict[str, list[Method]] = {}
    for group, quantity in panels:
        for row in (row for row in group.learners if _band(group, row, quantity)):
            methods.setdefault(row.name, []).extend(point.method for one in row.results for point in one.curve)
    entries: dict[str, Artist] = {}
    for name, pen in _pens(comparison).items():
        if name in methods:
            remark = {"exact": "", "bounded": " (risk bounded)", "estimated": " (estimated)"}[weakest(methods[name])]
            entries[drawable(name, 30) + remark] = Line2D([], [], **pen.line)
    if targets := [panel for panel in panels if _target(*panel) is not None]:
        is_bound = all(quantity in ("risk", "violation") for _, quantity in targets)
        bracketed = any(not group.optimum.exact for group, _ in targets)
        name = "the bound" if is_bound else "the optimum" + " (approximate)" * bracketed
        entries[name] = Line2D([], [], color=EXACT, linestyle="--", linewidth=0.8)
    return entries


def _note(comparison: ComparedRuns, panels: Sequence[Panel]) -> str:
    failed = sum(len(group.failures) for group in dict.fromkeys(group for group, _ in panels))
    note = f"{drawable(comparison.model.name)}: {spread_text(comparison.seeds)}"
    note += f", without {failed} failed run{'s' * (failed > 1)}." if failed else "."
    note += " Log axes are linear from 0 to the next tick."
    gaps = [
        (group, band.least.min())
        for group, one in panels
        for row in group.learners
        if one == "regret" and (band := _band(group, row, one))
    ]
    if below := [group for group, least in gaps if least < 0]:
        points = (point for group in below for row in group.learners for one in row.results for point in one.curve)
        sure = all(group.optimum.exact for group in below) and all(point.method == "exact" for point in points)
        note += " Regret is negative only past the bound" + ("." if sure else ", or by an inexact figure's error.")
    return note
