"""What `compare` returns."""

from pathlib import Path
from typing import TYPE_CHECKING

from dp.display import frame
from refcvar.report.comparison_records import CURVE_COLUMNS, curve_records, result_records
from refcvar.report.comparison_table import comparison_table
from refcvar.report.rows import ComparedRuns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

    from refcvar.report.curves import Quantity

_FIRST_COLUMNS = "policy", "mean", "risk", "gap", "violation", "steps", "seed", "feasible", "method", "goal", "failure"


class Comparison(ComparedRuns):
    """Learners beside the optima of their goals. Printing it gives the table.

    `comparison["pg-cvar"]` is a row, whose `results` hold the `policy`, `grade` and `curve` of each seed. A learner
    with two goals has two rows: `comparison["plug-in"]` is the first, and `comparison["plug-in", "chance"]` the other.

    Attributes:
        model: The model that every policy is graded on.
        groups: Each goal, with its `optimum`, its `learners` and the `failures` among their runs.
        records: Every run.
        seeds: How many runs each learner has for each of its goals.

    Examples:
        >>> import refcvar
        >>> comparison = refcvar.compare(refcvar.load("two-arm"), algorithms="pg-cvar", steps=20_000)
        >>> comparison
        <Comparison on two-arm: pg-cvar beside the neutral, CVaR, chance optima, 1 seed; print it for the table>
        >>> round(comparison["exact CVaR"].typical.grade.mean, 9)
        1.5
    """

    def to_frame(self) -> "DataFrame":
        """The table, with a row for each optimum and for each seed of each learner.

        Returns:
            The columns `policy`, `mean`, `risk`, `gap`, `violation`, `steps`, `seed`, `feasible`, `method`, `goal` and
            `failure`, and then the rest of `comparison.csv`. `gap` is the regret, and `violation` how far the risk is
            past its bound: 0 if it is met, and missing if there is none. A run that failed has only its cause.

        Raises:
            ImportError: If pandas is not installed.

        Examples:
            >>> import refcvar
            >>> comparison = refcvar.compare(refcvar.load("two-arm"), algorithms="pg-cvar", steps=20_000)
            >>> comparison.to_frame().policy.tolist()
            ['exact neutral', 'exact CVaR', 'pg-cvar', 'exact chance']
        """
        records = result_records(self)
        return frame(records, list(dict.fromkeys([*_FIRST_COLUMNS, *records[0]])))

    def curves_frame(self) -> "DataFrame":
        """The learning curves, with a row for each checkpoint of each run.

        Returns:
            The columns `policy`, `seed`, `steps`, `mean`, `risk`, `nu`, `lam`, `method`, `goal`, `gap`, `gap_method`
            and `violation`. `nu` and `lam` are the checkpoint's own, and not averages.

        Raises:
            ImportError: If pandas is not installed.

        Examples:
            >>> import refcvar
            >>> comparison = refcvar.compare(refcvar.load("two-arm"), algorithms="pg-cvar", steps=20_000)
            >>> bool(comparison.curves_frame().violation.min() >= 0)
            True
        """
        return frame(curve_records(self), CURVE_COLUMNS)

    def to_latex(self) -> str:
        """The printed table as a LaTeX `table`, with notes that explain the marks of inexact figures.

        Returns:
            Text that needs only the package booktabs. Names and labels are escaped.

        Examples:
            >>> import refcvar
            >>> comparison = refcvar.compare(refcvar.load("two-arm"), algorithms="pg-cvar", steps=20_000)
            >>> "exact CVaR & $1.5000$" in comparison.to_latex()
            True
        """
        return comparison_table(self).latex()

    def plot(self, ax: "Axes | None" = None, *, quantity: "Quantity | None" = None, goal: str | None = None) -> "Axes":
        """Draw the learning curves: the median over the seeds as a line, and their range as a band.

        Regret and violation are on log axes that turn linear between 0 and the first tick, so a violation of 0 and a
        negative regret are drawn where they are. `lam` and `nu` are running means over the checkpoints, weighted by
        steps. Between its checkpoints, a seed keeps the figure of the latest. Step 0 is not on the log axis.

        Args:
            ax: Where to draw one panel. With neither this nor `quantity`, a new figure gets every panel.
            quantity: "regret" (the default for one panel), "violation", "lam", "nu", "mean" or "risk".
            goal: "CVaR", "chance" or "neutral". For one panel, the default is the first of these that has the curve.

        Returns:
            The axes of the first panel. Its `figure` holds them all.

        Raises:
            InputError: If the quantity or the goal is unknown, or no learner has such a curve.

        Examples:
            >>> import refcvar
            >>> comparison = refcvar.compare(refcvar.load("two-arm"), algorithms="pg-cvar", steps=20_000)
            >>> comparison.plot(quantity="violation").get_ylabel()
            'violation'
        """
        from refcvar.report import curves, style

        panel = curves.chosen_panel(self, goal, quantity)
        if ax is not None:
            curves.draw_one(ax, self, panel)
            return ax
        with style.styled():
            whole = None if quantity else curves.draw(self, goal, shown=True)
            return (whole or curves.arranged(self, [[panel]], shown=True)).axes[0]

    def save(self, folder: str | Path) -> list[Path]:
        """Write the table as CSV, JSON and LaTeX, the curves as CSV, and each figure as PNG and PDF.

        Args:
            folder: It is made if need be. Files of the same names are replaced.

        Returns:
            The files: `comparison.*`, `curves.*`, `maps.*` and, where a law is exact, `distributions.*`.

        Raises:
            InputError: If a file cannot be written.

        Examples:
            >>> import refcvar, tempfile
            >>> comparison = refcvar.compare(refcvar.load("two-arm"), refcvar.Neutral(), algorithms="pg", steps=20_000)
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     "curves.pdf" in [file.name for file in comparison.save(folder)]
            True
        """
        from refcvar.report.folder import write_report

        return write_report(self, folder)

    def __str__(self) -> str:
        return comparison_table(self).text()

    def __repr__(self) -> str:
        names = ", ".join(dict.fromkeys(one.trial.algorithm for one in self.records)) or "no learner"
        optima = ", ".join(group.kind for group in self.groups) + (" optima" if self.groups[1:] else " optimum")
        failed = sum(len(group.failures) for group in self.groups)
        runs = f"{self.seeds} seed{'s' * (self.seeds > 1)}" + f", {failed} failed" * bool(failed)
        return f"<Comparison on {self.model.name}: {names} beside the {optima}, {runs}; print it for the table>"

    def _repr_html_(self) -> str:
        return comparison_table(self).html()
