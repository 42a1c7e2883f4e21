"""Grading by rollouts, where a policy can be neither evaluated exactly nor bracketed."""

import contextlib
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dp.display import INK, MAIN, axes, frame, html_facts, literal
from dp.errors import CycleError, InputError, TooLargeError
from dp.goals import Goals
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.exact import Number, exact, whole
from dp.programme import Programme, checked_goal
from dp.solution import Solution, aligned
from dp.solve import TOLERANCE, solve
from dp.version import __version__
from refcvar.grading.assessment import VERDICTS, Assessment, judged
from refcvar.grading.figure import Figure
from refcvar.grading.measuring import CONFIDENCE_LEVEL, Wanted
from refcvar.grading.sampling import Rollouts, outline
from refcvar.gym.wrapping import as_problem
from refcvar.policies.forms import PolicyLike
from refcvar.simulators.agents import Agent
from refcvar.simulators.base import Simulator

if TYPE_CHECKING:
    from gymnasium import Env
    from matplotlib.axes import Axes
    from pandas import DataFrame


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(Assessment):
    """What `estimate` returns. Each figure has a `value`, `low`, `high` and `kind`, in the user's units.

    Attributes:
        mean: Of the total in the objective's mean, or else of the problem's own objective.
        risk: The first CVaR, chance or quantile, or else the first constraint's figure.
        risks: A figure for each constraint, in order.
        objective: The goal's objective. The terms of a sum share the interval's chance of missing.
        constraints: For each: the `constraint`, its `figure`, and whether it is `met`.
        feasible: Whether all are met, or None while an interval holds its bound.
        end_probability: The chance of reaching an end state.
        episodes: How many were played.
        seed: Their seed.
        confidence_level: That of each interval on its own.
        cut_at: The steps after which endless episodes were cut. A simulator's totals stop there, and a model's
            intervals allow for the rest. With no discount either, it is None unless an episode was cut, and
            `measured.unending` then says how many were.

    Examples:
        >>> import refcvar
        >>> refcvar.estimate(refcvar.load("two-arm"), None, {"start": "risky"}, episodes=1000)
        <Estimate from 1,000 episodes: mean ... in [..., ...] (asymptotic); risk ...>
    """

    episodes: int
    seed: int
    confidence_level: float
    cut_at: int | None
    version: str = __version__

    @property
    def mean(self) -> Figure:
        return self.measured.mean

    @property
    def risk(self) -> Figure | None:
        return self.risk_figure

    @property
    def risks(self) -> tuple[Figure, ...]:
        return tuple(one.figure for one in self.constraints)

    @property
    def end_probability(self) -> Figure | None:
        return self.measured.end_probability

    @property
    def verdict(self) -> str | None:
        """On all the constraints: "met", "broken" or "undecided". None for a goal that has none."""
        return VERDICTS[self.feasible] if self.constraints else None

    def facts(self) -> list[tuple[str, str]]:
        cut = f", cut after {self.cut_at:,} steps" if self.cut_at and not self.measured.unending else ""
        source = f"{self.episodes:,} episodes{cut}, seed {self.seed}, {100 * self.confidence_level:g}% intervals"
        figures = [(name, f"{figure}{remark}") for name, figure, remark in self.named_figures()]
        others = ("bound" + "s" * (len(self.constraints) > 1), self.verdict), ("P(end)", self.end_probability)
        remarks = [(name, str(fact)) for name, fact in (*others, ("warning", self.measured.unending)) if fact]
        return [("estimates", f"not exact: {source}"), *figures, *self._assumed(), *remarks]

    def __str__(self) -> str:
        return aligned(self.facts())

    def __repr__(self) -> str:
        shown = {"mean": self.mean, "risk": self.risk, "verdict": self.verdict}
        return f"<Estimate from {self.episodes:,} episodes: {'; '.join(f'{k} {v}' for k, v in shown.items() if v)}>"

    def _repr_html_(self) -> str:
        return html_facts("Estimate", self.facts())

    def to_frame(self) -> "DataFrame":
        """The figures as a table.

        Returns:
            A row for each term of the goal, the objective and the chance of ending, with the columns `figure`, `value`,
            `low`, `high` and `method`.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> refcvar.estimate(refcvar.load("two-arm"), None, {"start": "risky"}).to_frame()["figure"].tolist()
            ['mean(cost)', 'cvar(cost, 0.8)', 'objective', 'P(end)']
        """
        return frame(self._records())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the mean against the risk, with their intervals and the bound. An infinite end is an arrow.

        Args:
            ax: The axes to draw on. By default, those of a new pyplot figure.

        Returns:
            The axes.

        Raises:
            InputError: The goal has no risk, or an estimate is infinite.

        Examples:
            >>> import refcvar
            >>> refcvar.estimate(refcvar.load("two-arm"), None, {"start": "risky"}).plot().get_xlabel()
            'cvar(cost, 0.8)'
        """
        risk, mean = self.risk, self.mean
        if risk is None or not math.isfinite(risk.value + mean.value):
            raise InputError("the plot needs a finite mean and risk; to_frame() lists the figures that there are")
        ax, centre = axes(ax), (risk.value, mean.value)
        ax.plot(*centre, "o", color=MAIN)
        ends = (risk.low, mean.value), (risk.high, mean.value), (risk.value, mean.low), (risk.value, mean.high)
        for (x, y), way in zip(ends, ((-50, -3), (50, -3), (0, -40), (0, 40)), strict=True):
            if math.isfinite(x + y):
                ax.plot([risk.value, x], [mean.value, y], color=MAIN)
            else:
                style = {"arrowstyle": "<-", "color": MAIN}
                ax.annotate("no limit", centre, way, textcoords="offset points", arrowprops=style, ha="center")
        for term, bound in self.programme.constraints:
            if term == self.programme.risk:
                ax.axvline(float(term.shown(bound)), color=INK, linewidth=1, label="bound")
        ax.set(xlabel=literal(str(self.programme.risk)), ylabel=literal(str(self.programme.mean)))
        ax.legend(
            title=f"estimated, with {100 * self.confidence_level:g}% intervals",
            handles=ax.get_legend_handles_labels()[0],
        )
        return ax


def estimate(
    model: "Model | Simulator | Env", goal: Goals | None, policy: PolicyLike | Agent, *,
    episodes: Number = 10_000, seed: int = 0, confidence_level: Number = CONFIDENCE_LEVEL,
    discount: Number | None = None,
) -> Estimate:  # fmt: skip
    """Estimate a policy's figures by rollouts, with confidence intervals. It needs no model.

    A chance has Clopper and Pearson's interval. A mean or a CVaR has Student's, of the `kind` "asymptotic", if 30
    episodes or more carry its variance. Otherwise it has the "finite-sample" one of Dvoretzky, Kiefer and Wolfowitz,
    whose end is infinite unless something, such as `constraint_bounds`, limits the total.

    On a simulator, an asymptotic interval knows nothing of outcomes too rare to have been drawn, and probabilities are
    renormalised over `legal()`. On a model, an interval is widened by the most that unseen totals could add under any
    policy, and cut down to what some policy can have. The solver must also agree that the bounds can be met before the
    rollouts may say that they are.

    Args:
        model: A model, a `Simulator` or a Gymnasium environment.
        goal: Any goal that `solve` takes. Only on a model may it name totals.
        policy: A policy in any form that `grade` takes.
        episodes: How many to play.
        seed: The same seed gives the same estimate.
        confidence_level: That of each interval on its own.
        discount: For a Gymnasium environment, which has none of its own.

    Returns:
        The figures with their intervals, and a verdict on the constraints.

    Raises:
        InputError: The goal names a total and there is no model, or the policy gives no legal action.

    Examples:
        >>> import refcvar
        >>> result = refcvar.estimate(refcvar.load("two-arm"), None, {"start": "risky"})
        >>> result.mean.low < 1 < result.mean.high, result.verdict
        (True, 'broken')
    """
    problem = as_problem(model, discount)
    named = outline(problem, goal)
    goal, level = checked_goal(named, goal), float(exact(confidence_level, "confidence_level"))
    if not 0 < level < 1:
        raise InputError(f"confidence_level is {confidence_level}; give a number between 0 and 1, such as 0.95")
    programme, wanted = Programme.of(named, goal), Wanted.of(named, [goal])
    count, seed = whole(episodes, "episodes"), whole(seed, "seed", least=0)
    rollouts = Rollouts(wanted.model if isinstance(problem, Model) else problem, policy, count, seed)
    measured, constraints, feasible = judged(programme, wanted.estimated(rollouts, level), None)
    if isinstance(problem, Model) and constraints and feasible:
        measured, constraints, feasible = judged(programme, measured, _solved(problem, goal))
    return Estimate(
        goal=goal, programme=programme, measured=measured, constraints=constraints, feasible=feasible,
        episodes=count, seed=seed, confidence_level=level,
        cut_at=rollouts.simulator.episode_limit if rollouts.simulator.endless or rollouts.cut.any() else None,
    )  # fmt: skip


def _solved(model: Model, goal: Goals) -> Solution | None:
    """A rough answer is enough, unless the bound is near the best risk. None if the model has no answer."""
    best = None
    for tolerance, size in (0.1, MAX_SIZE // 30), (TOLERANCE, MAX_SIZE):
        with contextlib.suppress(TooLargeError, CycleError):
            best = solve(model, goal, tolerance=tolerance, max_size=size)
            if best.status != "undecided":
                break
    return best
