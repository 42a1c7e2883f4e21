"""The picture of what a policy plays: a row for each state, and a bar for each budget at which it is there."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dp.model import Model
from dp.numerics.arrays import Floats
from refcvar.problems.choice_map import MOST_STEPS, ChoiceMap
from refcvar.report.style import EXACT, PALETTE, drawable

BARS = "Bars are split by the actions' shares. Taller is more often (log scale); blank is never."
_OTHERS, _DECADES = "#999999", 4
# Below this share of a bar's decisions, a softmax would get a dot everywhere.
_RANDOM = 0.01
_DOT = {"marker": "o", "linestyle": "", "markerfacecolor": "white", "markeredgecolor": EXACT, "markeredgewidth": 0.5}


def action_colours(maps: Sequence[ChoiceMap]) -> dict[int, str]:
    """An action keeps its colour from figure to figure, unless there are too many. Then the most played get one."""
    visits = np.bincount(*(np.concatenate(part) for part in zip(*((one.plays.action, one.plays.visits) for one in maps), strict=True)))
    played = [action for action in np.argsort(-visits, kind="stable").tolist() if visits[action]]
    if len(visits) <= len(PALETTE):
        return {action: PALETTE[action] for action in sorted(played)}
    return dict(zip(sorted(played[: len(PALETTE)]), PALETTE, strict=False))


def paint(axes: Axes, model: Model, found: ChoiceMap, colours: dict[int, str], longest_label: int = 24) -> None:
    plays = found.plays
    states, row = np.unique(plays.state, return_inverse=True)
    bar, visits, random = _bars(found)
    share = plays.visits / visits[bar]
    height = 0.9 * np.clip(1 + np.log10(visits / visits.max()) / _DECADES, 0.12, 1)[bar]
    before = np.cumsum(share) - share - bar  # The shares of each earlier bar add up to 1.
    top, left = row + height * (before - 0.5), plays.place - 0.46 * found.width
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    sizes = np.column_stack([np.full(len(row), 0.92 * found.width), height * share])
    boxes = np.column_stack([left, top])[:, None] + corners * sizes[:, None]
    inks = [colours.get(action, _OTHERS) for action in plays.action.tolist()]
    axes.add_collection(PolyCollection(list(boxes), facecolors=inks, linewidths=0))
    first = np.unique(bar, return_index=True)[1][random]
    columns = np.ptp(plays.place) / found.width + 1
    axes.plot(plays.place[first], row[first], markersize=2.0 if columns > 20 else 3.5, **_DOT)  # type: ignore[arg-type]
    axes.set_yticks(range(len(states)), [drawable(model.states[state], longest_label) for state in states])
    spare = found.width * max(0.6, (5 - columns) / 2)
    axes.set(xlim=(plays.place.min() - spare, plays.place.max() + spare), ylim=(len(states) - 0.4, -0.6))
    if len(places := np.unique(plays.place)) == columns <= 5:
        axes.set_xticks(places, [f"{place:.4g}" for place in places])
    else:
        axes.locator_params(axis="x", nbins=5, integer=bool(found.width >= 1))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color="#dddddd", linewidth=0.4)
    axes.set_axisbelow(True)


def _bars(found: ChoiceMap) -> tuple[np.ndarray, Floats, np.ndarray]:
    """The bar of each play, and for each bar its visits and whether the policy randomises there."""
    plays = found.plays
    bar = np.r_[0, np.cumsum((np.diff(plays.state) != 0) | (np.diff(plays.place) != 0))]
    visits = np.bincount(bar, plays.visits).astype(float)
    return bar, visits, np.bincount(bar, plays.by_chance) >= _RANDOM * visits


def legend_entries(model: Model, maps: Sequence[ChoiceMap], colours: dict[int, str]) -> tuple[list[Artist], list[str]]:
    entries: list[tuple[Artist, str]] = [(Patch(color=ink), drawable(model.actions[one], 24)) for one, ink in colours.items()]
    if others := {action for one in maps for action in one.plays.action.tolist()} - colours.keys():
        entries.append((Patch(color=_OTHERS), f"{len(others)} other action{'s' * (len(others) > 1)}"))
    if any(_bars(one)[2].any() for one in maps):
        entries.append((Line2D([], [], **_DOT), f"randomises (≥ {_RANDOM:.0%})"))  # type: ignore[arg-type]
    return [handle for handle, _ in entries], [label for _, label in entries]


def coverage(found: ChoiceMap) -> list[str]:
    """What the picture leaves out, and whether it is exact."""
    shown, notes = len(np.unique(found.plays.state)), []
    if shown < found.reached:
        percent = f"{math.floor(100 * found.share)}%" if found.share >= 0.01 else "under 1%"
        notes.append(f"the {shown} most visited of {found.reached:,} states: {percent} of decisions")
    return notes + [f"first {MOST_STEPS:,} steps"] * found.is_cut + ["estimated by sampling"] * (not found.is_exact)


def spent_name(model: Model) -> str:
    return f"spent ({'discounted ' * (model.discount != 1)}{drawable(model.constraint_name, 24)} so far)"
