"""The settings of learners."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dp.errors import InputError
from dp.numerics.exact import exact, positive, whole
from refcvar.learners.features import Features, features_from
from refcvar.learners.schedules import Schedule


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field can be changed by keyword or from text. A field that is None is chosen from the warm-up."""

    def changed(self, given: Mapping[str, Any]) -> Self:
        names = [field.name for field in dataclasses.fields(self)]
        if "assurance" in given and "assurance" not in names:
            raise InputError(
                "the paper's learners give no assurance; give plug-in, q-learning or fitted-q as the `algorithm=`"
            )
        for name in given.keys() - set(names):
            raise InputError(f"this learner has no setting {name!r}; it has {', '.join(names)}")
        read = {name: _read(name, value, getattr(self, name)) for name, value in given.items() if value is not None}
        return dataclasses.replace(self, **read)

    def as_json(self) -> dict[str, Any]:
        """The settings as plain values, which `changed` reads back."""
        return {field.name: _plain(getattr(self, field.name)) for field in dataclasses.fields(self)}


@dataclass(frozen=True, kw_only=True)
class OurSettings(Settings):
    """The settings of `plug-in`, `q-learning` and `fitted-q`.

    Attributes:
        margin: How far to keep from each bound, in standard errors of the learner's own estimate of the risk. At 0 it
            aims at the bound. The default is 4, or 2 for `fitted-q`. It is no guarantee, and checkpoints before the
            last have none.
        memory_mb: The most that the tables take, by default 1,000. `plug-in` and `q-learning` coarsen their grid to
            fit. If 24 bins do not fit, or they meet over 200 states for each MB, they refuse in the first quarter of
            the run, or go on as `fitted-q` if no algorithm was named; later, they return the last checkpoint.
            `fitted-q` drops its oldest samples.
        assurance: A probability, such as 0.95, with which to show that the bound holds. By default, none.
        bins: For `plug-in` (1,024) and `q-learning` (8,192): the most budgets kept. Large models get fewer. Costs with
            a small common unit are kept exactly, and others are shared between bins.
    """

    margin: float
    memory_mb: int = 1000
    assurance: float | None = None


@dataclass(frozen=True, kw_only=True)
class PaperSettings(Settings):
    """The settings that the paper's seven learners share.

    A run begins with uniform play, which measures the spreads of the costs and the range of the features. Step sizes
    are relative to those, and the rest is in the user's units. Each step size is a `Schedule`.

    Attributes:
        features: "table" has an indicator for each state, and step if the horizon matters, and is the default where
            states have no coordinates. "radial[:COUNT[:WIDTH]]" is a `RadialBasis`, and "fourier[:COUNT[:ORDER]]" a
            `Fourier`. Or give a matrix with a row for each state, or a batched function `(step, observation) ->
            matrix`. A model's table of features may hold 2e8 numbers.
        boost: Policy features that uniform play seldom meets are scaled up by this at most. The default is 30, and 1
            leaves them as they are.
        theta_max: The box for `theta`, by default 20.
        lam_max: The first ceiling on `lam`. By default, the spread of the cost over that of the risk.
        patience: `lam_max` doubles if the mean of `lam` over this many steps is 75% of it. The default is 1e7 in
            Algorithm 1, and 2e6 in Algorithm 2.
        cut_after: The steps that an episode of a shortest path is given. The default is 4 for each state of a model, or
            a fiftieth of a run on a simulator, and 200 at least.
        nu_range: The interval for `nu`. By default, the range of the total up to the bound.
        nu: The first level. By default, the VaR of uniform play.
        lam: The first multiplier, by default 0.
        theta: The first parameters, by default zeros.
        cost_scale: The spread of the objective's total. By default it is measured.
        constraint_scale: That of the constraint total.
        raw_steps: True takes step sizes literally, in the user's units.
        allow_any_timescales: True runs schedules that break the paper's Assumptions 6 and 8, which order their powers
            and not their sizes.
    """

    theta_step: Schedule
    nu_step: Schedule
    lam_step: Schedule
    features: Features | None = None
    boost: float = 30.0
    theta_max: float = 20.0
    lam_max: float | None = None
    patience: int | None = None
    cut_after: int | None = None
    nu_range: tuple[float, float] | None = None
    nu: float | None = None
    lam: float | None = None
    theta: Any = None
    cost_scale: float | None = None
    constraint_scale: float | None = None
    raw_steps: bool = False
    allow_any_timescales: bool = False


