"""A figure with its bounds, and how it is known."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from dp.terms import FEASIBILITY_TOLERANCE, Constraint
from refcvar.grading.wording import bracket_text

Method = Literal["exact", "bounded", "estimated"]
METHODS: tuple[Method, ...] = "exact", "bounded", "estimated"
# The kinds of estimate, from the one that assumes most.
CONDITIONAL, ASYMPTOTIC, FINITE_SAMPLE = KINDS = "conditional", "asymptotic", "finite-sample"


def weakest(methods: Iterable[Method]) -> Method:
    return max(methods, key=METHODS.index, default="exact")


class Figure(NamedTuple):
    """`low` and `high` are the exact value, a guaranteed bracket, or a confidence interval. An end may be infinite.

    The `value` of a bounded risk is the worse end of its bracket, which `stopped_short` if it is wider than asked.
    An estimate's `kind` is one of `KINDS`. Floats may misjudge an exact value by `rounding`.
    """

    value: float
    low: float
    high: float
    method: Method
    stopped_short: bool = False
    kind: str | None = None
    rounding: float | None = None

    @classmethod
    def exactly(cls, value: float, rounding: float | None = None) -> "Figure":
        return cls(value + 0.0, value + 0.0, value + 0.0, "exact", rounding=rounding)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def times(self, factor: float) -> "Figure":
        low, high = sorted(factor * end + 0.0 for end in self.bounds)
        return self._replace(value=factor * self.value + 0.0, low=low, high=high)

    def plus(self, other: "Figure") -> "Figure":
        method, short = weakest((self.method, other.method)), self.stopped_short or other.stopped_short
        kind = next((kind for kind in KINDS if kind in (self.kind, other.kind)), None)
        return Figure(self.value + other.value, self.low + other.low, self.high + other.high, method, short, kind)

    def within(self, least: float, most: float) -> "Figure":
        """Cut down to what is known. An interval that lies wholly outside has missed, and is moved in."""
        low, high, width = max(self.low, least), min(self.high, most), self.high - self.low
        if self.high < least:
            high = min(least + width, most)
        elif self.low > most:
            low = max(most - width, least)
        return self._replace(value=min(max(self.value, low), high), low=low, high=high)

    def meets(self, constraint: Constraint) -> bool | None:
        """None if the bound lies between the two ends."""
        least, most = sorted(map(constraint.excess, self.bounds))
        rounding = FEASIBILITY_TOLERANCE * abs(float(constraint.bound)) if self.rounding is None else self.rounding
        return True if most <= rounding else False if least > rounding else None

    def past(self, constraint: Constraint) -> "Figure":
        """How far it is past the bound. One that `meets` it, if only within rounding, is past it by 0."""
        if self.meets(constraint):
            return Figure(0.0, 0.0, 0.0, self.method)
        value, *ends = (max(constraint.excess(figure), 0.0) + 0.0 for figure in (self.value, *self.bounds))
        return Figure(value, min(ends), max(ends), self.method)

    def labelled(self) -> str:
        """With its method, unless it is exact. A grade's intervals are at 95%."""
        if self.method == "estimated":
            return f"{self.value:.5g}, 95% interval [{self.low:.5g}, {self.high:.5g}] (estimated)"
        return f"{self.value:.7g}" if self.method == "exact" else f"in {bracket_text(self.bounds)} (bounded)"

    def __str__(self) -> str:
        return f"{self.value:.6g} in [{self.low:.6g}, {self.high:.6g}] ({self.kind})" if self.kind else self.labelled()
