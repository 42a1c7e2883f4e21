"""Small problems with exact optima. Each is built to catch one mistake, and its name and numbers never change."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from types import MappingProxyType
from typing import Any

from dp.goals import BestChance, BestCVaR, BestVaR, Chance, CVaR, Goal, Mean, MeanCVaR, Neutral
from dp.model import Model
from dp.model.build import from_outcomes

Rows = list[tuple[Any, ...]]


@dataclass(frozen=True, eq=False, repr=False)
class CorpusProblem:
    """A small problem with an exact optimum, built to catch one mistake. `CORPUS` has them by name.

    Names and numbers never change, and `certify(problem.model)` proves each optimum.

    Attributes:
        name: Its key in `CORPUS`.
        mistake: What it catches.
        model: The model, whose own goal is `goal`.
        goal: The goal.
        optimum: The best value of the goal's objective, or None if no policy meets the bounds.
        rows: The model's outcomes, as given to `from_outcomes`.
        options: The keywords given with them.

    Examples:
        >>> import refcvar
        >>> from refcvar.testing import CORPUS
        >>> CORPUS["ties-at-var"].optimum, CORPUS["ties-at-var"].mistake
        (Fraction(93, 35), 'taking CVaR as the mean of all totals at or past the VaR')
    """

    name: str
    mistake: str
    goal: Goal | tuple[Goal, ...]
    optimum: Fraction | None
    rows: Rows
    options: Mapping[str, Any]

    @cached_property
    def model(self) -> Model:
        return replace(from_outcomes(self.rows, name=self.name, **self.options), default_goal=self.goal)

    def __repr__(self) -> str:
        return f"<Problem {self.name}>"


def _problem(
    name: str, mistake: str, goal: Goal | tuple[Goal, ...], optimum: str | None, rows: Rows, **options: Any
) -> CorpusProblem:
    return CorpusProblem(name, mistake, goal, None if optimum is None else Fraction(optimum), rows, options)


def _arms(safe: float, risky: dict[float, float], state: str = "start") -> Rows:
    """One decision, between a sure value and values with their probabilities."""
    return [(state, "safe", "end", 1, safe), *((state, "risky", "end", p, value) for value, p in risky.items())]


def _detour(safe: float, first: tuple[float, float], second: tuple[float, float]) -> Rows:
    """A sure cost with no constraint cost, or two steps, each with a cost and a constraint cost."""
    detour = [("start", "risky", "halfway", 1, *first), ("halfway", "go", "end", 1, *second)]
    return [("start", "safe", "end", 1, safe, 0), *detour]


def _routes() -> Rows:
    """Each has a cost, a constraint cost and steps: the road (6, 0, 1), the toll (0, 4, 1) and the detour (0, 0, 2)."""
    return [*_detour(6, (0, 0), (0, 0)), ("start", "toll", "end", 1, 0, 4)]


def _cvar(confidence: float, bound: float) -> CVaR:
    return CVaR(confidence=confidence, bound=bound)


def _chance(threshold: float, bound: float) -> Chance:
    return Chance(threshold=threshold, bound=bound)


# fmt: off
_PROBLEMS = (
    _problem("ties-at-var", "taking CVaR as the mean of all totals at or past the VaR",
             _cvar(0.8, 4), "93/35", _arms(3, {0: 0.5, 2: 0.4, 10: 0.1})),
    _problem("strictly-past-var", "taking CVaR as the mean of the totals strictly past the VaR",
             _cvar(0.8, 6), "7/5", _arms(4, {0: 0.7, 2: 0.2, 10: 0.1})),
    _problem("var-for-cvar", "bounding the VaR in place of the CVaR",
             _cvar(0.9, 5), "5/3", _arms(2, {0: 0.95, 20: 0.05})),
    _problem("wrong-tail", "averaging the best totals in place of the worst",
             _cvar(0.75, 3.5), "11/4", _arms(3, {0: 0.5, 4: 0.5})),
    _problem("confidence-flipped", "reading the confidence as the mass of the tail",
             _cvar(0.9, 8), "9/2", _arms(5, {1: 0.8, 11: 0.2})),
    _problem("unscaled-excess", "not dividing the excess over nu by 1 - confidence",
             _cvar(0.5, 5), "15/4", _arms(4, {0: 0.75, 12: 0.25})),
    _problem("worst-case-for-cvar", "minimising the worst total in place of the CVaR",
             BestCVaR(confidence=0.8), "5", _arms(6, {0: 0.9, 10: 0.1})),
    _problem("must-randomise", "searching deterministic policies only",
             _cvar(0.8, 4), "3/2", _arms(2, {0: 0.9, 10: 0.1})),
    _problem("duality-gap", "reporting the Lagrangian dual's value as the optimum",
             _cvar(0.8, 4.5), "11/8", _arms(2, {0: 0.9, 10: 0.1})),
    _problem("local-nu", "keeping nu at the VaR of the safest policy, which is only a local optimum",
             _cvar(0.8, 5), "1", _arms(2, {0: 0.9, 10: 0.1})),
    _problem("negative-nu", "keeping nu at 0 or above",
             _cvar(0.8, -1), "-9/4", _arms(-2, {-4: 0.9, 6: 0.1})),
    _problem("remember-budget", "a policy that does not read what it has spent",
             _cvar(0.75, 4), "11/4",
             [("start", "go", "fork", 0.5, 0), ("start", "go", "fork", 0.5, 2), *_arms(2, {0: 0.5, 3: 0.5}, "fork")]),
    _problem("read-the-clock", "a policy that does not read the step, under a horizon",
             Neutral(), "5", [("start", "work", "start", 1, 2), ("start", "sell", "end", 1, 3)],
             horizon=2, objective="reward"),
    _problem("horizon-off-by-one", "taking one decision more or fewer than the horizon",
             Neutral(), "3", [("start", "wait", "start", 1, 1), ("start", "leave", "end", 1, 3.5)], horizon=3),
    _problem("forgotten-discount", "not discounting at all",
             Neutral(), "2", _detour(3, (0, 0), (4, 0)), discount=0.5),
    _problem("undiscounted-constraint", "discounting the cost but not the constraint cost",
             _chance(3, 0.25), "1/2", _detour(2, (0, 0), (1, 4)), discount=0.5),
    _problem("discount-from-one", "discounting the first step too",
             _chance(3, 0.25), "7/4", _detour(2, (1, 4), (0, 0)), discount=0.5),
    _problem("discounted-probability", "discounting the indicator of a bad total",
             _chance(4, 0.25), "3/2", _detour(2, (0, 0), (0, 10)), discount=0.5),
    _problem("infeasible", "returning the safest policy when none meets the bound",
             _cvar(0.8, 2.5), None, _arms(3, {0: 0.9, 10: 0.1})),
    _problem("barely-feasible", "asking for a risk strictly below the bound",
             _cvar(0.8, 3), "3", _arms(3, {0: 0.9, 10: 0.1})),
    _problem("slack-bound", "making the constraint tight, as a negative multiplier does",
             _chance(6, 0.25), "1", _arms(1, {0: 0.5, 6: 0.5})),
    _problem("threshold-tie", "testing total > threshold in place of total >= threshold",
             _chance(5, 0.1), "3/2", _arms(2, {0: 0.8, 5: 0.2})),
    _problem("decimal-tie", "adding in floats, where 0.1 + 0.7 is below 0.8",
             _chance(0.8, 0.25), "3/4", _detour(1, (0, 0.1), (0, 0.7))),
    _problem("merged-outcomes", "replacing outcomes that share a next state by their mean cost",
             _cvar(0.5, 4), "11/4", _arms(3, {0: 0.5, 5: 0.5})),
    _problem("rare-catastrophe", "dropping, or never sampling, a very unlikely outcome",
             _cvar(0.99, 2), "494999/499999", _arms(1, {0: 0.999999, 500_000: 0.000001})),
    _problem("reward-signs", "turning rewards into costs without turning the bound",
             _cvar(0.8, 1), "15/7", _arms(2, {5: 0.8, -5: 0.2}), objective="reward"),
    _problem("risk-of-objective", "bounding the CVaR of the cost in place of the constraint cost",
             _cvar(0.5, 4), "3/2",
             [("start", "safe", "end", 1, 2, 0), ("start", "risky", "end", 0.5, 0, 0),
              ("start", "risky", "end", 0.5, 2, 8)]),
    _problem("per-step-risk", "comparing each step with the threshold in place of the total",
             _chance(3, 0.5), "3/2", _detour(3, (0, 2), (0, 2))),
    _problem("random-start", "imposing the bound from each start state in place of the start distribution",
             _chance(1, 0.25), "1", [*_detour(4, (0, 1), (0, 0)), ("calm", "go", "end", 1, 0, 0)],
             start={"start": 0.5, "calm": 0.5}),
    # A share q of risky has the mean 2 - 2q, and the constraint cost 4q.
    _problem("expected-cost", "meeting a bound on a mean in every episode, in place of on average",
             Mean(bound=1), "3/2", _detour(2, (0, 4), (0, 0))),
    # The bounds allow the toll a quarter of the episodes and the detour half, which leaves the road a quarter.
    _problem("three-policies", "mixing two policies only, where two constraints need three",
             (Mean(bound=1), Mean(bound=1.5, of="steps")), "3/2", _routes()),
    # The first bound needs a share of risky of 1/4 at most, and the second 1/2 at least.
    _problem("conflict", "checking that each bound can be met, but not that both can",
             (Mean(bound=1), Mean(bound=1, of="cost")), None, _detour(2, (0, 4), (0, 0))),
    _problem("best-chance", "reporting the chance of the policy with the best mean",
             BestChance(threshold=3), "1/5", _arms(3, {0: 0.8, 20: 0.2})),
    _problem("best-var", "reporting the VaR of the policy with the best CVaR",
             BestVaR(confidence=0.8), "1", _arms(3, {1: 0.8, 20: 0.2})),
    # Safe has 2. Risky has the mean 1 and the CVaR 5, so it has 1.8. The sum is concave in the share.
    _problem("mean-cvar", "giving the weight to the mean in place of the CVaR",
             MeanCVaR(weight=0.2, confidence=0.8), "9/5", _arms(2, {0: 0.9, 10: 0.1})),
    # The mean 2 - q needs q >= 1/4, and the CVaR is min(2 + 4q, 10 - 5q).
    _problem("best-cvar-within-mean", "dropping the constraint where the objective is a risk",
             (BestCVaR(confidence=0.8), Mean(bound=1.75)), "3", _arms(2, {0: 0.9, 10: 0.1})),
)
# fmt: on
CORPUS: Mapping[str, CorpusProblem] = MappingProxyType({problem.name: problem for problem in _PROBLEMS})
