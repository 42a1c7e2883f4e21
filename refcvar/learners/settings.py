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
    """`margin` is how far a learner keeps from the bound, in standard errors of its own estimate of the risk.

    `memory_mb` is the most that its tables may take, and `assurance` the level at which it checks the bound.
    """

    margin: float
    memory_mb: int = 1000
    assurance: float | None = None


@dataclass(frozen=True, kw_only=True)
class PaperSettings(Settings):
    """Step sizes are relative to `cost_scale`, `constraint_scale` and the features' size, unless `raw_steps` is set.

    The rest is in the user's units. `nu`, `lam` and `theta` are the first iterate.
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
    """`batch` is N, and schedules count updates."""

    batch: int | None = None
    nu_step: Schedule = Schedule(0.02, 0.55, 2000)
    theta_step: Schedule = Schedule(0.3, 0.6, 2000)
    lam_step: Schedule = Schedule(3, 0.65, 2000)


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(PaperSettings):
    """Schedules count episodes. `perturbation` is SPSA's Delta, in spacings of the budget's `knots`."""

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
