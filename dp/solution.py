"""What a solver returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dp.errors import limited_by
from dp.evaluate import Evaluation, evaluate, mean_and_std
from dp.evaluate.ending import end_probability
from dp.goals import BestCVaR, Chance, Goal, Neutral
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.policy import Policy
from dp.programme import Programme

Status = Literal["optimal", "bounded", "infeasible", "undecided"]


def quotation(model: Model, version: str) -> tuple[str, str]:
    """The line that names a result in a paper."""
    return "quote", f"refcvar {version}, model {model.fingerprint}"


def ending_text(model: Model, chance: str) -> str:
    return chance + ("; other episodes go on for ever" if model.endless else "; the horizon cuts the other episodes")


def _installed_version() -> str:
    from importlib import metadata  # It is slow to import.

    return next((found.version for found in metadata.distributions(name="refcvar")), "(not installed)")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution:
    """All figures are in the user's units.

    `lower` and `upper` enclose the optimum: of the CVaR under `BestCVaR`, else of the mean. `mean` and `risk` come
    from evaluating `policy`, on first use. If the goal is infeasible or undecided, `policy` is the safest one, it
    attains `best_risk`, and the best risk of all lies in `best_risk_bounds`.

    An answer that is not `exact` comes from a rounded lattice, or rests on a tie too large to settle. Its
    `mean` is still that of the policy, and its `risk`
    is a guarantee: the true risk is no worse. `stopped_short` says that its bracket is wider than the tolerance.
    """

    model: Model
    goal: Goal
    status: Status
    route: str
    policy: Policy
    lower: float | None = None
    upper: float | None = None
    nu: float | None = None
    lam: float | None = None
    best_risk: float | None = None
    best_risk_bounds: tuple[float, float] | None = None
    stopped_short: bool = False
    guaranteed: tuple[float, float] | None = None
    max_size: int = MAX_SIZE

    @property
    def exact(self) -> bool:
        return self.guaranteed is None

    @cached_property
    def programme(self) -> Programme:
        return Programme.of(self.model, self.goal)

    @cached_property
    def evaluation(self) -> Evaluation:
        with limited_by("max_size"):
            return evaluate(self.model, self.policy, limit=self.max_size // 3)

    @cached_property
    def mean(self) -> float:
        if self.guaranteed:
            return self.guaranteed[0]
        if isinstance(self.goal, Neutral):
            return mean_and_std(self.model, self.policy)[0]
        return self.evaluation.mean

    @property
    def risk(self) -> float | None:
        if self.guaranteed:
            return self.guaranteed[1]
        return None if isinstance(self.goal, Neutral) else self.goal.risk(self.evaluation.law)

    @cached_property
    def end_probability(self) -> float | None:
        """The chance that `policy` reaches an end state, if there is one, and is not cut by the horizon."""
        if self.exact and not isinstance(self.goal, Neutral):
            return self.evaluation.end_probability
        bracket = end_probability(self.model, self.policy, limit=self.max_size // 3)
        return bracket and bracket[0]

    def __str__(self) -> str:
        facts = [
            ("model", self.model.describe()),
            ("goal", self.goal.describe(self.model.constraint_sign)),
            ("status", self.status + ("" if self.best_risk is None else "; the figures are the safest policy's")),
            ("mean", f"{self.mean:.10g}"),
        ]
        if self.risk is not None:
            name = "P(tail)" if isinstance(self.goal, Chance) else "CVaR"
            facts.append((name, f"{self.risk:.10g}" if self.exact else f"{self.risk!r} or better (guaranteed)"))
        if not self.exact and self.lower is not None:
            optimised = "CVaR" if isinstance(self.goal, BestCVaR) else "mean"
            short = ", which is wider than the tolerance" * self.stopped_short
            facts.append(("bounds", f"the best {optimised} lies in [{self.lower!r}, {self.upper!r}]{short}"))
        if self.end_probability is not None and not self.model.always_ends:
            facts.append(("P(end)", ending_text(self.model, f"{self.end_probability:.10g}")))
        return "\n".join(f"{name:7}  {text}" for name, text in [*facts, quotation(self.model, _installed_version())])

    def __repr__(self) -> str:
        risk = "" if self.risk is None else f", risk {'' if self.exact else 'no worse than '}{self.risk:.7g}"
        return f"<Solution {self.status} by the {self.route} route: mean {self.mean:.7g}{risk}>"
