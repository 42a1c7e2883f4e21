"""A frontier, with its tables, its plot and its files."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import dp.frontier
from dp.display import frame
from dp.goals import Goals
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.exact import Number
from dp.progress import Tell
from dp.solve import TOLERANCE
from refcvar.report.frontier_records import COLUMNS, frontier_facts, frontier_table, method_name, risk_title, rows
from refcvar.report.text import facts_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class Frontier(dp.frontier.TradeOff):
    """The optimum against one constraint's bound. Printing it gives the landmarks.

    Where it is not `exact`, each point is solved for, and `least`, `slack`, `jumps` and the duals are None.

    Attributes:
        points: Each has a `bound`, a `status`, the attained objective as `mean`, `lower` and `upper` around the
            optimum, and the Lagrangian `dual`.
        least: The point at the strictest feasible bound, which lies in `least_bounds`.
        slack: The point from which the bound costs nothing.
        marked: The point at the goal's own bound, if it has one.
        jumps: At each `bound`, the optimum is `mean`, and tends to `limit` from the stricter side.
        goal: The constraint that moves.
        stopped_short: Whether a bracket is wider than the tolerance.

    Examples:
        >>> import refcvar
        >>> refcvar.frontier(refcvar.load("two-arm"))
        <Frontier of two-arm: CVaR at confidence 0.8 from 2 to 5, 50 points, 1 jump (exact)>
    """

    def to_frame(self) -> "DataFrame":
        """The points and the landmarks, from the strictest bound to the loosest.

        Returns:
            The columns `kind` (point, least, slack, goal or jump), `bound`, `status`, `mean`, `lower`, `upper`, `dual`
            and `limit`.

        Raises:
            ImportError: If pandas is not installed.

        Examples:
            >>> import refcvar
            >>> refcvar.frontier(refcvar.load("two-arm"), bounds=[3]).to_frame().kind.tolist()
            ['least', 'point', 'goal', 'jump', 'slack']
        """
        return frame(rows(self), COLUMNS)

    def to_latex(self) -> str:
        """A LaTeX `table` of the landmarks, the five largest jumps and up to eight points between.

        Returns:
            Text that needs only the package booktabs. Bounded figures are marked, and names are escaped.

        Examples:
            >>> import refcvar
            >>> "goal & $4$ & $1.5$" in refcvar.frontier(refcvar.load("two-arm")).to_latex()
            True
        """
        return frontier_table(self).latex()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the optimum against the bound: with its jumps and the dual if it is exact, and else as brackets.

        Args:
            ax: Where to draw. By default, on a new figure.

        Returns:
            The axes.

        Examples:
            >>> import refcvar
            >>> refcvar.frontier(refcvar.load("two-arm")).plot().get_xlabel()
            'bound on CVaR at confidence 0.8'
        """
        from refcvar.report import frontier_figure, style

        with style.styled(ax):
            if ax is None:
                return frontier_figure.draw(self, shown=True).axes[0]
            frontier_figure.paint(ax, self)
        return ax

    def save(self, folder: str | Path) -> list[Path]:
        """Write `frontier.csv`, `frontier.tex`, `frontier.png` and `frontier.pdf`.

        Args:
            folder: It is made if need be. Files of the same names are replaced.

        Returns:
            The files.

        Raises:
            InputError: If a file cannot be written.

        Examples:
            >>> import refcvar, tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     [file.suffix for file in refcvar.frontier(refcvar.load("two-arm")).save(folder)]
            ['.csv', '.tex', '.png', '.pdf']
        """
        from refcvar.report.frontier_folder import FILES

        return FILES.write(self, folder)

    def __str__(self) -> str:
        return facts_text(frontier_facts(self))

    def __repr__(self) -> str:
        bounds = [row["bound"] for row in rows(self)]
        span = f" from {bounds[0]:.7g} to {bounds[-1]:.7g}" if bounds else ""
        counts = {"point": len(self.points)} | ({} if self.jumps is None else {"jump": len(self.jumps)})
        sizes = ", ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items())
        return f"<Frontier of {self.model.name}: {risk_title(self)}{span}, {sizes} ({method_name(self)})>"

    def _repr_html_(self) -> str:
        return frontier_table(self).html()


def frontier(
    model: Model,
    goal: Goals | None = None,
    *,
    vary: int | None = None,
    points: Number | None = None,
    bounds: Iterable[Number] | None = None,
    confidence: Number | None = None,
    threshold: Number | None = None,
    tolerance: Number = TOLERANCE,
    max_size: Number = MAX_SIZE,
    progress: Tell | bool | None = None,
) -> Frontier:
    """Trace the optimum against one bound, from the least feasible bound to the one that costs nothing.

    Args:
        model: The model to solve.
        goal: A goal with a constraint, whose own bound is marked. By default, the model's.
        vary: Of several constraints, the one that moves, counted from 0.
        points: How many evenly spaced bounds. The default is 50, or 8 where each is solved for: the goal is not one
            mean under one CVaR or chance, or the model is discounted for ever or too large.
        bounds: The bounds themselves, in place of `points`.
        confidence: In place of a goal, the confidence of a CVaR.
        threshold: In place of a goal, the threshold of a chance.
        tolerance: As in `solve`.
        max_size: As in `solve`.
        progress: As in `solve`.

    Returns:
        The points, with the landmarks and jumps where the frontier is exact.

    Raises:
        InputError: If no constraint is given or chosen, the options clash, or the fixed constraints cannot be met.
        TooLargeError: If a point cannot be solved within `max_size`.

    Examples:
        >>> import refcvar
        >>> found = refcvar.frontier(refcvar.load("two-arm"), confidence=0.8, bounds=[2, 4, 5])
        >>> [round(point.mean, 9) for point in found.points]
        [2.0, 1.5, 1.0]
    """
    found = dp.frontier.frontier(
        model, goal, vary=vary, points=points, bounds=bounds, confidence=confidence, threshold=threshold,
        tolerance=tolerance, max_size=max_size, progress=progress,
    )  # fmt: skip
    return Frontier(**vars(found))
