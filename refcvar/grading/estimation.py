"""Grading by rollouts, where a policy can be neither evaluated exactly nor bracketed."""

import contextlib
import functools
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.evaluate import checked
from dp.goals import BestCVaR, Chance, CVaR, Goal, Neutral
from dp.law import tail_mass
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.numerics.exact import Number, exact, whole
from dp.solution import Solution
from dp.solve import TOLERANCE, solve
from dp.terms import FEASIBILITY_TOLERANCE
from refcvar.grading.extremes import Extremes
from refcvar.grading.intervals import Interval, probability_interval, tail_mean_interval
from refcvar.grading.wording import aligned, risk_name, worse_side
from refcvar.learners.risk import RiskBound, penalties
from refcvar.policies.forms import PolicyLike, as_policy
from refcvar.simulators.agents import Agent, play_agent
from refcvar.simulators.base import Simulator
from refcvar.simulators.compiled import CompiledSimulator
from refcvar.simulators.from_model import as_problem, as_simulator
from refcvar.simulators.playing import MOST_EPISODES, Played, play_compiled, play_simulator
from refcvar.version import __version__

if TYPE_CHECKING:
    from gymnasium import Env

Verdict = Literal["met", "broken", "undecided"]
# The share of an interval's chance of missing that goes to the totals beyond each end of the sample.
_UNSEEN_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """Every figure is an estimate in the user's units, and each interval has `confidence_level` on its own.

    `risk` is the goal's CVaR or tail probability. `verdict` is "undecided" while its interval straddles the bound,
    and None for a goal without a bound. Endless episodes are cut after `cut_at` steps. A simulator's totals stop
    there. A model's intervals allow for the steps after the cut, and for outcomes that were never drawn.
    """

    goal: Goal
    mean: Interval
    risk: Interval | None
    verdict: Verdict | None
    end_probability: Interval | None
    episodes: int
    seed: int
    confidence_level: float
    cut_at: int | None
    version: str = __version__

    def facts(self) -> list[tuple[str, str]]:
        cut = f", cut after {self.cut_at:,} steps" if self.cut_at else ""
        source = f"{self.episodes:,} episodes{cut}, seed {self.seed}, {100 * self.confidence_level:g}% intervals"
        facts = {
            "estimates": f"not exact: {source}",
            "mean": self.mean,
            risk_name(self.goal): self.risk,
            "bound": self.verdict,
            "P(end)": self.end_probability,
        }
        return [(name, str(fact)) for name, fact in facts.items() if fact is not None]

    def __str__(self) -> str:
        return aligned(self.facts())


def estimate(
    model: "Model | Simulator | Env",
    goal: Goal | None,
    policy: PolicyLike | Agent,
    *,
    episodes: Number = 10_000,
    seed: int = 0,
    confidence_level: Number = 0.95,
    discount: Number | None = None,
) -> Estimate:
    """Play `policy` for `episodes` episodes. The same seed gives the same estimate.

    On a model, the solver must agree that a bound can be met before the rollouts may say that it is.
    """
    model = as_problem(model, discount)
    found = by_rollouts(model, goal, policy, episodes, seed, confidence_level)
    if isinstance(model, Model) and found.risk and found.verdict == "met" and (best := _solved(model, found.goal)):
        verdicts: dict[str, Verdict] = {"infeasible": "broken", "undecided": "undecided"}
        return replace(found, risk=no_better_than(best, found.risk), verdict=verdicts.get(best.status, "met"))
    return found


