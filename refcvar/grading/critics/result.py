"""The verdict on a critic."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dp import display
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.solution import aligned
from refcvar.grading.critics.values import dots

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_LEAST_SPREAD = 0.1  # Of the values' size.


def root_mean_square(weight: Floats, numbers: Floats) -> float:
    """Infinite if any number is not finite."""
    if not np.isfinite(largest := float(np.abs(numbers).max())):
        return np.inf
    return largest * float(np.sqrt(weight @ (numbers / largest) ** 2)) if largest else 0.0


def scale_of(weight: Floats, exact: Floats) -> float:
    """Against their size alone, a constant would pass for values from 99 to 101."""
    return max(root_mean_square(weight, exact - weight @ exact), _LEAST_SPREAD * root_mean_square(weight, exact)) or 1.0


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CriticCheck:
    """A critic beside the exact values, where the policy goes. It is true if the critic `passed`.

    Attributes:
        model: The model.
        description: What was compared.
        tolerance: The greatest `error` that passes.
        scale: The weighted standard deviation of the exact values, or a tenth of their root mean square if that is
            more, or 1 if all are 0.
        hint: The classic bug that a failing critic's values fit, if any does.
        step: For each comparison, as are the arrays below.
        state: Indices of `model.states`.
        spent: The discounted total so far.
        action: Indices of `model.actions`, for a critic of actions.
        level: The quantile's level, for a quantile critic.
        weight: From the policy's discounted occupation measure, with a sum of 1.
        theirs: The critic's value.
        exact: The exact one. Where a whole interval is a quantile, it is the point nearest to `theirs`.

    Examples:
        >>> import refcvar
        >>> check = refcvar.check_critic(refcvar.load("two-arm"), {"start": "safe"}, v=[-2, 0])
        >>> check.passed, check.rmse, check.hint
        (False, 4.0, 'the sign is flipped')
    """

    model: Model
    description: str
    tolerance: float
    scale: float
    hint: str | None = None
    step: Ints
    state: Ints
    spent: Floats
    action: Ints | None
    level: Floats | None
    weight: Floats
    theirs: Floats
    exact: Floats

    @cached_property
    def rmse(self) -> float:
        """The weighted root mean square of `theirs - exact`, in the user's units."""
        return root_mean_square(self.weight, self.theirs - self.exact)

    @property
    def error(self) -> float:
        """`rmse / scale`. It is 0 for an exact critic, and about 1 for one that knows only the mean value."""
        return self.rmse / self.scale

    @property
    def passed(self) -> bool:
        """Whether the `error` is within the `tolerance`."""
        return self.error <= self.tolerance

    def worst(self, count: int = 5) -> list[dict[str, object]]:
        """Where the critic errs most: the comparisons that add most to the weighted squared error.

        Args:
            count: How many.

        Returns:
            A record for each, worst first, with the columns of `to_frame`.

        Examples:
            >>> import refcvar
            >>> refcvar.check_critic(refcvar.load("two-arm"), {"start": "safe"}, v=[3, 0]).worst(1)
            [{'step': 0, 'state': 'start', 'spent': 0.0, 'weight': 1.0, 'theirs': 3.0, 'exact': 2.0, 'error': 1.0}]
        """
        columns = self._columns(self._order[:count])
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_frame(self) -> "DataFrame":
        """Every comparison, worst first.

        Returns:
            The columns `step`, `state`, `spent`, `weight`, `theirs`, `exact` and `error`, and `action` and `level`
            where the critic has them. States and actions are labels.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> refcvar.check_critic(refcvar.load("two-arm"), {"start": "safe"}, v=[3, 0]).to_frame().error.tolist()
            [1.0]
        """
        return display.frame(self._columns(self._order))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The critic against the exact values, at the 5,000 comparisons of most weight. A dot's area shows it.

        Args:
            ax: Where to draw. By default, a new figure.

        Returns:
            The axes.

        Examples:
            >>> import refcvar
            >>> refcvar.check_critic(refcvar.load("two-arm"), {"start": "safe"}, v=[3, 0]).plot().get_xlabel()
            'exact'
        """
        ax, centre = display.axes(ax, (4.8, 4.2)), float(self.weight @ self.exact)
        dots(ax, self.exact, self.theirs, self.weight)
        ax.axline((centre, centre), slope=1, color=display.INK, linewidth=0.8)
        ax.set(xlabel="exact", ylabel="critic", title=f"error {self.error:.3g}, tolerance {self.tolerance:g}")
        return ax

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [
            ", ".join(f"{name} {_text(value)}" for name, value in row.items() if name != "error")
            for row in self.worst(1 if self else 3)
        ]
        return aligned(self._facts() + [("" if place else "worst", line) for place, line in enumerate(lines)])

    def _repr_html_(self) -> str:
        return display.html_facts("Critic check", self._facts()) + display.html_table("Worst", self.worst())

    def _facts(self) -> list[tuple[str, str]]:
        verdict = "passes" if self else "FAILS"
        return [
            ("verdict", f"{verdict}: error {self.error:.3g}, tolerance {self.tolerance:g}"),
            ("checked", f"{len(self.weight):,} exact {self.description}"),
            ("error", f"weighted root mean square {self.rmse:.4g}, over a scale of {self.scale:.4g}"),
            *[("hint", f"its values fit a bug: {self.hint}")] * bool(self.hint),
        ]

    @cached_property
    def _order(self) -> Ints:
        size = np.nan_to_num(np.sqrt(self.weight) * abs(self.theirs - self.exact), nan=np.inf, posinf=np.inf)
        return np.argsort(-size, kind="stable")

    def _columns(self, rows: Ints) -> dict[str, list[object]]:
        columns = {"step": self.step, "state": self.state, "spent": self.spent, "action": self.action}
        numbers = {"level": self.level, "weight": self.weight, "theirs": self.theirs, "exact": self.exact}
        found = {name: column[rows].tolist() for name, column in {**columns, **numbers}.items() if column is not None}
        for name, labels in (("state", self.model.states), ("action", self.model.actions)):
            if name in found:
                found[name] = [labels[index] for index in found[name]]
        return found | {"error": (self.theirs[rows] - self.exact[rows]).tolist()}


def _text(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else repr(value) if isinstance(value, str) else str(value)
