"""What the paper's learners need before their first update: features, units, projection sets and a first iterate."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dp.clock import Clock
from dp.errors import InputError
from dp.numerics.arrays import Bools, Floats
from refcvar.learners.basis import FeatureRows
from refcvar.learners.boltzmann import BoltzmannPolicy, Hats
from refcvar.learners.features import MAX_ENTRIES, balanced, check_entries, default_features
from refcvar.learners.projections import Bounds, Doubling
from refcvar.learners.risk import RiskBound
from refcvar.learners.run import Task
from refcvar.learners.schedules import Schedule
from refcvar.learners.settings import PaperSettings
from refcvar.learners.warm_up import WarmUp, scale_of, warm_up
from refcvar.simulators.base import Cut, Episode
from refcvar.simulators.compiled import CompiledSimulator

Chosen = TypeVar("Chosen", bound=PaperSettings)
_PATIENCE = 2_000_000
_FEWEST_STEPS, _STEPS_A_STATE, _FEWEST_EPISODES = 200, 4, 50


class DivergedError(InputError):
    """An iterate overflowed or became NaN."""


class Rates(NamedTuple):
    """The step sizes of one update in the user's units: z1 to z4, and SPSA's Delta."""

    lam: float
    theta: float
    nu: float
    critic: float = 0.0
    delta: float = 0.0


def moving(settings: PaperSettings, risk: RiskBound) -> dict[str, Schedule]:
    """The schedules that a goal uses, fastest first."""
    used = {"nu_step": risk.free_level, "theta_step": True, "lam_step": risk.active}
    return {name: getattr(settings, name) for name in used if used[name]}


class Setup(Generic[Chosen]):
    """`settings` is the given settings with every choice filled in. `nu` is a cost, and `theta` changes in place."""

    def __init__(
        self, task: Task, settings: Chosen, knots: int = 1, policy_knots: int = 1, most_features: int = MAX_ENTRIES
    ) -> None:
        if cut_after := _cut_after(task, settings.cut_after):
            task.cut = Cut(cut_after)
        self.task, self.warm_up = task, warm_up(task)
        simulator, risk, sign = task.simulator, task.risk, task.simulator.constraint_sign
        features = settings.features or default_features(simulator, self.warm_up, most_features)
        self.plain_basis = features.fit(simulator, self.warm_up, knots)
        self.basis, curvature = balanced(self.plain_basis, self.warm_up, settings.boost)
        self.curvature = 2 * curvature
        self.cost_scale = settings.cost_scale or scale_of(self.warm_up.cost)
        self.constraint_scale = settings.constraint_scale or scale_of(self.warm_up.constraint)
        # The spread of what the constraint averages: an indicator whose mean is the bound, or J.
        self.risk_scale = math.sqrt(max(risk.bound, 1e-3)) if risk.is_probability else self.constraint_scale
        self.lam_unit = self.cost_scale / self.risk_scale

        low, high = (
            sorted(sign * end for end in settings.nu_range) if settings.nu_range else _range_of_nu(task, self.warm_up)
        )
        lam_max = settings.lam_max or self.lam_unit
        patience = settings.patience or _PATIENCE
        self.doubling = Doubling(Bounds(settings.theta_max, low, high, lam_max), patience)
        first_nu = min(float(np.quantile(self.warm_up.constraint, 1 - risk.tail, method="inverted_cdf")), risk.bound)
        self.nu = float(np.clip(first_nu if settings.nu is None else sign * settings.nu, low, high))
        self.lam = float(np.clip(settings.lam or 0.0, 0, lam_max)) if risk.active else 0.0
        self.theta = self.first_weights("theta", settings.theta, (policy_knots, simulator.actions, self.basis.size))
        self.theta.clip(-settings.theta_max, settings.theta_max, out=self.theta)
        self.settings = dataclasses.replace(
            settings,
            features=features,
            cost_scale=self.cost_scale,
            constraint_scale=self.constraint_scale,
            lam_max=lam_max,
            patience=patience,
            cut_after=cut_after,
            nu_range=(low, high) if sign > 0 else (-high, -low),
            nu=sign * self.nu,
            lam=self.lam,
        )

    @staticmethod
    def first_weights(name: str, given: Any, shape: tuple[int, ...]) -> Floats:
        check_entries(math.prod(shape), name)
        try:
            return np.array(np.broadcast_to(0.0 if given is None else given, shape), order="C")
        except ValueError:
            raise InputError(f"{name} has shape {np.shape(given)}; give it the shape {shape}") from None

    def rates(self, k: int) -> Rates:
        """The step sizes at count `k`, scaled so that the run is the same whatever the units of the costs."""
        z = Rates(self.settings.lam_step(k), self.settings.theta_step(k), self.settings.nu_step(k))
        if self.settings.raw_steps:
            return z
        return Rates(
            lam=z.lam * self.lam_unit / self.risk_scale,
            theta=z.theta / (self.cost_scale * self.curvature),
            nu=z.nu * self.constraint_scale / self.lam_unit,
        )

    def table(self, simulator: CompiledSimulator) -> tuple[FeatureRows, Bools]:
        """The features and legal actions of every row, computed once."""
        check_entries(simulator.row_count * max(self.basis.width, simulator.actions), "the feature table")
        step, state = simulator.rows()
        return self.basis.rows(step, state), simulator.legal_table[state]

    def row_of(self, episode: Episode) -> FeatureRows:
        return self.basis.rows(np.array([episode.steps]), np.array([episode.observation]))

    def record(self, hats: Hats = Hats(), first_budget: float = 0.0) -> None:
        """Keep the current iterate as a checkpoint."""
        simulator = self.task.simulator
        self.check_finite({"theta": self.theta})
        legal = simulator.legal_table if isinstance(simulator, CompiledSimulator) else None
        policy = BoltzmannPolicy(
            self.theta.copy(), self.basis, legal, simulator.clocked,
            hats, first_budget, simulator.discount, simulator.constraint_sign,
        )  # fmt: skip
        self.task.record(policy, self.nu, self.lam)

    def check_finite(self, iterates: Mapping[str, Floats | float]) -> None:
        for name, value in iterates.items():
            if not np.isfinite(value).all():
                raise DivergedError(f"{name} overflowed or became NaN by step {self.task.steps:,}; lower {name}_step")


def _cut_after(task: Task, given: int | None) -> int | None:
    """The steps of a shortest path. Long early episodes drown the gradient in noise, so a model's are kept short."""
    simulator = task.simulator
    if not simulator.is_shortest_path:
        if given:
            raise InputError("cut_after is for episodes with no horizon and no discount; leave it out")
        return None
    is_model = isinstance(simulator, CompiledSimulator)
    enough = _STEPS_A_STATE * (simulator.states or 0) if is_model else task.budget // _FEWEST_EPISODES
    return min(given or max(enough, _FEWEST_STEPS), simulator.episode_limit)


def _range_of_nu(task: Task, seen: WarmUp) -> tuple[float, float]:
    """The range of J up to the bound. No feasible point lies past the bound, but local minima do."""
    low, high = _range_of_j(task, seen)
    return low, max(low, min(high, task.risk.bound)) if task.risk.free_level else high


def _range_of_j(task: Task, seen: WarmUp) -> tuple[float, float]:
    """From the simulator's bounds where it states them, else the warm-up's range made three times as wide."""
    simulator = task.simulator
    if simulator.constraint_bounds and (simulator.horizon or simulator.endless):
        weight = Clock(simulator.discount, simulator.episode_limit).remainder()
        low, high = sorted(simulator.constraint_sign * end for end in simulator.constraint_bounds)
        return min(low, 0) * weight, max(high, 0) * weight
    low, high = min(seen.constraint.min(), task.risk.bound), max(seen.constraint.max(), task.risk.bound)
    return float(2 * low - high), float(2 * high - low)
