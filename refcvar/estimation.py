"""Grading by rollouts, where a policy can be neither evaluated exactly nor bracketed."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from dp.arrays import Floats
from dp.errors import InputError, TooLargeError
from dp.evaluate import checked
from dp.exact import Number, exact, whole
from dp.goals import BestCVaR, Chance, CVaR, Goal, Neutral
from dp.law import tail_mass
from dp.model import Model
from refcvar.agents import Agent, play_agent
from refcvar.intervals import Interval, probability_interval, tail_mean_interval
from refcvar.learners.run import Aim, reaching
from refcvar.policies import PolicyLike, as_policy
from refcvar.simulators.base import Simulator
from refcvar.simulators.compiled import CompiledSimulator
from refcvar.simulators.from_model import as_problem, as_simulator
from refcvar.simulators.playing import MOST_EPISODES, Played, play_compiled, play_simulator
from refcvar.version import __version__
from refcvar.wording import aligned, risk_name

if TYPE_CHECKING:
    from gymnasium import Env

Verdict = Literal["met", "broken", "undecided"]


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """Every figure is an estimate in the user's units, and each interval has `confidence_level` on its own.

    `risk` is the goal's CVaR or tail probability. `verdict` is "undecided" while its interval straddles the bound,
    and None for a goal without a bound. Endless episodes are cut after `cut_at` steps, and the totals stop there.
    """

    goal: Goal
    mean: Interval
    risk: Interval | None
    verdict: Verdict | None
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
    """Play `policy` for `episodes` episodes. The same seed gives the same estimate."""
    model = as_problem(model, discount)
    goal = goal or (model.default_goal if isinstance(model, Model) else Neutral())
    count, seed, level = whole(episodes, "episodes"), whole(seed, "seed", least=0), _level(confidence_level)
    _check(goal, count)
    # A stream apart from `learn`'s, so that one seed does not grade a policy on the episodes that trained it.
    rng = np.random.default_rng(seed).spawn(1)[0]
    simulator = as_simulator(model)
    limits = _limits(simulator, model.cost.floats) if isinstance(model, Model) else (-math.inf, math.inf)
    played = _play(model, simulator, policy, count, rng)
    risk = _risk(simulator, goal, played.constraint, level)
    return Estimate(
        goal=goal,
        mean=tail_mean_interval(played.cost, 1, level, limits).times(simulator.objective_sign),
        risk=risk,
        verdict=_verdict(goal, risk, simulator.constraint_sign),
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
        raise TooLargeError(f"{episodes:,} episodes are past the limit of {MOST_EPISODES:,}; ask for fewer")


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


def _risk(simulator: Simulator, goal: Goal, totals: Floats, level: float) -> Interval | None:
    sign = simulator.constraint_sign
    if isinstance(goal, Chance):
        threshold = Aim.of(goal, sign, simulator.constraint_bounds).threshold
        return probability_interval(int(reaching(totals, threshold).sum()), len(totals), level)
    if isinstance(goal, CVaR | BestCVaR):
        limits = _constraint_limits(simulator, totals)
        return tail_mean_interval(totals, tail_mass(goal.confidence), level, limits).times(sign)
    return None


def _verdict(goal: Goal, risk: Interval | None, sign: int) -> Verdict | None:
    if risk is None or not isinstance(goal, CVaR | Chance):
        return None
    as_cost, bound = risk.times(sign if isinstance(goal, CVaR) else 1), Aim.of(goal, sign).bound
    return "met" if as_cost.high <= bound else "broken" if as_cost.low > bound else "undecided"
