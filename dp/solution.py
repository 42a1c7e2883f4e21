"""What a solver returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from dp.display import exact_record, figure_record, frame, html_facts
from dp.errors import limited_by
from dp.evaluate import Evaluation, evaluate, mean_of
from dp.evaluate.counting import Counting
from dp.evaluate.ending import end_probability
from dp.evaluate.guarantee import Guarantee
from dp.evaluate.layers import followed
from dp.goal_plot import plot_law
from dp.goals import Goal
from dp.limits import MAX_SIZE, Limits
from dp.methods.grid.method import GridMethod
from dp.model import Model
from dp.numerics.arrays import smallest
from dp.policy import Policy
from dp.programme import Programme, describe, is_plain
from dp.search.brackets.chain import Chain
from dp.terms import MeanTerm, TailTerm, Term
from dp.version import __version__

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

Status = Literal["optimal", "bounded", "infeasible", "undecided"]
_COARSE, _CLOSE = 1e-6, 1e-3


def quotation(model: Model, totals: str | None = None) -> tuple[str, str]:
    """The line that names a result in a paper."""
    return "quote", f"refcvar {__version__}, model {model.fingerprint}" + (f", totals {totals}" if totals else "")


def outward_text(limit: float, direction: int, digits: int = 7) -> str:
    """Rounded up or down, so that what is printed is still a bound."""
    context = Context(prec=digits, rounding=ROUND_CEILING if direction > 0 else ROUND_FLOOR)
    return f"{float(context.create_decimal(repr(float(limit)))) + 0.0:.7g}"


def aligned(facts: list[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in facts)
    return "\n".join(f"{name:{width}}  {text}" for name, text in facts)


def ending_text(model: Model, chance: str) -> str:
    if model.is_shortest_path and chance == "1":
        return chance
    return chance + (
        "; other episodes go on for ever" if model.horizon is None else "; the horizon cuts the other episodes"
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution:
    """What `solve` returns, in the user's units. Printed, it ends with a line to quote in a paper.

    An answer that is not `exact` comes from a grid of budgets, or rests on a tie too large to settle. Its means are
    still those of the policy, and its other figures are guarantees: the truth is no worse.

    Attributes:
        model: The model that was solved.
        goal: The goal that was solved.
        status: "optimal"; "bounded" for a bracket; "infeasible"; or "undecided" if the bound is too near the best risk
            to tell.
        exact: Whether nothing was discretised.
        route: The method that ran.
        policy: A policy that attains `value`. If there is a `conflict`, it meets all but the last of those constraints,
            and comes nearest to that.
        lower: With `upper`, it encloses the optimum of the objective. Both are None if there is a `conflict`.
        upper: The other end.
        multipliers: For each constraint, the rate at which the optimum improves as its bound is loosened. At a corner
            it is one of the slopes, and with a CVaR it holds `nu` fixed. A quantile objective has none.
        conflict: If the goal is infeasible or undecided: constraints, numbered from 0, that cannot hold together,
            though they can without any one of them.
        best_risk_bounds: They enclose the best that any policy has for the last of those, while the others hold.
        stopped_short: Whether the bracket is wider than the tolerance.

    Examples:
        >>> import refcvar
        >>> best = refcvar.solve(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=4))
        >>> best.status, best.value, best.risks, best.nu, round(best.lam, 9)
        ('optimal', 1.5, (4.0,), 2.0, 0.25)
    """

    model: Model
    goal: Goal | tuple[Goal, ...]
    status: Status
    exact: bool
    route: str
    policy: Policy
    lower: float | None
    upper: float | None
    multipliers: tuple[float, ...] | None
    conflict: tuple[int, ...] = ()
    best_risk_bounds: tuple[float, float] | None = None
    stopped_short: bool = False
    # What the solver worked with: the goal in costs, the levels that it chose, and the figures that it found.
    programme: Programme
    levels: Mapping[Term, Fraction]
    known: Mapping[Term, float]
    max_size: int = MAX_SIZE

    def figure(self, term: Term) -> float:
        """What the policy attains in one of the programme's terms."""
        is_least = any(own == term for _, own in self.programme.objective) and self.model.is_shortest_path
        if term in self.known and (is_least or not (self.exact and term.has_free_level)):
            return self.known[term]
        return self._evaluated(term)

    def _evaluated(self, term: Term) -> float:
        model, limits = self.programme.model, Limits(self.max_size)
        if model.safe.is_shortest_path and isinstance(term, TailTerm):
            with limited_by("max_size"):
                found = followed(model, self.policy, [term], self.max_size, briefly=True)
            return term.of_law((found and found.law) or self.evaluation.law)
        if counting := Counting.of(model.safe, self.policy, limits):
            guarantee = Guarantee(counting, [term] if isinstance(term, TailTerm) else [])
            if isinstance(term, TailTerm):
                return term.shown(guarantee.figure(term))
            return counting.mean(counting.model.mean_costs(term.total, 1), guarantee.played)
        if isinstance(term, MeanTerm):
            return mean_of(model.viewed((term.total, term.sign)), self.policy)
        if isinstance(term, TailTerm) and (model.safe.endless or self.route == GridMethod.name):
            return Chain(model.safe, self.policy, _CLOSE, limits).risk(term)[0][term.side > 0]
        return term.of_law(self.evaluation.law)

    @property
    def value(self) -> float:
        """The policy's objective."""
        return self.programme.value({term: self.figure(term) for _, term in self.programme.objective})

    @property
    def mean(self) -> float:
        """The policy's mean: of the total in the objective's mean, or else of the model's own objective."""
        return self.figure(self.programme.mean)

    @property
    def risk(self) -> float | None:
        """What the policy attains in the first CVaR, chance or quantile, or else in the first constraint."""
        return None if self.programme.risk is None else self.figure(self.programme.risk)

    @property
    def risks(self) -> tuple[float, ...]:
        """What the policy attains in each constraint, in order."""
        return tuple(self.figure(constraint.term) for constraint in self.programme.constraints)

    @property
    def best_risk(self) -> float | None:
        """What `policy` attains in the last constraint of the `conflict`, if there is one."""
        return (
            self.best_risk_bounds and self.best_risk_bounds[self.programme.constraints[self.conflict[-1]].term.side > 0]
        )

    @property
    def lam(self) -> float | None:
        """The first of the `multipliers`, each of which is what the optimum gains as its bound is loosened."""
        return self.multipliers[0] if self.multipliers else None

    @property
    def nu(self) -> float | None:
        """The Rockafellar-Uryasev level of the first CVaR."""
        free = (term for term in self.programme.terms if term.has_free_level and term in self.levels)
        return next((float(term.shown(self.levels[term])) for term in free), None)

    @cached_property
    def evaluation(self) -> Evaluation:
        """The policy's exact mean and law, worked out on first use."""
        with limited_by("max_size"):
            return evaluate(self.programme.model, self.policy, limit=self.max_size // 3, tails=self.programme.tails)

    @cached_property
    def end_probability(self) -> float | None:
        """The chance that `policy` reaches an end state, if there is one, and is not cut by the horizon."""
        if self.model.is_shortest_path:
            return 1.0
        if self.exact and self.programme.tails and not self.model.always_ends:
            return self.evaluation.end_probability
        bracket = end_probability(self.programme.model, self.policy, limit=self.max_size // 3)
        return bracket and bracket[0]

    @property
    def next_step(self) -> str | None:
        """What to try for an answer that is undecided, or whose bracket is wider than the tolerance."""
        low, high = self.best_risk_bounds or (self.lower or 0.0, self.upper or 0.0)
        larger = f"raise `max_size=` from {self.max_size:.3g}"
        if self.status == "undecided":
            term = self.programme.constraints[self.conflict[-1]].term
            bound = (low, high)[term.side > 0] + term.side * max(2 * (high - low), _CLOSE * max(abs(low), abs(high)))
            bound = bound if term.has_unit else min(max(bound, 0.0), 1.0)
            written = outward_text(bound, term.side, 4)
            return f"loosen the bound on {term} to {written}, which is clear of the best; or {larger}"
        if not self.stopped_short:
            return None
        wider = 2 * (high - low) / (max(abs(low), abs(high)) or 1)
        accept = f"`tolerance={outward_text(wider, 1, 2)}` accepts a bracket like this. " * (0 < wider < 0.99)
        return f"{accept}For a narrower one, {larger}; if that does not help, move a bound or a threshold off its jump"

    @property
    def totals_fingerprint(self) -> str | None:
        """It covers the totals that the goal names, if the model's `fingerprint` does not."""
        named = {term.total for term in self.programme.terms} - {self.model.objective_name, self.model.constraint_name}
        return self.model.totals_fingerprint(named) if named else None

    def quotation(self) -> tuple[str, str]:
        return quotation(self.model, self.totals_fingerprint)

    def check(self, failure: Exception) -> None:
        """Raise `failure` unless evaluating the policy of an exact answer bears out what the solver says of it."""
        claims = [*self.known.items()] if self.exact else []
        if self.exact and not self.conflict:
            claims += [(term, float(term.shown(bound))) for term, bound in self.programme.constraints]
        for term, claim in claims:
            found, costs = self._evaluated(term), self.model.costs(term.total, term.sign).floats
            size = smallest(costs) if isinstance(term, MeanTerm) or term.has_free_level else _COARSE
            if term.side * (found - claim) > _COARSE * max(abs(found), size):
                raise failure

    def to_frame(self) -> "DataFrame":
        """The policy's figures and the optimum. A guarantee is a bracket whose better end is infinite.

        Returns:
            A row for each term of the goal and for the optimum, with the columns `figure`, `value`, `low`, `high` and
            `method`.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> refcvar.solve(refcvar.load("two-arm")).to_frame()
                        figure  value  low  high method
            0       mean(cost)    1.5  1.5   1.5  exact
            1  cvar(cost, 0.8)    4.0  4.0   4.0  exact
            2          optimum    1.5  1.5   1.5  exact
        """
        rows = []
        for term in dict.fromkeys([self.programme.mean, *self.programme.terms]):
            value = self.figure(term)
            if self.exact or isinstance(term, MeanTerm):
                rows.append(exact_record(str(term), value))
            else:
                low, high = sorted((value, -term.side * math.inf))
                rows.append(figure_record(str(term), value, low, high, "bounded"))
        if self.lower is not None and self.upper is not None:
            method = "exact" if self.exact else "bounded"
            rows.append(figure_record("optimum", self.value, self.lower, self.upper, method))
        return frame(rows)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the exact law of the policy's constraint total, with the goal's tail, bound and thresholds.

        Args:
            ax: The axes to draw on. By default, those of a new pyplot figure.

        Returns:
            The axes.

        Raises:
            InputError: The model is discounted for ever, so that it has no exact law.
            TooLargeError: The policy has too many different totals to list.

        Examples:
            >>> import refcvar
            >>> refcvar.solve(refcvar.load("two-arm")).plot().get_xlabel()
            'total cost'
        """
        return plot_law(self.evaluation.law, self.programme, ax)

    def _repr_html_(self) -> str:
        return html_facts("Solution", self._facts())

    def __str__(self) -> str:
        return aligned(self._facts())

    def _facts(self) -> list[tuple[str, str]]:
        programme, risk = self.programme, self.programme.risk
        facts = [
            ("model", self.model.describe()),
            ("goal", describe(self.model, self.goal)),
            ("status", self.status + "; the figures are the safest policy's" * bool(self.conflict)),
            ("mean", f"{self.mean:.10g}"),
        ]
        for term in dict.fromkeys(programme.terms):
            name, figure = term.name if term == risk and is_plain(self.goal) else str(term), self.figure(term)
            if term != programme.mean:
                known = self.exact or isinstance(term, MeanTerm)
                facts.append((name, f"{figure:.10g}" if known else f"{figure!r} or better (guaranteed)"))
        if len(self.conflict) > 1:
            facts.append(("conflict", " and ".join(str(programme.constraints[index]) for index in self.conflict)))
        if not self.exact and self.lower is not None:
            short = ", which is wider than the tolerance" * self.stopped_short
            facts.append(("bounds", f"the optimum lies in [{self.lower!r}, {self.upper!r}]{short}"))
        if self.best_risk_bounds and not self.exact:
            facts.append(("bounds", "the best that any policy has lies in [{!r}, {!r}]".format(*self.best_risk_bounds)))
        facts += [("next step", self.next_step or "")] * bool(self.next_step)
        if self.end_probability is not None and not self.model.always_ends:
            facts.append(("P(end)", ending_text(self.model, f"{self.end_probability:.10g}")))
        return [*facts, self.quotation()]

    def __repr__(self) -> str:
        risk = "" if self.risk is None else f", risk {'' if self.exact else 'no worse than '}{self.risk:.7g}"
        return f"<Solution {self.status} by the {self.route} route: mean {self.mean:.7g}{risk}>"
