"""How far a policy is from the optimum: exactly where that is within reach, else by a bracket or by rollouts."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, overload

from dp.errors import InputError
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
from refcvar.grading.figure import Figure, Method, weakest
from refcvar.grading.measuring import Effort, Measurement, measure, measure_optimum
from refcvar.grading.regret import Losses, losses
from refcvar.grading.wording import STOPPED_SHORT, why_unsolved
from refcvar.gym.library import is_environment
from refcvar.policies.forms import PolicyLike, as_policy
from refcvar.simulators.agents import Agent
from refcvar.simulators.base import Simulator
from refcvar.version import __version__

if TYPE_CHECKING:
    from gymnasium import Env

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


@dataclass(frozen=True, kw_only=True)
class Grade(Assessment):
    """A policy beside the optimum, in the user's units. The properties give the figures as plain numbers.

    `optimum_figure` and `gap_figure` are about the goal's objective. The gap is positive for a policy that is worse
    than the optimum. A bracketed optimum has the value that the solver's policy attains. Where no policy is known to
    meet the bounds, `unsolved` says why, and there is no optimum or gap.
    """

    optimum_figure: Figure | None
    gap_figure: Figure | None
    solution: Solution = field(repr=False, compare=False)
    policy: Policy | None = field(repr=False, compare=False)

    @property
    def method(self) -> Method:
        """The weakest that any of the policy's figures needed."""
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
        """The states and actions where the policy loses most. They are worked out on first use."""
        if self.policy is None:
            return Losses("that needs the policy's probabilities")
        if self.measured.unending:
            return Losses("the policy may never end")
        return losses(self.solution, self.policy, self.gap)

    def report(self) -> list[tuple[str, str]]:
        """The figures, the losses, and the line to quote."""
        return [*self.facts(), *self.losses.facts(), self.solution.quotation(__version__)]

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
    """Evaluate `policy` and set it beside the optimum. Pass `optimum` to grade many policies with one solve.

    `policy` is a `Policy`, a batched function of `(step, state, spent)`, an array, a dict by labels, a file's path, or
    an `Agent`, which is graded by rollouts. `spent` is the total of the goal's CVaRs, chances and quantiles.

    `tolerance` and `max_size` are those of `solve`. A simulator has no optimum, and gets `estimate` with its defaults.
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
