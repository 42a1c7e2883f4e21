"""Where a policy of the climb takes the rope, by the ledge and by what it has spent."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dp.evaluate import Walk
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.policy import Policy
from refcvar.problems.stopping_map import RARELY, UNREACHED, WAIT_TO_BUY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS, _MOST_STEPS = 48, 1000


def ropes(model: Model, policy: Policy) -> Floats:
    """`[2, ledge, whole part of spent]`: how often the policy moves from there, and how often by the rope."""
    moves, roped = both = np.zeros((2, len(model.states) - 1, _COLUMNS))
    ledge, (scramble, rope) = np.array(model.states), map(model.action_index, ("scramble", "rope"))
    # The limit is for a policy that never ends. An endless discounted climb has no walk without one.
    walk = Walk(model.with_options(horizon=model.horizon or _MOST_STEPS), policy)
    for _, here, mass, probabilities in itertools.islice(walk, _MOST_STEPS):
        shown = np.abs(here.spent) < _COLUMNS
        if mass[shown].sum() < RARELY / 100:
            break
        place = ledge[here.state[shown]], np.abs(here.spent[shown]).astype(int)
        np.add.at(moves, place, (mass * (probabilities[:, scramble] + probabilities[:, rope]))[shown])
        np.add.at(roped, place, (mass * probabilities[:, rope])[shown])
    return both


def draw(figure: "Figure", model: Model, panels: Sequence[tuple["Axes", Floats]]) -> None:
    """Paint each policy's `ropes` on its panel."""
    # Only drawing waits for matplotlib to load.
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.patches import Patch

    colours = LinearSegmentedColormap.from_list("rope to scramble", WAIT_TO_BUY).with_extremes(bad=UNREACHED)
    for axes, (moves, roped) in panels:
        share = np.divide(moves - roped, moves, out=np.full_like(moves, np.nan), where=moves >= RARELY)
        painted = axes.imshow(share, cmap=colours, vmin=0, vmax=1, origin="lower", aspect="auto")
        axes.set(xlabel="spent", ylabel="ledge")
    figure.colorbar(
        painted, ax=figure.axes, shrink=0.6, aspect=30, label="share of moves that scramble (0 ropes, 1 scrambles)"
    )
    grey = Patch(color=UNREACHED, label=f"left rarely or never (under {RARELY:g} times an episode)")
    figure.legend(handles=[grey], loc="outside lower center")
