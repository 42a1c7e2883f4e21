"""What the figures share."""

from typing import Any

from matplotlib.figure import Figure

from dp.model import Model
from refcvar.learners import ALGORITHMS
from refcvar.report.comparison import Comparison, Group
from refcvar.report.runs import goal_text

STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A file's name may hold dollar signs.
    "savefig.dpi": 130,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "legend.fontsize": 9,
}
EXACT, BOUND = "#222222", "#c1121f"
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#7b4fb5", "#8c564b", "#999933", "#d55e00")
NARROWEST_INCHES = 8


def colour(algorithm: str) -> str:
    """A learner keeps its colour from figure to figure."""
    return PALETTE[list(ALGORITHMS).index(algorithm) % len(PALETTE)]


def new_figure(comparison: Comparison, title: str, width: float, height: float) -> Figure:
    figure = Figure(figsize=(max(width, NARROWEST_INCHES), height + 0.5), layout="constrained")
    figure.suptitle(f"{drawable(comparison.model.name)}: {title}", fontweight="bold")
    return figure


def drawable(name: str) -> str:
    """The bundled font has no glyphs for many scripts, so those are written as escapes and not as empty boxes."""
    return name.encode("latin-1", "backslashreplace").decode("latin-1")


def goal_title(group: Group) -> str:
    text = goal_text(group.optimum.model, group.goal).removeprefix("best mean with ")
    return drawable(text) + (f" ({group.optimum.status})" if group.optimum.best_risk is not None else "")


def seed_note(comparison: Comparison) -> str:
    return ", for the seed with the median mean" if comparison.seeds > 1 else ""


def total_name(model: Model) -> str:
    if model.viewing:
        return f"total {drawable(model.constraint_name)}"
    return "total cost" if model.constraint_sign > 0 else "total reward"
