"""The picture of what a policy plays: a row for each state, and a bar for each budget at which it is there."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from dp.model import Model
from dp.numerics.arrays import Floats
from refcvar.problems.choice_map import MOST_STEPS, RARELY, ChoiceMap
from refcvar.report.style import EXACT, PALETTE, drawable

BARS = "A bar is split by the actions' shares, and is taller where visited more (log scale)."
_OTHERS, _DECADES = "#999999", 4
_FEW_DOTS = 12  # More would hide the bars, unless they are small.
_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def action_colours(maps: Sequence[ChoiceMap]) -> dict[int, str]:
    """An action keeps its colour from figure to figure, unless there are too many. Then the most played get one."""
    visits = np.bincount(
        *(np.concatenate(part) for part in zip(*((one.plays.action, one.plays.visits) for one in maps), strict=True))
    )
    played = [action for action in np.argsort(-visits, kind="stable").tolist() if visits[action]]
    if len(visits) <= len(PALETTE):
        return {action: PALETTE[action] for action in sorted(played)}
    return dict(zip(sorted(played[: len(PALETTE)]), PALETTE, strict=False))


def paint(
    axes: Axes, model: Model, found: ChoiceMap, colours: dict[int, str], across: str, longest_label: int = 32
) -> None:
    """`across` names the places. Where there is only one, a bar is split along its length."""
    plays = found.plays
    (states, row), places = np.unique(plays.state, return_inverse=True), np.unique(plays.place)
    bar, visits, random = _bars(found)
    share = plays.visits / visits[bar]
    height = 0.88 * np.clip(1 + np.log10(visits / visits.max()) / _DECADES, 0.12, 1)[bar]
    before = np.cumsum(share) - share - bar  # The shares of each earlier bar add up to 1.
    if len(places) == 1:
        corner, size, centre = (before, row - height / 2), (share, height), np.full(len(row), 1.05)
        axes.set(xlim=(0, 1.1), xticks=[0, 0.5, 1], xlabel=f"share, at {across} = {places[0]:.4g}")
    else:
        width, centre = np.full(len(row), 0.92 * found.width), plays.place
        corner, size = (centre - width / 2, row + height * (before - 0.5)), (width, height * share)
        axes.set(xlim=(places[0] - 0.6 * found.width, places[-1] + 0.6 * found.width), xlabel=across)
        axes.locator_params(axis="x", nbins=5, integer=bool(found.width >= 1))
        if np.ptp(places) < 4.5 * found.width:
            axes.set_xticks(places, [f"{place:.4g}" for place in places])
    boxes = np.column_stack(corner)[:, None] + _SQUARE * np.column_stack(size)[:, None]
    inks = [colours.get(action, _OTHERS) for action in plays.action.tolist()]
    axes.add_collection(PolyCollection(list(boxes), facecolors=inks, linewidths=0))
    dotted = np.unique(bar, return_index=True)[1][random]
    axes.add_line(_dots(centre[dotted], row[dotted], 3.0 if len(dotted) <= _FEW_DOTS else 1.4))
    axes.set_yticks(range(len(states)), [drawable(model.states[state], longest_label) for state in states])
    axes.set_ylim(len(states) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color="#dddddd", linewidth=0.4)
    axes.set_axisbelow(True)


def _dots(across: ArrayLike, down: ArrayLike, size: float) -> Line2D:
    return Line2D(
        across,
        down,
        linestyle="",
        marker="o",
        markersize=size,
        markerfacecolor="white",
        color=EXACT,
        markeredgewidth=size / 6,
    )


def _bars(found: ChoiceMap) -> tuple[np.ndarray, Floats, np.ndarray]:
    """The bar of each play, and for each bar its visits and whether the policy randomises there."""
    plays = found.plays
    bar = np.r_[0, np.cumsum((np.diff(plays.state) != 0) | (np.diff(plays.place) != 0))]
    visits = np.bincount(bar, plays.visits).astype(float)
    return bar, visits, np.bincount(bar, plays.by_chance) >= RARELY * visits


def legend_entries(model: Model, maps: Sequence[ChoiceMap], colours: dict[int, str]) -> tuple[list[Artist], list[str]]:
    entries: list[tuple[Artist, str]] = [
        (Patch(color=ink), drawable(model.actions[one], 24)) for one, ink in colours.items()
    ]
    if others := {action for one in maps for action in one.plays.action.tolist()} - colours.keys():
        entries.append((Patch(color=_OTHERS), f"{len(others)} other action{'s' * (len(others) > 1)}"))
    if any(_bars(one)[2].any() for one in maps):
        entries.append((_dots([], [], 3.5), "randomises"))
    return [handle for handle, _ in entries], [label for _, label in entries]


def coverage(found: ChoiceMap, *, briefly: bool = False) -> list[str]:
    """What the picture leaves out, and whether it is exact."""
    shown, notes = len(np.unique(found.plays.state)), []
    if shown < found.reached:
        percent = f"{math.floor(100 * found.share)}%" if found.share >= 0.01 else "under 1%"
        states = (
            f"top {shown} of {found.reached:,} states: "
            if briefly
            else f"the {shown} most visited of {found.reached:,} states reached: "
        )
        notes.append(f"{states}{percent} of decisions")
    return notes + [f"first {MOST_STEPS:,} steps"] * found.is_cut + ["estimated by sampling"] * (not found.is_exact)
