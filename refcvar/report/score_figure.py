"""Score against simulator steps: a panel for each problem and goal."""

import math
import textwrap

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from refcvar.grading.figure import weakest
from refcvar.report.score_panels import Panel, ScoredRuns, ScoreLine
from refcvar.report.style import COLUMN, NOTE, PAGE, Pen, drawable, goal_name, new_figure, panel_grid, pens, spread_text
from refcvar.report.tables import short_count
from refcvar.simulators import observed

FLOOR = 1e-4


def draw(board: ScoredRuns, only: Panel | None = None, *, shown: bool = False) -> Figure:
    panels = [only] if only else board.panels
    count = len(panels)
    width, lines = PAGE if count > 1 else COLUMN, [2] * (count // 2) + [1] * (count % 2)
    figure = new_figure(width, 1.8 * len(lines) + 0.9, shown=shown)
    entries: dict[str, Artist] = {}
    for panel, axes in zip(panels, panel_grid(figure, lines), strict=True):
        entries |= _panel(axes, board, panel)
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=5 if count > 1 else 2)
    note = f"{spread_text(board.seeds).capitalize()}. A run that failed, or may never end, has no point."
    figure.supxlabel(textwrap.fill(note, int(18 * width)), color=NOTE)
    return figure


def draw_one(axes: Axes, board: ScoredRuns, panel: Panel) -> None:
    entries = _panel(axes, board, panel)
    axes.set_xlabel(axes.get_xlabel() + f" ({spread_text(board.seeds)})" * (board.seeds > 1))
    axes.legend(entries.values(), entries.keys(), fontsize="small", frameon=True, edgecolor="none")


def _panel(axes: Axes, board: ScoredRuns, panel: Panel) -> dict[str, Artist]:
    """Returns the lines by their names."""
    budgets, pen = board.budgets, pens(line.name for one in board.panels for line in one.lines)
    spreads = [spread for line in panel.lines for budget in budgets if (spread := line.spread(budget))]
    top = 1.5 * max([1, *(score for spread in spreads for score in spread[:3] if math.isfinite(score))])
    axes.set(xscale="log", xlim=(budgets[0] / 1.3, budgets[-1] * 1.3), xlabel="simulator steps")
    axes.set(yscale="log", ylim=(FLOOR / 1.5, top), ylabel="score (lower is better)")
    axes.set_xticks(budgets, map(short_count, budgets))
    ticks = 10.0 ** np.arange(round(math.log10(FLOOR)), math.log10(top))
    axes.set_yticks(ticks, [f"≤{FLOOR:g}", *(f"{tick:g}" for tick in ticks[1:])])
    axes.minorticks_off()
    axes.grid(axis="y", color="#dddddd", linewidth=0.4)
    axes.set_axisbelow(True)
    method = weakest(spread.method for spread in spreads)
    title = f"{drawable(observed.title(panel.yardstick.model))}{f' ({method})' * (method != 'exact')}"
    axes.set_title(f"{title}\n{goal_name(panel.goal_text)}", loc="left")
    lines = (_line(axes, line, budgets, pen[line.name]) for line in panel.lines)
    return {str(line.get_label()): line for line in lines}


def _line(axes: Axes, line: ScoreLine, budgets: tuple[int, ...], pen: Pen) -> Artist:
    spreads = [spread[:3] if (spread := line.spread(budget)) else (np.nan,) * 3 for budget in budgets]
    median, least, most = np.where(np.isinf(spreads), np.nan, np.maximum(spreads, FLOOR)).T
    axes.fill_between(budgets, least, most, color=pen.colour, alpha=0.13, linewidth=0)
    axes.vlines(budgets, least, most, color=pen.colour, linewidth=0.6)
    label = drawable(line.name, 30) + " (baseline)" * line.baseline
    return axes.plot(budgets, median, linestyle=":" if line.baseline else "-", label=label, **pen.line)[0]
