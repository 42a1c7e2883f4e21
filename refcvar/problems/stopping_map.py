"""Where a policy of a stopping problem buys and where it waits."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dp.evaluate import Walk
from dp.model import Model
from dp.numerics.arrays import Bools, Floats
from dp.policy import Policy
from refcvar.problems.stopping import Offer

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A Boltzmann policy reaches every state with some probability, but what it does this rarely hardly counts.
RARELY = 1e-4
UNREACHED = "#e4e4e4"
WAIT_TO_BUY = "#2166ac", "#92c5de", "#fff3b0", "#f4a582", "#b2182b"


def purchases(model: Model, policy: Policy) -> Floats:
    """Two rows: the probability of reaching each state, and that of reaching it and buying there."""
    reach, bought = both = np.zeros((2, len(model.states)))
    for visit in Walk(model, policy, spend=policy.reads_spent):
        np.add.at(reach, visit.situations.state, visit.mass)
        np.add.at(bought, visit.situations.state, visit.mass * visit.probabilities[:, model.action_index("buy")])
    return both


def draw(figure: "Figure", model: Model, panels: Sequence[tuple["Axes", Floats]]) -> None:
    """Paint each policy's `purchases` on its panel."""
    # Only drawing waits for matplotlib to load.
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.patches import Patch

    is_offer = np.array([isinstance(state, Offer) for state in model.states])
    cells = _cells([state for state in model.states if isinstance(state, Offer)])
    colours = LinearSegmentedColormap.from_list("wait to buy", WAIT_TO_BUY).with_extremes(bad=UNREACHED)
    ever = np.zeros(len(cells), np.bool_)
    for axes, both in panels:
        reach, bought = both[:, is_offer]
        ever |= reach >= RARELY
        buy = np.divide(bought, reach, out=np.full_like(reach, np.nan), where=reach >= RARELY)
        painted = PolyCollection(
            list(cells), array=buy, cmap=colours, clim=(0, 1), edgecolor="white", linewidth=150 / (len(cells) + 150)
        )
        axes.add_collection(painted)
        axes.set(xlabel="step", ylabel="price")
    for axes, _ in panels:
        _frame(axes, cells, ever)
    figure.colorbar(painted, ax=figure.axes, shrink=0.6, aspect=30, label="probability of buying (0 waits, 1 buys)")
    grey = Patch(color=UNREACHED, label=f"reached rarely or never (probability under {RARELY:g})")
    figure.legend(handles=[grey], loc="outside lower center")


def _cells(offers: list[Offer]) -> Floats:
    """The corners of a rectangle for each offer, in steps and log prices, tall enough to tile a step."""
    centres = np.array([(offer.step, math.log2(offer.price)) for offer in offers])
    spacing = np.diff(np.sort(centres[centres[:, 0] == centres[:, 0].max(), 1]))
    height = spacing.max(initial=0) or 1
    return centres[:, None] + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (0.5, height / 2)


def _frame(axes: "Axes", cells: Floats, reached: Bools) -> None:
    """Show every step, and the prices that some policy reaches, with a cell to spare."""
    prices, spare = cells[reached, :, 1], np.ptp(cells[0, :, 1])
    axes.set(xlim=(cells[..., 0].min(), cells[..., 0].max()), ylim=(prices.min() - spare, prices.max() + spare))
    axes.locator_params(integer=True, nbins=5, steps=[1, 2, 4, 5, 10])
    axes.yaxis.set_major_formatter(lambda log_price, _: _price_text(log_price))


def _price_text(log_price: float) -> str:
    return f"1/{2**-log_price:g}" if log_price < 0 and log_price == round(log_price) else f"{2**log_price:g}"
