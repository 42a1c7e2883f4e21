"""What the figures share. They are drawn at the size at which a paper prints them."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dp.display import literal
from dp.model import Model
from refcvar.report.rows import ComparedRuns, Group
from refcvar.report.runs import goal_text

STYLE: dict[Any, Any] = {
    "font.size": 8,
    "figure.titlesize": 9,
    "figure.labelsize": 7,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "axes.labelpad": 2,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.2,
    "lines.markersize": 4,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # TrueType: publishers refuse the default, Type 3.
}
# In inches, the text of a page in two columns, and one of those.
PAGE, COLUMN = 6.75, 3.25
EXACT, BOUND, NOTE = "#222222", "#c1121f", "#555555"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW = PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442",
)  # fmt: skip


class Pen(NamedTuple):
    """The marker tells lines apart where colour does not, as in grey print."""

    colour: str
    marker: str

    @property
    def line(self) -> dict[str, Any]:
        size = {"*": 6.5, "s": 3.3, "D": 3.0}.get(self.marker, 4.0)  # So that all look as large.
        return {"color": self.colour, "linewidth": 1.1, "marker": self.marker, "markersize": size, "markeredgewidth": 0}


# Learners that share a colour never pursue the same goal.
_BUILT_IN = {
    "pg": Pen(BLUE, "o"), "pg-cvar": Pen(BLUE, "s"), "pg-cc": Pen(BLUE, "D"),
    "ac": Pen(ORANGE, "^"), "ac-cvar": Pen(ORANGE, "v"), "ac-var": Pen(ORANGE, ">"), "ac-cvar-spsa": Pen(SKY, "<"),
    "plug-in": Pen(GREEN, "P"), "q-learning": Pen(PINK, "X"), "fitted-q": Pen("#888888", "p"),
}  # fmt: skip
_OTHER_COLOURS, _OTHER_MARKERS = (RED, "#332288", "#882255", "#999933", "#44aa99"), "*hd8"


def pens(names: Iterable[str]) -> dict[str, Pen]:
    """In the order of a legend: the user's learners, and then ours, which keep their pens from figure to figure."""
    given = dict.fromkeys(names)
    spare = map(Pen, itertools.cycle(_OTHER_COLOURS), itertools.cycle(_OTHER_MARKERS))
    own = {name: next(spare) for name in given if name not in _BUILT_IN}
    return own | {name: pen for name, pen in _BUILT_IN.items() if name in given}


@contextlib.contextmanager
def styled(ax: Axes | None = None) -> Iterator[None]:
    """Our sizes, for a figure of our own. A user's axes keep the user's."""
    with matplotlib.rc_context(STYLE if ax is None else {}):
        yield


def new_figure(width: float, height: float, *, shown: bool = False) -> Figure:
    """One that is `shown` belongs to pyplot, so that a notebook or `pyplot.show()` displays it."""
    if not shown:
        return Figure(figsize=(width, height), layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), dpi=130, layout="constrained")


def panel_grid(figure: Figure, lines: Sequence[int]) -> list[Axes]:
    """With so many panels on each line. Each line fills the width, so that no panel is blank."""
    if len(set(lines)) == 1:
        return list(figure.subplots(len(lines), lines[0], squeeze=False).flat)
    grid = figure.add_gridspec(len(lines), 1)
    rows = (grid[row].subgridspec(1, count) for row, count in enumerate(lines))
    return [figure.add_subplot(row[place]) for row in rows for place in range(row.ncols)]


@functools.cache
def _glyphs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap())


def drawable(name: object, longest: int = 60) -> str:
    """A user's text, cut in the middle if it is long. What the font lacks is an escape, and not an empty box."""
    text = "".join(one if ord(one) in _glyphs() else one.encode("unicode_escape").decode() for one in str(name))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    # A legend leaves out a label that begins with an underscore.
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + literal(text)


def goal_name(text: str) -> str:
    return drawable(text.removeprefix("best mean with ").replace("<=", "≤").replace(">=", "≥"))


def goal_title(group: Group) -> str:
    unmet = f" ({group.optimum.status})" if group.optimum.best_risk is not None else ""
    is_neutral = group.kind == "neutral"
    return "risk-neutral" if is_neutral else goal_name(goal_text(group.optimum.model, group.goal)) + unmet


def spread_text(seeds: int) -> str:
    return f"median and range of {seeds} seeds" if seeds > 1 else "one seed"


def seed_note(comparison: ComparedRuns) -> str:
    return ", median seed" if comparison.seeds > 1 else ""


def total_name(model: Model) -> str:
    if model.viewing:
        return f"total {drawable(model.constraint_name)}"
    return "total cost" if model.constraint_sign > 0 else "total reward"