def _solved(model: Model, goal: Goal) -> Solution | None:
    """A rough answer is enough, unless the bound is near the best risk. None if the model is too large."""
    best = None
    for tolerance, size in (0.1, MAX_SIZE // 30), (TOLERANCE, MAX_SIZE):
        with contextlib.suppress(TooLargeError):
            best = solve(model, goal, tolerance=tolerance, max_size=size)
            if best.status != "undecided":
                break
    return best


def no_better_than(best: Solution, risk: Interval) -> Interval:
    """An estimated risk, where the solver knows the best of all: it is no better, whatever the samples say."""
    ends = (best.lower, best.upper) if isinstance(best.goal, BestCVaR) else best.best_risk_bounds
    known = [end for end in ends or [best.best_risk] if end is not None]
    if not known or isinstance(best.goal, Neutral):
        return risk
    side = worse_side(best.model, best.goal)
    least, attained = min(side * end for end in known), max(side * end for end in known)
    value, low, high, kind = risk.times(side)
    return Interval(max(value, least), max(low, least), max(high, attained), kind).times(side)


def by_rollouts(
    model: Model | Simulator, goal: Goal | None, policy: PolicyLike | Agent,
    episodes: Number, seed: int = 0, confidence_level: Number = 0.95,
) -> Estimate:  # fmt: skip
    """`estimate` without the solver, for callers that have the optimum already."""
    goal = goal or (model.default_goal if isinstance(model, Model) else Neutral())
    count, seed, level = whole(episodes, "episodes"), whole(seed, "seed", least=0), _level(confidence_level)
    _check(goal, count)
    # A stream apart from `learn`'s, so that one seed does not grade a policy on the episodes that trained it.
    rng = np.random.default_rng(seed).spawn(1)[0]
    simulator = as_simulator(model)
    played = _play(model, simulator, policy, count, rng)
    if isinstance(model, Model):
        mean = _model_tail_mean(model, simulator, model.cost.floats, played.cost, 1, level)
    else:
        mean = tail_mean_interval(played.cost, 1, level, (-math.inf, math.inf))
    risk = _risk(model, simulator, goal, played, level)
    return Estimate(
        goal=goal,
        mean=mean.times(simulator.objective_sign),
        risk=risk,
        verdict=_verdict(goal, risk, simulator.constraint_sign),
        end_probability=_ending(model, played, level),
        episodes=count,
        seed=seed,
        confidence_level=level,
        cut_at=simulator.episode_limit if simulator.endless else None,
    )


def _play(
    model: Model | Simulator, simulator: Simulator, policy: PolicyLike | Agent, episodes: int, rng: np.random.Generator
) -> Played:
    if isinstance(policy, Agent):
        return play_agent(simulator, policy, episodes, rng)
    if isinstance(model, Model) and isinstance(simulator, CompiledSimulator):
        return play_compiled(simulator, as_policy(model, policy), episodes, rng, vet=functools.partial(checked, model))
    return play_simulator(simulator, as_policy(model, policy), episodes, rng)


def _level(given: Number) -> float:
    level = float(exact(given, "confidence_level"))
    if not 0 < level < 1:
        raise InputError(f"confidence_level is {given}; give a number between 0 and 1, such as 0.95")
    return level


def _check(goal: Goal, episodes: int) -> None:
    if not isinstance(goal, Goal):
        raise InputError(f"the goal is {goal!r}; give a refcvar.CVaR, Chance, BestCVaR or Neutral")
    if episodes > MOST_EPISODES:
        raise TooLargeError(f"{episodes:,} episodes are past the limit of {MOST_EPISODES:,}; ask for fewer `episodes=`")


def _limits(simulator: Simulator, step_costs: Floats) -> tuple[float, float]:
    """The least and the greatest total of steps that cost from the least to the greatest of `step_costs`."""
    weight = float((simulator.discount ** np.arange(simulator.episode_limit)).sum())
    low, high = float(step_costs.min()), float(step_costs.max())
    return min(low, low * weight), max(high, high * weight)


def _constraint_limits(simulator: Simulator, totals: Floats) -> tuple[float, float]:
    if simulator.constraint_bounds is None:
        return -math.inf, math.inf
    low, high = _limits(simulator, simulator.constraint_sign * np.array(simulator.constraint_bounds))
    slack = 1e-9 * max(abs(low), abs(high))
    if totals.min() < low - slack or totals.max() > high + slack:
        raise InputError("an episode's total lies outside what the simulator's constraint_bounds allow; widen them")
    return min(low, totals.min()), max(high, totals.max())


def _risk(model: Model | Simulator, simulator: Simulator, goal: Goal, played: Played, level: float) -> Interval | None:
    sign, totals = simulator.constraint_sign, played.constraint
    if isinstance(goal, Neutral):
        return None
    if isinstance(goal, Chance):
        return _chance(model, played, RiskBound.of(goal, sign, simulator.constraint_bounds).level, level)
    tail = tail_mass(goal.confidence)
    if isinstance(model, Model):
        return _model_tail_mean(model, simulator, model.constraint_cost.floats, totals, tail, level).times(sign)
    return tail_mean_interval(totals, tail, level, _constraint_limits(simulator, totals)).times(sign)


def _chance(model: Model | Simulator, played: Played, threshold: float, level: float) -> Interval:
    def interval(to_come: float) -> Interval:
        hits = penalties(RiskBound(slope=0), played.constraint + played.rest * to_come, threshold) > 0
        return probability_interval(int(hits.sum()), len(hits), level)

    if not (isinstance(model, Model) and model.endless):
        return interval(0)
    costs = model.constraint_cost.floats
    least, most = (side * Extremes(model, side * costs, math.inf).sure.from_any_state for side in (-1, 1))
    return interval(0)._replace(low=interval(least).low, high=interval(most).high)


def _ending(model: Model | Simulator, played: Played, level: float) -> Interval | None:
    if not (isinstance(model, Model) and model.true_ends.any()):
        return None
    found = probability_interval(
        int(model.true_ends[played.end[played.end >= 0].astype(np.int64)].sum()), len(played.end), level
    )
    if model.endless:  # An episode that was cut may yet end.
        return found._replace(high=1.0)
    return found._replace(low=1.0) if model.always_ends else found


def _model_tail_mean(
    model: Model, simulator: Simulator, costs: Floats, totals: Floats, tail: float, level: float
) -> Interval:
    """The samples speak for totals within their own range, and the model bounds what lies beyond it."""
    least, most, miss = float(totals.min()), float(totals.max()), 1 - level
    seen = tail_mean_interval(totals, tail, 1 - (1 - 2 * _UNSEEN_SHARE) * miss, (least, most))
    # With more mass than this beyond an end of the sample, some episode would have been drawn there.
    unseen = 1 - (_UNSEEN_SHARE * miss) ** (1 / len(totals))
    cut_weight = simulator.discount**simulator.episode_limit if model.endless else 0.0
    above, below = (Extremes(model, side * costs, max(-least, most)) for side in (1, -1))
    lost = below.allowance(-least, unseen, cut_weight, tail)
    if tail + unseen <= 1:  # Totals below the sample lie outside the tail.
        lost = min(lost, cut_weight * below.sure.from_any_state)
    widened = seen._replace(low=seen.low - lost, high=seen.high + above.allowance(most, unseen, cut_weight, tail))
    return widened.within(-below.mean, above.mean if tail == 1 else above.sure.total)


def _verdict(goal: Goal, risk: Interval | None, sign: int) -> Verdict | None:
    if risk is None or not isinstance(goal, CVaR | Chance):
        return None
    as_cost, bound = risk.times(sign if isinstance(goal, CVaR) else 1), RiskBound.of(goal, sign).bound
    bound += FEASIBILITY_TOLERANCE * abs(bound)
    return "met" if as_cost.high <= bound else "broken" if as_cost.low > bound else "undecided"