@dataclass(frozen=True, kw_only=True)
class PolicyGradientSettings(PaperSettings):
    """The further settings of Algorithm 1: `pg`, `pg-cvar` and `pg-cc`. Schedules count updates.

    On a simulator, `batch` is fitted to about 200 updates, `patience` is a twentieth of the steps, and there is one
    radial or Fourier feature for each 300 steps.

    Attributes:
        batch: The paper's `N`, the episodes of an update. The default is 10,000, and memory does not grow with it.
        nu_step: The paper's `z3`, by default "0.02,0.55,2000".
        theta_step: `z2`, by default "0.3,0.6,2000".
        lam_step: `z1`, by default "3,0.65,2000".
    """

    batch: int | None = None
    nu_step: Schedule = Schedule(0.02, 0.55, 2000)
    theta_step: Schedule = Schedule(0.3, 0.6, 2000)
    lam_step: Schedule = Schedule(3, 0.65, 2000)


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(PaperSettings):
    """The further settings of Algorithm 2: `ac`, `ac-cvar-spsa`, `ac-cvar` and `ac-var`. Schedules count episodes.

    Attributes:
        critic_step: The paper's `z4`, by default "0.03,0.55,5e6".
        nu_step: `z3`, by default "3e-5,0.6,5e6".
        theta_step: `z2`, by default "3e-4,0.65,5e6".
        lam_step: `z1`, by default "5e-3,0.7,5e6".
        perturbation: SPSA's `Delta` in spacings of the knots, by default "0.5,0.05,5e6".
        knots: The critic's hat functions of the budget, by default 16. Each feature is multiplied by each.
        policy_knots: The policy's, by default 16, or 2 for SPSA.
        budget_range: Where the knots lie. By default it follows from the goal.
        critic: The critic's first weights, by default zeros.
    """

    critic_step: Schedule = Schedule(0.03, 0.55, 5e6)
    nu_step: Schedule = Schedule(3e-5, 0.6, 5e6)
    theta_step: Schedule = Schedule(3e-4, 0.65, 5e6)
    lam_step: Schedule = Schedule(5e-3, 0.7, 5e6)
    perturbation: Schedule = Schedule(0.5, 0.05, 5e6)
    knots: int = 16
    policy_knots: int = 16
    budget_range: tuple[float, float] | None = None
    critic: Any = None


def _read(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, Schedule):
        return default.changed_to(value, name)
    if isinstance(default, bool):
        if str(value).lower() not in ("true", "false"):
            raise InputError(f"{name} is {value!r}; give true or false")
        return str(value).lower() == "true"
    if isinstance(default, int) or name.endswith(("knots", "batch", "patience", "cut_after")):
        return whole(value, name)
    if name == "assurance":
        if not 0 < (level := float(exact(value, name))) < 1:
            raise InputError(f"assurance is {value}; give a probability between 0 and 1, such as 0.95")
        return level
    if name == "margin":
        if (errors := float(exact(value, name))) < 0:
            raise InputError(f"margin is {value}; give a number of standard errors, or 0 to aim at the bound")
        return errors
    if name == "features":
        return features_from(value)
    if name in ("theta", "critic"):
        return _array(value, name)
    if name.endswith("_range"):
        ends = [float(exact(end, name)) for end in (value.split(",") if isinstance(value, str) else np.ravel(value))]
        if len(ends) != 2 or ends[0] > ends[1]:
            raise InputError(f"{name} is {value!r}; give its lower end and then its upper end")
        return tuple(ends)
    return float(exact(value, name)) if name in ("nu", "lam") else positive(value, name)


def _array(value: Any, name: str) -> Any:
    try:
        return np.asarray_chkfinite(value, float)
    except ValueError:
        raise InputError(f"{name} is not an array of finite numbers; give one") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Schedule | Features):
        return str(value)
    return np.asarray(value).tolist() if isinstance(value, np.ndarray | tuple) else value
