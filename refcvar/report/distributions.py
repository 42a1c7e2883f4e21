"""The law of the constraint total under each policy: its bulk above, and its bad tail below."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullLocator

from dp.goals import Chance, CVaR
from dp.law import Law, tail_mass
from dp.numerics.arrays import Floats
from dp.numerics.exact import exact
from refcvar.report.rows import ComparedRuns, Group
from refcvar.report.style import BOUND, EXACT, PAGE, drawable, goal_title, new_figure, pens, seed_note, total_name

BINS = 40
FAINTEST = 1e-4


def draw(comparison: ComparedRuns) -> Figure | None:
    """Only exact laws are drawn. None if there are none, as in a risk-neutral comparison or an endless model."""
    groups = comparison.groups
    laws = {row: law for group in groups for row in group.rows if (law := row.typical.grade.law)}
    groups = tuple(group for group in groups if any(row in laws for row in group.rows))
    if not laws:
        return None
    figure = new_figure(PAGE if len(groups) > 1 else 0.6 * PAGE, 4.4)
    figure.suptitle(f"{drawable(comparison.model.name)}: exact distributions{seed_note(comparison)}")
    pen = pens(row.name for group in groups for row in group.learners)
    axes = figure.subplots(2, len(groups), sharex=True, sharey="row", squeeze=False)
    floor = min([FAINTEST, *(mass / 10 for group in groups if (mass := _tail_size(group)))])
    edges = _edges(list(laws.values()), [level for group in groups if (level := _level(group)) is not None], floor)
    for group, (bulk, tail) in zip(groups, axes.T, strict=True):
        for row in (row for row in group.rows if row in laws):
            ink = EXACT if row is group.exact else pen[row.name].colour
            _histogram(bulk, laws[row], edges, drawable(row.name), ink)
            _tail(tail, laws[row], edges, ink)
            if isinstance(group.goal, CVaR):
                cvar = group.goal.risk(laws[row])
                tail.plot(cvar, _tail_size(group), "D", color=ink, markeredgecolor="white", zorder=4)
        _mark_bound(group, bulk, tail)
        bulk.set_title(goal_title(group))
        bulk.legend(fontsize="small")
        tail.set(xlabel=total_name(comparison.model), yscale="log", ylim=(floor, 1.5), xlim=(edges[0], edges[-1]))
        tail.yaxis.set(major_formatter=FormatStrFormatter("%g"), minor_locator=NullLocator())
    axes[0, 0].set_ylabel("probability")
    axes[1, 0].set_ylabel("P(this total or worse)")
    return figure


def _level(group: Group) -> float | None:
    """The total that the goal is about."""
    goal = group.goal
    if not isinstance(goal, CVaR | Chance):
        return None
    return float(exact(goal.bound if isinstance(goal, CVaR) else goal.threshold))


def _tail_size(group: Group) -> float:
    goal = group.goal
    if isinstance(goal, CVaR):
        return tail_mass(goal.confidence)
    return float(exact(goal.bound)) if isinstance(goal, Chance) else 0.0


def _edges(laws: list[Law], levels: list[float], floor: float) -> Floats:
    """Bins around the bounds and all but the faintest ends of the laws."""
    shown = list(levels)
    for law in laws:
        below, above = np.cumsum(law.probabilities), np.cumsum(law.probabilities[::-1])[::-1]
        shown += law.values[(below >= floor) & (above >= floor)][[0, -1]].tolist()
    low, high = min(shown), max(shown)
    margin = max(0.04 * (high - low), 1e-9 * abs(high)) if high > low else max(abs(high) / 10, 1)
    return np.linspace(low - margin, high + margin, BINS + 1)


def _histogram(axes: Axes, law: Law, edges: Floats, name: str, ink: str) -> None:
    mass = np.histogram(law.values, edges, weights=law.probabilities)[0]
    if ink == EXACT:
        axes.stairs(mass, edges, fill=True, color=ink, alpha=0.3, label=name)
    else:
        axes.stairs(mass, edges, color=ink, linewidth=1.1, label=name)


def _tail(axes: Axes, law: Law, edges: Floats, ink: str) -> None:
    best_first = slice(None, None, law.sign)
    values, worse = law.values[best_first], np.cumsum(law.probabilities[best_first][::-1])[::-1]
    first = law.sign * min(law.sign * edges[best_first][0], law.sign * values[0])
    axes.step(np.r_[first, values, values[-1]], np.r_[1, worse, 0], where="pre", color=ink, linewidth=1.1)


def _mark_bound(group: Group, bulk: Axes, tail: Axes) -> None:
    level = _level(group)
    if level is None:
        return
    chance = isinstance(group.goal, Chance)
    bulk.axvline(level, color=BOUND, linestyle="--", linewidth=1, label="threshold" if chance else "CVaR bound")
    tail.axvline(level, color=BOUND, linestyle="--", linewidth=1)
    if chance:
        tail.axhline(_tail_size(group), color=BOUND, linestyle=":", linewidth=1, label="bound")
    else:
        tail.plot([], [], "D", color="grey", label="a policy's CVaR")
    tail.legend(fontsize="small")
