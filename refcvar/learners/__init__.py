"""The learners, by the name that `algorithm=` takes. Each sees a simulator and a goal, never a model.

| Name | Goal | From the paper | Default steps |
|---|---|---|---|
| `plug-in` | any | no | 2e7 |
| `q-learning` | neutral, CVaR, chance or mean | no | 2e7 |
| `fitted-q` | neutral, CVaR, chance or mean | no | 2e7 |
| `pg` | neutral | Algorithm 1 with `lam = 0` | 1e8 |
| `pg-cvar` | CVaR or mean | Algorithm 1 | 2e8 |
| `pg-cc` | chance or mean | Section 5.1 | 1e8 |
| `ac` | neutral | Algorithm 2 with `lam = 0` | 3e6 |
| `ac-cvar-spsa` | CVaR or mean | Algorithm 2, SPSA | 3e7 |
| `ac-cvar` | CVaR or mean | Algorithm 2, semi-trajectory | 2e7 |
| `ac-var` | chance or mean | Section 5.2 | 2e7 |

A simulator in Python gets a hundredth of these steps, and a Gymnasium environment 200,000 at most. `fitted-q` gets 1e6
on either. Give the settings below as keywords to `learn`, or as `--set NAME=VALUE`.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from dp.goals import Chance, CVaR, Mean, Neutral
from refcvar.learners import actor_critic, policy_gradient, training
from refcvar.learners.cells.fitted_q import FittedQ
from refcvar.learners.run import Task
from refcvar.learners.settings import ActorCriticSettings, OurSettings, PolicyGradientSettings, Settings
from refcvar.learners.tabular.plug_in import PlugIn
from refcvar.learners.tabular.q_learning import QLearner, TabularSettings


class Algorithm(NamedTuple):
    """`train` records its iterates in the task, and returns the settings with its own choices filled in.

    `goals` are the kinds of single goal that it pursues. One that takes `every_goal` gets any other as the task's
    `aim`. A `tabular` one needs discrete observations. `python_steps` is its own budget on a Python simulator.
    """

    train: Callable[[Task, Any], Settings]
    goals: tuple[type, ...]
    settings: Settings
    steps: int
    summary: str
    from_paper: bool = True
    every_goal: bool = False
    tabular: bool = False
    python_steps: int | None = None


_PG, _AC = PolicyGradientSettings(), ActorCriticSettings()
# A policy with fine budget features is good only at the nu that it was trained on, which then holds SPSA's nu there.
_SPSA = ActorCriticSettings(policy_knots=2)
_ANY, _CVAR, _CHANCE = (Neutral, CVaR, Chance, Mean), (CVaR, Mean), (Chance, Mean)
_ac, _spsa, _semi, _chance = (
    functools.partial(actor_critic.train, variant)
    for variant in (actor_critic.NEUTRAL, actor_critic.SPSA, actor_critic.SEMI_TRAJECTORY, actor_critic.CHANCE)
)
_plug_in, _q_learning, _fitted_q = (functools.partial(training.train, kind) for kind in (PlugIn, QLearner, FittedQ))

ALGORITHMS = {
    "pg": Algorithm(policy_gradient.train, (Neutral,), _PG, 100_000_000, "Algorithm 1 with lam = 0"),
    "pg-cvar": Algorithm(policy_gradient.train, _CVAR, _PG, 200_000_000, "Algorithm 1"),
    "pg-cc": Algorithm(policy_gradient.train, _CHANCE, _PG, 100_000_000, "Algorithm 1 for a chance constraint"),
    "ac": Algorithm(_ac, (Neutral,), _AC, 3_000_000, "Algorithm 2 with lam = 0"),
    "ac-cvar-spsa": Algorithm(_spsa, _CVAR, _SPSA, 30_000_000, "Algorithm 2, with SPSA for nu"),
    "ac-cvar": Algorithm(_semi, _CVAR, _AC, 20_000_000, "Algorithm 2, semi-trajectory"),
    "ac-var": Algorithm(_chance, _CHANCE, _AC, 20_000_000, "The chance-constrained actor-critic"),
    "plug-in": Algorithm(
        _plug_in, _ANY, TabularSettings(), 20_000_000, "Estimates the model and solves it exactly",
        from_paper=False, every_goal=True, tabular=True,
    ),
    # Its policy lives on the grid, where plug-in's only explores there.
    "q-learning": Algorithm(
        _q_learning, _ANY, TabularSettings(bins=8192), 20_000_000, "Model-free Q-learners",
        from_paper=False, tabular=True,
    ),
    "fitted-q": Algorithm(
        _fitted_q, _ANY, OurSettings(margin=2.0), 20_000_000, "Fitted Q-iteration on learned cells",
        from_paper=False, python_steps=1_000_000,
    ),
}  # fmt: skip
