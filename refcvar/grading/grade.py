"""How far a policy is from the optimum: exactly where that is within reach, else by a bracket or by rollouts."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, overload

from dp.display import frame, html_facts
from dp.errors import InputError
from dp.goal_plot import plot_law
from dp.goals import Goals
from dp.law import Law
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.arrays import Bracket
from dp.numerics.exact import Number
from dp.policy import Policy, TablePolicy
from dp.programme import Programme, checked_goal
from dp.solution import Solution, aligned, ending_text
from dp.solve import TOLERANCE, solve
from dp.terms import QuantileTerm
from dp.thresholds import ThresholdPolicy
from refcvar.grading.assessment import Assessment, judged
from refcvar.grading.estimation import Estimate, estimate
from refcvar.grading.evaluation import evaluate
from refcvar.grading.figure import Figure, Method, weakest
from refcvar.grading.measuring import Effort, Measurement, measure, measure_optimum
from refcvar.grading.regret import Losses, losses
from refcvar.grading.wording import STOPPED_SHORT, why_unsolved
from refcvar.gym.library import is_environment
from refcvar.policies.forms import PolicyLike, as_policy
from refcvar.simulators.agents import Agent
from refcvar.simulators.base import Simulator

if TYPE_CHECKING:
    from gymnasium import Env
    from matplotlib.axes import Axes
    from pandas import DataFrame

# Two evaluations of one policy add in different orders, and may differ by this relative amount.
ROUNDING = 1e-14

_HOW = {
    "exact": "by exact evaluation",
    "bounded": "by a guaranteed bracket on the risk, which is not exact",
    "estimated": "by rollouts: figures marked so are estimates",
}
_FEASIBLE = {
    True: "yes",
    False: "no: the policy breaks the bound",
    None: "undecided: the range of the risk holds the bound",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Grade(Assessment):
    """What `grade` returns: a policy beside the optimum, in the user's units. Print it for the full report.

    Where a figure is bounded or estimated, its `_bounds` are a guaranteed bracket or a 95% interval. A bounded risk is
    the worse end of its bracket.

    On a shortest path, only a policy that is sure to end is feasible. If it can come to states from which it never
    ends, its mean, CVaR and gap are infinite. If it only went on for as long as it was followed, their worse ends are.
    `measured.unending` says which.

    Attributes:
        feasible: Whether every constraint is met, or None if that is undecided. It is never True for a goal that no
            policy meets.
        constraints: For each: the `constraint`, its `figure`, and whether it is `met`.
        objective: The policy's figure for the goal's objective, with `value`, `low`, `high` and `method`.
        optimum: The best value of the objective. If it is bracketed, this is what the solver's policy attains.
        gap: How much worse the policy's objective is. Only a policy that breaks a bound is below 0.
        mean: Of the total in the objective's mean, or else of the model's own objective.
        std: The standard deviation of that total, if it is known.
        risk: The first CVaR, chance or quantile, or else the first constraint's figure.
        mean_bounds: The two ends for `mean`. So are `risk_bounds`, `optimum_bounds` and `gap_bounds` for theirs.
        gap_method: Like `method`, for the gap. `optimum_method` is that of the optimum.
        end_probability: The chance of reaching an end state before the horizon cuts the episode, or None if the model
            has none. If it is only bracketed, this is the lower end.
        unsolved: Why there is no `optimum` or `gap`, where no policy is known to meet the bounds.
        best_risk: The solution's `best_risk`.
        solution: The optimum's `Solution`.

    Examples:
        >>> import refcvar
        >>> result = refcvar.grade(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=4), {"start": "risky"})
        >>> result.feasible, result.risk, result.optimum, result.gap
        (False, 5.0, 1.5, -0.5)
    """

    optimum_figure: Figure | None
    gap_figure: Figure | None
    solution: Solution = field(repr=False, compare=False)
    policy: Policy | None = field(repr=False, compare=False)

    @property
    def method(self) -> Method:
        """Whether the policy's figures are "exact", "bounded" or "estimated": the weakest that any needed."""
        return weakest(figure.method for figure in self._figures)

    @property
    def stopped_short(self) -> bool:
        """Whether a bracket is wider than asked."""
        return self.solution.stopped_short or any(figure.stopped_short for figure in self._figures)

    @property
    def _figures(self) -> list[Figure]:
        return [self.measured.mean, *map(self.measured.figure, self.programme.terms)]

    @property
    def mean(self) -> float:
        return self.measured.mean.value

    @property
    def mean_bounds(self) -> Bracket:
        return self.measured.mean.bounds

    @property
    def std(self) -> float | None:
        return self.measured.std

    @property
    def law(self) -> Law | None:
        """Of the total that the goal's tail terms share, if it has any and the law is within reach."""
        return self.measured.law

    @property
    def value_at_risk(self) -> float | None:
        """At the confidence of the goal's first CVaR or quantile. It is exact, or None."""
        for term in self.programme.tails:
            quantile = QuantileTerm(term.total, term.sign, 1 - term.tail) if term.has_free_level else term
            if self.law and isinstance(quantile, QuantileTerm):
                return quantile.of_law(self.law)
        return None

    var = value_at_risk

    @property
    def risk(self) -> float | None:
        return self.risk_figure and self.risk_figure.value

    @property
    def risk_bounds(self) -> Bracket | None:
        return self.risk_figure and self.risk_figure.bounds

    @property
    def risks(self) -> tuple[float, ...]:
        """What each constraint attains. `constraints` has the bounds and the verdicts."""
        return tuple(one.figure.value for one in self.constraints)

    @property
    def end_probability(self) -> float | None:
        return self.measured.end_probability and self.measured.end_probability.value

    @property
    def optimum(self) -> float | None:
        return self.optimum_figure and self.optimum_figure.value

    @property
    def optimum_bounds(self) -> Bracket | None:
        return self.optimum_figure and self.optimum_figure.bounds

    @property
    def optimum_method(self) -> Method:
        return "exact" if self.solution.exact else "bounded"

    @property
    def gap(self) -> float | None:
        return self.gap_figure and self.gap_figure.value

    @property
    def gap_bounds(self) -> Bracket | None:
        return self.gap_figure and self.gap_figure.bounds

    @property
    def gap_method(self) -> Method | None:
        return self.gap_figure and self.gap_figure.method

    @property
    def best_risk(self) -> float | None:
        return self.solution.best_risk

    @property
    def unsolved(self) -> str | None:
        return None if self.optimum_figure else why_unsolved(self.solution)

    @cached_property
    def losses(self) -> Losses:
        """The states and actions where the policy loses most. They are worked out on first use.

        `places` lists them, worst first, and `to_frame()` makes that a table. A place's `loss` is how much worse its
        `action` is than the best in its `state`, weighted by the probability of playing it and summed over steps and
        budgets. It loses most at `step` and `spent`, where `better` is a best action.

        They add up to `total`: the gap, plus `lam * (term - bound)` for each constraint, at the optimum's `lam` and
        `nu`. At those prices the actions that the optimum mixes are equally good, so a policy that mixes them in the
        wrong shares has no losses: read `feasible` and `gap` first. For `BestVaR` the total is about the chance of
        passing the best quantile, and for an infeasible goal about the last conflicting term.

        `method` is "exact" up to 10 million unrolled transitions, and for means alone. Otherwise it is "estimated",
        from a grid of budgets and a sample of situations. For an `Agent`, or where even a coarse grid is too large,
        `total` is None and `basis` says why.
        """
        if self.policy is None:
            return Losses("that needs the policy's probabilities")
        if self.measured.unending:
            return Losses("the policy may never end")
        return losses(self.solution, self.policy, self.gap)

    def report(self) -> list[tuple[str, str]]:
        """The figures, the losses, and the line to quote."""
        return [*self.facts(), *self.losses.facts(), self.solution.quotation()]

    def facts(self) -> list[tuple[str, str]]:
        """The figures that apply, each with its name."""
        mean, *others = [(name, figure.labelled() + remark) for name, figure, remark in self.named_figures()]
        spread = [(name, f"{x + 0.0:.7g}") for name, x in (("std", self.std), ("VaR", self.var)) if x is not None]
        facts = [("graded", _HOW[self.method]), mean, *spread, *others, *self._assumed()]
        if self.measured.unending:
            facts.append(("feasible", f"{'no' if self.feasible is False else 'undecided'}: {self.measured.unending}"))
        elif self.constraints:
            verdict = _FEASIBLE[self.feasible].replace("the bound", "a bound" if self.constraints[1:] else "the bound")
            facts.append(("feasible", verdict + " (estimated)" * (self.method == "estimated")))
        model, ending = self.solution.model, self.measured.end_probability
        if ending and not model.always_ends:
            is_open = model.is_shortest_path and not self.measured.is_improper  # The others may yet end.
            facts.append(("P(end)", ending.labelled() if is_open else ending_text(model, ending.labelled())))
        return facts + self._beside_the_optimum() + [("stopped short", STOPPED_SHORT)] * self.stopped_short

    def _beside_the_optimum(self) -> list[tuple[str, str]]:
        if self.optimum_figure is None or self.gap_figure is None:
            return [("optimum", f"none: {self.unsolved}")]
        bought = self.gap_figure.high < 0 and self.feasible is False
        remark = " (better than the optimum only by breaking the bound)" * bought
        return [("optimum", self.optimum_figure.labelled()), ("gap", self.gap_figure.labelled() + remark)]

    def __str__(self) -> str:
        return aligned(self.report())

    def __repr__(self) -> str:
        figures = {"mean": self.measured.mean, "risk": self.risk_figure, "gap": self.gap_figure}
        shown = "; ".join(f"{name} {figure.labelled()}" for name, figure in figures.items() if figure)
        verdict = {True: "feasible", False: "not feasible", None: "feasibility undecided"}[self.feasible]
        return f"<Grade ({self.method}): {verdict}; {shown}>"

    def _repr_html_(self) -> str:
        return html_facts("Grade", self.report())

    def to_frame(self) -> "DataFrame":
        """The figures as a table.

        Returns:
            A row for each term of the goal, the objective, the chance of ending, the optimum and the gap, where they
            apply, with the columns `figure`, `value`, `low`, `high` and `method`.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> frame = refcvar.grade(refcvar.load("two-arm"), None, {"start": "safe"}).to_frame()
            >>> frame.set_index("figure")["value"].to_dict()
            {'mean(cost)': 2.0, 'cvar(cost, 0.8)': 2.0, 'objective': 2.0, 'P(end)': 1.0, 'optimum': 1.5, 'gap': 0.5}
        """
        return frame(self._records(("optimum", self.optimum_figure), ("gap", self.gap_figure)))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the exact law of the policy's constraint total, with the goal's tail, bound and thresholds.

        Args:
            ax: The axes to draw on. By default, those of a new pyplot figure.

        Returns:
            The axes.

        Raises:
            InputError: The exact law is out of reach.

        Examples:
            >>> import refcvar
            >>> refcvar.grade(refcvar.load("two-arm"), None, {"start": "risky"}).plot().get_legend_handles_labels()[1]
            ['mean 1', 'VaR 0', 'CVaR 5', 'bound 4', 'worst 20%']
        """
        law = self.law
        if self.policy is not None and self.method == "exact" and not (law or self.measured.unending):
            law = evaluate(self.programme.model, self.policy).law
        if law is None:
            raise InputError("this grade has no exact law to draw; to_frame() lists its figures with their bounds")
        return plot_law(law, self.programme, ax)


@overload
def grade(
    model: Model, goal: Goals | None, policy: PolicyLike | Agent, *,
    optimum: Solution | None = None, tolerance: Number = TOLERANCE, max_size: Number = MAX_SIZE,
) -> Grade: ...  # fmt: skip
@overload
def grade(model: "Simulator | Env", goal: Goals | None, policy: PolicyLike | Agent) -> Estimate: ...
def grade(
    model: "Model | Simulator | Env", goal: Goals | None, policy: PolicyLike | Agent, *,
    optimum: Solution | None = None, tolerance: Number = TOLERANCE, max_size: Number = MAX_SIZE,
) -> Grade | Estimate:  # fmt: skip
    """Measure a policy, and set it beside the optimum: exactly if that fits, else by a bracket or by rollouts.

    A policy may have any of these forms. States are numbered as in `model.states`, end states included, and actions as
    in `model.actions`. An action that a state lacks must have probability 0, so mask with `model.legal`.

    - A `Policy`, such as a solution's or a run's `.policy`.
    - A batched function `(step, state, spent)`, as in `FunctionPolicy`. `spent` is the discounted total so far of the
      goal's CVaRs, chances and quantiles, or else the model's constraint total.
    - Probabilities `[state, action]` or `[step, state, action]`. Too few steps are refused.
    - Integer actions `[state]` or `[step, state]`, unless that is also the shape of probabilities.
    - `{state: action}` or `{state: {action: probability}}`, by label.
    - The path of a policy file.
    - An `Agent`, which is graded by 10,000 rollouts.

    Args:
        model: A model. A simulator or a Gymnasium environment has no optimum, and gets `estimate` with its defaults.
        goal: A goal, a list of them with one objective at most, or None for the model's own.
        policy: The policy, in one of the forms above.
        optimum: The solution for this model and goal, to grade many policies with one solve.
        tolerance: As in `solve`.
        max_size: As in `solve`.

    Returns:
        A `Grade`, or an `Estimate` if there is no model.

    Raises:
        InputError: The policy does not fit the model or gives no legal action, or `optimum` is of another problem.
        TooLargeError: The solve is past `max_size`.

    Examples:
        >>> import refcvar
        >>> refcvar.grade(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=4), {"start": "safe"})
        <Grade (exact): feasible; mean 2; risk 2; gap 0.5>
    """
    if isinstance(model, Simulator) or is_environment(model):
        if optimum is not None:
            raise InputError("a simulator has no exact optimum; leave it out, or grade on the model")
        return estimate(model, goal, policy)
    goal = checked_goal(model, goal)
    player = policy if isinstance(policy, Agent) else as_policy(Programme.of(model, goal).model, policy)
    if optimum is None:
        optimum = solve(model, goal, tolerance=tolerance, max_size=max_size)
    elif optimum.goal != goal or optimum.model.ordered_fingerprint != model.ordered_fingerprint:
        raise InputError("the optimum is that of another model or goal; leave it out, or solve this one")
    # A table by `spent` lists all the totals that it can reach, however many the solver met.
    listed = isinstance(player, TablePolicy | ThresholdPolicy) and player.reads_spent
    effort = Effort.beside([] if listed else [optimum], tolerance, max_size)
    if policy is optimum.policy:
        return graded(optimum, measure_optimum(optimum, [goal], effort), optimum.policy)
    return graded(optimum, measure(model, player, [goal], effort), None if isinstance(player, Agent) else player)


def graded(best: Solution, measured: Measurement, policy: Policy | None = None) -> Grade:
    """The grade of a policy that has been measured."""
    measured, constraints, feasible = judged(best.programme, measured, best)
    optimum = _optimum(best)
    gap = optimum and gap_between(best.programme.side, measured.value(best.programme), optimum)
    return Grade(
        goal=best.goal, programme=best.programme, measured=measured, constraints=constraints, feasible=feasible,
        optimum_figure=optimum, gap_figure=gap, solution=best, policy=policy,
    )  # fmt: skip


def _optimum(best: Solution) -> Figure | None:
    if best.lower is None or best.upper is None:
        return None
    return Figure.exactly(best.value) if best.exact else Figure(best.value, best.lower, best.upper, "bounded")


def gap_between(side: int, figure: Figure, optimum: Figure) -> Figure:
    def worse_by(one: float, other: float) -> float:
        return 0.0 if math.isclose(one, other, rel_tol=ROUNDING) else side * (one - other)

    low, high = sorted((worse_by(figure.low, optimum.high), worse_by(figure.high, optimum.low)))
    return Figure(worse_by(figure.value, optimum.value), low, high, weakest((figure.method, optimum.method)))
