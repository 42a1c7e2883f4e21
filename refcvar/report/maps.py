"""Where each policy of a stopping problem buys and where it waits."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dp.numerics.arrays import Bools, Floats
from refcvar.experiments.comparison import Comparison
from refcvar.problems.stopping import Offer
from refcvar.report.style import goal_title, new_figure, seed_note

# A Boltzmann policy reaches every state with some probability, but what it does this rarely hardly counts.
RARELY = 1e-4
UNREACHED = "#e4e4e4"
WAIT_TO_BUY = LinearSegmentedColormap.from_list("wait to buy", ["#2166ac", "#92c5de", "#fff3b0", "#f4a582", "#b2182b"])


def draw(comparison: Comparison) -> Figure | None:
    """None unless the model is a stopping problem."""
    model, groups = comparison.model, comparison.groups
    is_offer = np.array([isinstance(state, Offer) for state in model.states])
    if not is_offer.any():
        return None
    cells = _cells([state for state in model.states if isinstance(state, Offer)])
    depth = max(len(group.rows) for group in groups)
    figure = new_figure(comparison, f"buy or wait{seed_note(comparison)}", 4.2 * len(groups) + 1, 3.3 * depth + 0.4)
    axes = figure.subplots(depth, len(groups), sharex=True, sharey=True, squeeze=False)
    ever = np.zeros(len(cells), np.bool_)
    for group, column in zip(groups, axes.T, strict=True):
        for row, panel in zip(group.rows, column, strict=False):
            assert row.typical.buying is not None
            reach, buy = (values[is_offer] for values in row.typical.buying)
            ever |= reach >= RARELY
            painted = _paint(panel, cells, np.where(reach >= RARELY, buy, np.nan))
            panel.set_title(f"{goal_title(group)}\n{row.name}" if row is group.exact else row.name)
        for panel in column[len(group.rows) :]:
            panel.remove()
    _frame(axes[0, 0], cells, ever)
    figure.colorbar(painted, ax=figure.axes, shrink=0.6, label="probability of buying (0 waits, 1 buys)")
    grey = Patch(color=UNREACHED, label=f"reached rarely or never (probability under {RARELY:g})")
    figure.legend(handles=[grey], loc="outside lower center")
    return figure


def _cells(offers: list[Offer]) -> Floats:
    """The corners of a rectangle for each offer, in steps and log prices, tall enough to tile a step."""
    centres = np.array([(offer.step, math.log2(offer.price)) for offer in offers])
    spacing = np.diff(np.sort(centres[centres[:, 0] == centres[:, 0].max(), 1]))
    height = spacing.max(initial=0) or 1
    return centres[:, None] + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (0.5, height / 2)


def _paint(axes: Axes, cells: Floats, buy: Floats) -> PolyCollection:
    colours = WAIT_TO_BUY.with_extremes(bad=UNREACHED)
    painted = PolyCollection(
        list(cells), array=buy, cmap=colours, clim=(0, 1), edgecolor="white", linewidth=150 / (len(cells) + 150)
    )
    axes.add_collection(painted)
    axes.set(xlabel="step", ylabel="price")
    axes.tick_params(labelbottom=True, labelleft=True)
    return painted


def _frame(axes: Axes, cells: Floats, reached: Bools) -> None:
    """Show every step, and the prices that some policy reaches, with a cell to spare."""
    prices, spare = cells[reached, :, 1], np.ptp(cells[0, :, 1])
    axes.set(xlim=(cells[..., 0].min(), cells[..., 0].max()), ylim=(prices.min() - spare, prices.max() + spare))
    axes.locator_params(integer=True, nbins=7, steps=[1, 2, 4, 5, 10])
    axes.yaxis.set_major_formatter(lambda log_price, _: _price_text(log_price))


def _price_text(log_price: float) -> str:
    return f"1/{2**-log_price:g}" if log_price < 0 and log_price == round(log_price) else f"{2**log_price:g}"
