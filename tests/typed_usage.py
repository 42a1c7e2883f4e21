"""What a user's type checker makes of refcvar. mypy reads this file, and nothing runs it.

Each `type: ignore` is a misuse that must be caught, since mypy reports an ignore that is not needed.
"""

from pathlib import Path
from typing import assert_type

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

import refcvar
from refcvar.testing import CORPUS, assert_optimal

model = refcvar.load("gridworld", size=5, discount=0.9)
goal = refcvar.CVaR(confidence=0.8, bound="1/3")
best = refcvar.solve(model, [goal, refcvar.Mean(bound=2, of="steps")], max_size=1e8)
run = refcvar.learn(model, goal, algorithm="ac-cvar", steps=1e6, lam_step=0.003)


def uniform(step: int, state: NDArray[np.int64], spent: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.full((len(state), 2), 0.5)


class Coin(refcvar.Simulator):
    actions, horizon = 2, 5

    def reset(self, rng: np.random.Generator) -> list[float]:
        return [0.0]

    def step(self, action: int) -> refcvar.Step:
        return refcvar.Step([0.0], cost=1, constraint_cost=1, ended=False)


assert_type(refcvar.__version__, str)
assert_type(model, refcvar.Model)
assert_type(model.with_options(horizon=3), refcvar.Model)
assert_type(refcvar.from_outcomes([("a", "go", "b", 1, 2.5)], start={"a": 1}), refcvar.Model)
assert_type(best.risk, float | None)
assert_type(best.plot(), Axes)
assert_type(run.policy, refcvar.Policy)
assert_type(refcvar.grade(model, goal, uniform), refcvar.Grade)
assert_type(refcvar.grade(model, None, {"start": {"safe": 0.5, "risky": 0.5}}).gap, float | None)
assert_type(refcvar.grade(model, run.goal, Path("policy.csv"), optimum=best).mean, float)
assert_type(refcvar.grade(Coin(), goal, refcvar.FunctionPolicy(uniform)), refcvar.Estimate)
assert_type(refcvar.estimate(model, goal, [[0.5, 0.5]], episodes=1e4).mean.low, float)
assert_type(refcvar.evaluate(model, best.policy).law.cvar(0.9), float)
assert_type(refcvar.Law([0, 1], [0.5, 0.5]).cvar(confidence=0.9), float)
assert_type(refcvar.Law(np.arange(2.0), np.full(2, 0.5)).cvar([0.5, 0.9]), NDArray[np.float64])
assert_type(refcvar.frontier(model, goal), refcvar.Frontier)
assert_type(refcvar.compare(model, goal, steps=1e5), refcvar.Comparison)
assert_type(refcvar.check_gradient(model, goal, lambda episodes: episodes.theta).passed, bool)
assert_type(refcvar.values(model, uniform).v(0, [0, 1], 0.0), NDArray[np.float64])
assert_type(refcvar.certify(model, goal, "proof.json"), refcvar.Certificate)
assert_type(assert_optimal(CORPUS["local-nu"].model, None, best.policy), refcvar.Grade)

refcvar.slove(model)  # type: ignore[attr-defined]
refcvar.solve(goal)  # type: ignore[arg-type]
refcvar.solve(model, tolerence=0.1)  # type: ignore[call-arg]
refcvar.CVaR(alpha=0.8, bound=4)  # type: ignore[call-arg]
refcvar.evaluate(model, best)  # type: ignore[arg-type]
print(best.lower + 1)  # type: ignore[operator]
print(run.polcy)  # type: ignore[attr-defined]
