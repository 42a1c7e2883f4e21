"""The verdict on an estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from dp.display import BAD, INK, MAIN, axes, frame, html_facts
from dp.numerics.arrays import Floats
from dp.solution import aligned
from refcvar.grading.gradients.episodes import Iterate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GradientCheck:
    """What `check_gradient` returns. It is true only if it `passed`, and prints its verdict and worst coordinate.

    Attributes:
        passed: Whether no coordinate's `bias` is past its `margin`.
        method: "exact" if every batch was taken, and otherwise "sampled".
        batches: How many were taken.
        mean: The estimator's mean.
        low: With `high`, the exact gradient. They differ only for `nu` at an atom.
        high: The other end.
        bias: `mean` less `exact`.
        margin: What rounding or sampling can explain, in each coordinate.
        point: The `theta`, `nu` and `lam` that were checked.

    Examples:
        >>> import refcvar
        >>> check = refcvar.check_gradient(refcvar.load("two-arm"), refcvar.Neutral(), lambda e: 0 * e.theta)
        >>> check.passed, check.method, check.batches
        (False, 'exact', 9)
    """

    wrt: str
    method: Literal["exact", "sampled"]
    batch_size: int
    batches: int
    false_alarm: float
    point: Iterate
    mean: Floats
    low: Floats
    high: Floats
    margin: Floats
    label: Callable[[tuple[int, ...]], str]

    @property
    def exact(self) -> Floats:
        """The exact gradient; at an atom, the subgradient nearest to `mean`."""
        return np.clip(self.mean, self.low, self.high)

    @property
    def bias(self) -> Floats:
        return self.mean - self.exact

    @property
    def passed(self) -> bool:
        return bool((np.abs(self.bias) <= self.margin).all())

    @property
    def could_miss(self) -> float:
        """The largest bias that agrees with what was seen. More `calls` or a larger `batch_size` shrink it."""
        return float((np.abs(self.bias) + self.margin).max())

    @property
    def worst(self) -> str:
        """The coordinate whose bias is the greatest multiple of its margin."""
        return self._name(self._worst)

    def _name(self, at: tuple[int, ...]) -> str:
        return self.label(at) if self.wrt == "theta" else self.wrt + "".join(f"[{i}]" for i in at)

    @property
    def _worst(self) -> tuple[int, ...]:
        with np.errstate(divide="ignore", invalid="ignore"):
            multiple = np.nan_to_num(np.abs(self.bias) / self.margin)
        return tuple(map(int, np.unravel_index(multiple.argmax(), self.mean.shape)))

    def __bool__(self) -> bool:
        return self.passed

    def to_frame(self) -> "DataFrame":
        """The check as a table.

        Returns:
            A row for each `coordinate`, with `mean`, `exact`, `bias`, `margin` and `passed`.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> check = refcvar.check_gradient(refcvar.load("two-arm"), refcvar.Neutral(), lambda e: 0 * e.theta)
            >>> check.to_frame()["passed"].tolist()
            [False, False, True, True]
        """
        figures = {"mean": self.mean, "exact": self.exact, "bias": self.bias, "margin": self.margin}
        columns = {name: np.ravel(figure) for name, figure in figures.items()}
        names, passed = list(map(self._name, np.ndindex(self.mean.shape))), abs(columns["bias"]) <= columns["margin"]
        return frame({"coordinate": names, **columns, "passed": passed})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each coordinate's mean and margin against the exact gradient. Unbiased ones lie on the diagonal.

        Args:
            ax: The axes to draw on. By default, those of a new pyplot figure.

        Returns:
            The axes.

        Examples:
            >>> import refcvar
            >>> check = refcvar.check_gradient(refcvar.load("two-arm"), refcvar.Neutral(), lambda e: 0 * e.theta)
            >>> check.plot().get_xlabel()
            'exact gradient in theta'
        """
        ax, (exact, mean, margin) = axes(ax), map(np.ravel, (self.exact, self.mean, self.margin))
        ax.axline((exact[0], exact[0]), slope=1, color=INK, linewidth=1, label="no bias")
        passed = abs(mean - exact) <= margin
        for chosen, colour, label in (passed, MAIN, "within its margin"), (~passed, BAD, "biased"):
            if chosen.any():
                ax.errorbar(exact[chosen], mean[chosen], margin[chosen], fmt="o", color=colour, label=label)
        ax.set(xlabel=f"exact gradient in {self.wrt}", ylabel=f"estimator's mean ({self.method})")
        ax.legend(frameon=False)
        return ax

    def _repr_html_(self) -> str:
        return html_facts("Gradient check", self._facts())

    def __repr__(self) -> str:
        return aligned(self._facts())

    def _facts(self) -> list[tuple[str, str]]:
        at = self._worst
        low, high = self.low[at], self.high[at]
        exact = f"{low:.6g}" if low == high else f"anything in [{low:.6g}, {high:.6g}]"
        figures = f"estimator's mean {self.mean[at]:.6g}, exact {exact}, margin {self.margin[at]:.2g}"
        facts = [("verdict", self._verdict()), ("checked", self._how()), ("worst", f"{self.worst}: {figures}")]
        facts.insert(2, ("at", f"nu {_numbers(self.point.nu)}, lam {_numbers(self.point.lam)}"))
        return facts + (self._limits() if self else self._hints())

    def _verdict(self) -> str:
        if not self:
            return f"BIASED for {self.wrt}"
        return f"unbiased for {self.wrt}" if self.method == "exact" else f"no bias found for {self.wrt}"

    def _how(self) -> str:
        batches = f"{self.batches:,} batches of size {self.batch_size}"
        if self.method == "exact":
            return f"exactly, on all {batches}"
        return f"on {batches}, sampled, with a false-alarm rate of {self.false_alarm:g}"

    def _limits(self) -> list[tuple[str, str]]:
        size = float(np.abs(self.exact).max())
        text = f"a bias of up to {self.could_miss:.2g}, where the gradient's largest entry is {size:.2g}"
        if self.method == "sampled":
            text += " (estimated)" + "; that says little, so raise `calls=` or `batch_size=`" * (self.could_miss > size)
        return [("could miss", text)]

    def _hints(self) -> list[tuple[str, str]]:
        """A wrong sign, a sum for a mean and a baseline that holds its own episode each give a multiple."""
        if np.count_nonzero(self.exact) < 2:
            return []
        factor = float((self.mean * self.exact).sum() / (self.exact**2).sum())
        fits = (np.abs(self.mean - factor * self.exact) <= self.margin).all()
        return [("hint", f"within the margin, its mean is {factor:.4g} times the exact gradient")] * bool(fits)


def _numbers(numbers: float | Floats) -> str:
    text = ", ".join(f"{number:.7g}" for number in np.ravel(numbers))
    return f"[{text}]" if np.ndim(numbers) else text
