"""What a solver returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dp.evaluate import Evaluation, evaluate, mean_and_std
from dp.goals import Goal, Neutral
from dp.model import Model
from dp.policy import Policy

Status = Literal["optimal", "infeasible"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution:
    """All figures are in the user's units.

    `lower` and `upper` enclose the optimum: of the CVaR under `BestCVaR`, else of the mean. `mean` and `risk` come
    from evaluating `policy`, on first use. If the goal is infeasible, `policy` is the safest one and has `best_risk`.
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

    @cached_property
    def evaluation(self) -> Evaluation:
        return evaluate(self.model, self.policy)

    @cached_property
    def mean(self) -> float:
        if isinstance(self.goal, Neutral):
            return mean_and_std(self.model, self.policy)[0]
        return self.evaluation.mean

    @property
    def risk(self) -> float | None:
        return None if isinstance(self.goal, Neutral) else self.goal.risk(self.evaluation.law)

    def __repr__(self) -> str:
        risk = "" if self.risk is None else f", risk {self.risk:.7g}"
        return f"<Solution {self.status} by the {self.route} route: mean {self.mean:.7g}{risk}>"
