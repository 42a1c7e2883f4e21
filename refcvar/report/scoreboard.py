"""What `scores` returns."""

from pathlib import Path
from typing import TYPE_CHECKING

from dp.display import frame
from dp.errors import InputError
from dp.numerics.exact import whole
from refcvar.report.score_panels import ScoredRuns
from refcvar.report.score_records import entry_records
from refcvar.report.score_table import score_tables, scores_latex
from refcvar.report.tables import short_count
from refcvar.simulators.observed import title

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class Scoreboard(ScoredRuns):
    """Scores against simulator steps. Printing it gives the tables.

    Attributes:
        panels: One for each problem and goal. `panel["plug-in"].spread(budget)` has the median, min and max score.
        budgets: The steps that the runs were given.
        seeds: How many runs each learner has at each budget.
        left_out: Why a goal has no panel, where its problem's other goal has one.

    Examples:
        >>> import refcvar
        >>> refcvar.scores("two-arm", algorithms="pg-cvar", steps=20_000, seeds=1)
        <Scoreboard on two-arm: pg-cvar at 20k steps, 1 seed; print it for the tables>
    """

    def to_frame(self) -> "DataFrame":
        """The runs, with a row for each goal that a run is scored by.

        Returns:
            The columns of `scores.csv`, among them `model`, `goal`, `learner`, `budget`, `seed`, `steps`, `mean`,
            `risk`, `violation`, `score` and `method`. For a run that failed, `missing` has the cause.

        Raises:
            ImportError: If pandas is not installed.

        Examples:
            >>> import refcvar
            >>> refcvar.scores("two-arm", algorithms="pg-cvar", steps=20_000, seeds=1).to_frame().budget.tolist()
            [20000]
        """
        return frame(entry_records(self))

    def to_latex(self) -> str:
        """A LaTeX `table` for each panel, with notes under the last.

        Returns:
            Text that needs only the package booktabs. Names and labels are escaped.

        Examples:
            >>> import refcvar
            >>> "learner & 20k" in refcvar.scores("two-arm", algorithms="pg-cvar", steps=20_000, seeds=1).to_latex()
            True
        """
        return scores_latex(self)

    def plot(self, ax: "Axes | None" = None, *, panel: int | None = None) -> "Axes":
        """Draw the median and range of the scores on log axes. Scores under 0.0001 are drawn at a tick that says so.

        Args:
            ax: Where to draw one panel. With neither this nor `panel`, a new figure gets every panel.
            panel: Which of `panels` to draw, counted from 0. The default for one panel is the first.

        Returns:
            The axes of the first panel. Its `figure` holds them all.

        Raises:
            InputError: If there is no such panel.

        Examples:
            >>> import refcvar
            >>> refcvar.scores("two-arm", algorithms="pg-cvar", steps=20_000, seeds=1).plot().get_yscale()
            'log'
        """
        from refcvar.report import score_figure, style

        if (number := whole(panel or 0, "panel", least=0)) >= len(self.panels):
            raise InputError(f"there is no panel {number}; choose from 0 to {len(self.panels) - 1}")
        if ax is not None:
            score_figure.draw_one(ax, self, self.panels[number])
            return ax
        with style.styled():
            return score_figure.draw(self, None if panel is None else self.panels[number], shown=True).axes[0]

    def save(self, folder: str | Path) -> list[Path]:
        """Write `scores.csv`, `scores.tex`, `scores.png` and `scores.pdf`.

        Args:
            folder: It is made if need be. Files of the same names are replaced.

        Returns:
            The files.

        Raises:
            InputError: If a file cannot be written.

        Examples:
            >>> import refcvar, tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     len(refcvar.scores("two-arm", algorithms="pg-cvar", steps=20_000, seeds=1).save(folder))
            4
        """
        from refcvar.report.score_folder import write_scores

        return write_scores(self, folder)

    def __str__(self) -> str:
        return "\n\n".join(table.text() for table in score_tables(self))

    def __repr__(self) -> str:
        models = ", ".join(dict.fromkeys(title(panel.yardstick.model) for panel in self.panels))
        names = ", ".join(dict.fromkeys(line.name for panel in self.panels for line in panel.lines))
        runs = f"{', '.join(map(short_count, self.budgets))} steps, {self.seeds} seed{'s' * (self.seeds > 1)}"
        return f"<Scoreboard on {models}: {names} at {runs}; print it for the tables>"

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in score_tables(self))
