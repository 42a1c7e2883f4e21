"""Score against simulator steps: a row for each problem, and a panel for each of its goals."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from refcvar.grading.figure import weakest
from refcvar.learners import ALGORITHMS
from refcvar.report.comparison import short_count
from refcvar.report.scoreboard import Panel, Scoreboard, ScoreLine
from refcvar.report.style import colour, drawable
from refcvar.simulators import observed

FLOOR = 1e-4


def draw(board: Scoreboard) -> Figure:
    rows = [list(panels) for _, panels in itertools.groupby(board.panels, lambda panel: id(panel.yardstick.model))]
    figure = Figure(figsize=(10, 2.9 * len(rows) + 1.3), layout="constrained")
    spread = f"median and range over {board.seeds} seeds" if board.seeds > 1 else "one seed"
    figure.suptitle(f"Score against simulator steps: {spread}", fontweight="bold")
    for panels, row in zip(rows, figure.subplots(len(rows), 2, sharey="row", squeeze=False), strict=True):
        for panel, axes in zip(panels, row, strict=False):
            _panel(axes, panel, board.budgets)
        row[0].set(ylabel="score (lower is better)", ylim=(FLOOR / 1.5, max(2, 1.5 * max(a.dataLim.y1 for a in row))))
        for axes in row[len(panels) :]:
            axes.remove()
    drawn = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    note = f"Scores under {FLOOR:g} are drawn at {FLOOR:g}. A run that was refused, or may never end, has no point."
    labels = sorted(drawn, key=lambda label: list(ALGORITHMS).index(label.split()[0]))
    figure.legend(
        [drawn[label] for label in labels], labels, loc="outside lower center", ncols=5, title=note, title_fontsize=9
    )
    return figure


def _panel(axes: Axes, panel: Panel, budgets: tuple[int, ...]) -> None:
    axes.set(xscale="log", yscale="log", xlabel="simulator steps", xlim=(budgets[0] / 1.3, budgets[-1] * 1.3))
    axes.set_ylim(FLOOR, 1)  # A log axis needs limits even if every run is missing.
    for line in panel.lines:
        _line(axes, line, budgets)
    method = weakest(spread.method for line in panel.lines for budget in budgets if (spread := line.spread(budget)))
    problem = observed.title(panel.yardstick.model)
    title = f"{drawable(problem)}: {drawable(panel.goal_text).removeprefix('best mean with ')}"
    axes.set_title(title + ("" if method == "exact" else f" ({method})"), loc="left")
    axes.set_xticks(budgets, map(short_count, budgets))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.grid(axis="y", color="#e4e4e4")
    axes.set_axisbelow(True)


def _line(axes: Axes, line: ScoreLine, budgets: tuple[int, ...]) -> None:
    spreads = [spread[:3] if (spread := line.spread(budget)) else (np.nan,) * 3 for budget in budgets]
    median, least, most = np.where(np.isinf(spreads), np.nan, np.maximum(spreads, FLOOR)).T
    ink, papers = colour(line.name), ALGORITHMS[line.name].from_paper
    axes.fill_between(budgets, least, most, color=ink, alpha=0.13, linewidth=0)
    axes.vlines(budgets, least, most, color=ink, alpha=0.5, linewidth=1)
    axes.plot(
        budgets, median, color=ink, linestyle=":" if line.baseline else "-", linewidth=1.3 if papers else 2.2,
        marker="o" if papers else "s", markersize=4, label=line.name + " (baseline)" * line.baseline,
    )  # fmt: skip
