"""The picture of a frontier."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dp.frontier import TradeOff
from refcvar.report.frontier_records import is_the_papers, method_name, objective_name, risk_title, rows
from refcvar.report.style import BLUE, BOUND, COLUMN, EXACT, GREEN, ORANGE, drawable, new_figure


def draw(frontier: TradeOff, *, shown: bool = False) -> Figure:
    figure = new_figure(COLUMN, 2.6, shown=shown)
    paint(figure.subplots(), frontier)
    return figure


def paint(axes: Axes, frontier: TradeOff) -> None:
    feasible = [row for row in rows(frontier) if row["mean"] is not None]
    if frontier.least and frontier.slack:
        _draw_exact(axes, feasible)
        # The sizes differ, so that both show where the frontier is a single point.
        ends = (frontier.least, "s", BLUE, 6, "feasible"), (frontier.slack, "D", GREEN, 4, "slack")
        for point, marker, ink, size, name in ends:
            axes.plot(
                [point.bound],
                [point.mean or 0],
                marker,
                color=ink,
                markersize=size,
                label=f"{name} from {point.bound:.4g}",
            )
    else:
        _draw_brackets(axes, frontier, feasible)
    if marked := frontier.marked:
        label = f"the goal's bound, {marked.bound:.4g}" + f" ({marked.status})" * (marked.mean is None)
        axes.axvline(marked.bound, color=BOUND, alpha=0.35, linewidth=2, zorder=1, label=label)
    total = f" total {'cost' if frontier.model.objective_sign > 0 else 'reward'}" * is_the_papers(frontier)
    axes.set(
        xlabel=f"bound on {drawable(risk_title(frontier))}", ylabel=f"best {drawable(objective_name(frontier))}{total}"
    )
    axes.set_title(f"{drawable(frontier.model.name)}: the frontier ({method_name(frontier)})", loc="left")
    axes.legend(loc="best", fontsize="small")


def _draw_exact(axes: Axes, feasible: list[dict[str, Any]]) -> None:
    path, jumps = [], [row for row in feasible if row["kind"] == "jump"]
    for row in feasible:
        if row["kind"] == "jump":  # The line runs up to the limit, and breaks there.
            path += [(row["bound"], row["limit"]), (math.nan, math.nan)]
        path.append((row["bound"], row["mean"]))
    axes.plot(*zip(*path, strict=True), color=EXACT, linewidth=1.2, label="optimum")
    axes.plot(*_columns(feasible, "bound", "dual"), "--", color=ORANGE, linewidth=1.2, label="Lagrangian dual")
    if jumps:
        bound, limit, mean = _columns(jumps, "bound", "limit", "mean")
        axes.vlines(bound, limit, mean, color=EXACT, linestyle=":", linewidth=1)
        axes.plot(bound, limit, "o", color=EXACT, markerfacecolor="white", markersize=3, markeredgewidth=0.6)
        axes.plot(bound, mean, "o", color=EXACT, markersize=3, label="jump: the filled end is attained")


def _draw_brackets(axes: Axes, frontier: TradeOff, feasible: list[dict[str, Any]]) -> None:
    """The points are not joined: the optimum may jump between them."""
    bound, lower, upper = _columns(feasible, "bound", "lower", "upper")
    axes.vlines(bound, lower, upper, color=EXACT, linewidth=1.2)
    axes.plot(bound * 2, lower + upper, "_", color=EXACT, markersize=10, label="brackets on the optimum")
    axes.axvspan(*frontier.least_bounds, color=BLUE, alpha=0.5, label="least feasible bound")
    axes.use_sticky_edges = False


def _columns(records: list[dict[str, Any]], *names: str) -> list[list[float]]:
    return [[record[name] for record in records] for name in names]
