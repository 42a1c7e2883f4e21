"""Algorithm 1 and its chance-constrained form (section 5.1): trajectory-based policy gradients.

Means are over `batch` episodes, with `g = sum_k grad log mu(a_k | x_k)`. For CVaR:

    nu    -= z3 * lam * (1 - mean 1{J >= nu} / (1 - alpha))       (8)
    theta -= z2 * mean g * (G + lam (J - nu)+ / (1 - alpha))    (7)
    lam   += z1 * (nu - beta + mean (J - nu)+ / (1 - alpha))      (9)

For chance, `1{J >= t}` replaces `(J - nu)+ / (1 - alpha)`, `delta` replaces `beta - nu`, and there is no `nu`.
For a bound on a mean, `J` itself replaces it. The risk-neutral learner keeps `lam = 0`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import in_threads, inlined, kernel, lean_kernel, vector_kernel
from refcvar.learners.basis import FeatureRows
from refcvar.learners.boltzmann import Hats, action_probabilities
from refcvar.learners.features import MAX_ENTRIES
from refcvar.learners.projections import Bounds, descend, project_lam, project_nu
from refcvar.learners.risk import RiskBound, lam_gradient, nu_gradient, penalty
from refcvar.learners.run import Task
from refcvar.learners.schedules import check_timescales
from refcvar.learners.settings import PolicyGradientSettings
from refcvar.learners.setup import Rates, Setup, moving
from refcvar.simulators.compiled import CompiledSimulator, Dynamics, choose, cumulate, new_seed
from refcvar.simulators.rollouts import Block, lanes, play

_BATCH, _PATIENCE = 10_000, 10_000_000
# What a slow simulator's few steps are shared among: updates, chances to double `lam_max`, and features.
_UPDATES, _SPELLS, _STEPS_A_FEATURE = 200, 20, 300


class Gradient(NamedTuple):
    """An estimate of the Lagrangian's gradient."""

    nu: float
    theta: Floats
    lam: float


def train(task: Task, settings: PolicyGradientSettings) -> PolicyGradientSettings:
    """The loop of Algorithm 1: sample N episodes, update, and double `lam_max` whenever `lam` settles there."""
    if not settings.allow_any_timescales:
        check_timescales(moving(settings, task.risk))
    compiled = isinstance(task.simulator, CompiledSimulator)
    patience = settings.patience or (_PATIENCE if compiled else min(task.budget // _SPELLS + 1, _PATIENCE))
    most_features = MAX_ENTRIES if compiled else task.budget // _STEPS_A_FEATURE
    run = Setup(task, replace(settings, patience=patience), most_features=most_features)
    affordable = int(task.left / run.warm_up.episode_length / _UPDATES) + 1
    # A shortest path's first episodes may be very long.
    batch = settings.batch or (_BATCH if compiled and not task.simulator.is_shortest_path else min(affordable, _BATCH))
    estimate = CompiledBatch(run, batch) if compiled else PythonBatch(run)
    run.record()
    with task.using_reserve():
        gradient, k = estimate(batch), 0
    while gradient is not None:
        run.nu, run.lam = update(run.nu, run.theta, run.lam, gradient, run.rates(k), run.doubling.bounds)
        run.check_finite({"theta": gradient.theta, "nu": run.nu, "lam": run.lam})
        run.doubling.watch(run.lam, task.steps)
        k += 1
        if task.checkpoint_due:
            run.record()
        gradient = estimate(batch)
    if k == 0:
        raise InputError(f"{task.budget:,} steps do not fill one batch of {batch:,} episodes; raise `steps=`")
    run.record()
    return replace(run.settings, batch=batch)


@inlined
def episode_terms(risk: RiskBound, nu: float, lam: float, cost: float, total: float) -> tuple[float, float, float]:
    """The terms of (8), (7) and (9) for an episode whose G is `cost` and whose J is `total`.

    The term for `theta` is the weight of the episode's score `g`.
    """
    if risk.slope == 0 or risk.is_mean:
        return chance_terms(risk, lam, cost, total)
    if risk.free_level:
        return cvar_terms(risk, nu, lam, cost, total)
    return 0.0, cost, 0.0


@inlined
def cvar_terms(risk: RiskBound, nu: float, lam: float, cost: float, total: float) -> tuple[float, float, float]:
    """Algorithm 1."""
    excess = penalty(risk, total, nu) / risk.tail
    return nu_gradient(risk, total, nu, lam), cost + lam * excess, lam_gradient(risk, nu, excess)


@inlined
def chance_terms(risk: RiskBound, lam: float, cost: float, total: float) -> tuple[float, float, float]:
    """Section 5.1, which has no `nu`. A bound on a mean is the same with J as its penalty."""
    bad = penalty(risk, total, risk.level)
    return 0.0, cost + lam * bad, bad - risk.bound


@vector_kernel
def add_scores(gradient: Floats, weights: Floats, rows: FeatureRows, mu: Floats) -> None:
    """Add `weights[row, a] * grad log mu(a | row)` to `gradient[0, action, feature]`, for every row and action.

    For a Boltzmann policy, `d log mu(a | x) / d theta_b = (1{a = b} - mu(b | x)) phi(x)`.
    """
    start, values = rows
    for row in range(len(weights)):
        total = 0.0
        for action in range(weights.shape[1]):
            total += weights[row, action]
        for action in range(weights.shape[1]):
            factor = weights[row, action] - mu[row, action] * total
            if factor != 0:
                for index in range(values.shape[1]):
                    gradient[0, action, np.uint64(start[row] + index)] += factor * values[row, index]


@kernel
def update(nu: float, theta: Floats, lam: float, gradient: Gradient, z: Rates, bounds: Bounds) -> tuple[float, float]:
    """Descend in `nu` and `theta`, ascend in `lam`, and project. Changes `theta` and returns `(nu, lam)`."""
    nu = project_nu(nu - z.nu * gradient.nu, bounds)
    descend(theta.reshape(-1), z.theta, gradient.theta.reshape(-1), bounds)
    lam = project_lam(lam + z.lam * gradient.lam, bounds)
    return nu, lam


class BatchPlan(NamedTuple):
    """What the threads of a batch share: the policy's `cumulative` probabilities, and the most steps for each."""

    cumulative: Floats
    risk: RiskBound
    nu: float
    lam: float
    seed: int
    most_steps: int


class CompiledBatch:
    """The driver for models. Scores depend only on the row and the action, so a batch is summed by those."""

    def __init__(self, run: Setup[PolicyGradientSettings], batch: int) -> None:
        assert isinstance(run.task.simulator, CompiledSimulator)
        self.run, self.dynamics = run, run.task.dynamics
        self.rows, self.legal = run.table(run.task.simulator)
        self.blocks = [Block.of(self.dynamics) for _ in lanes(batch)]
        self.every_row, self.no_budget = np.arange(len(self.legal)), np.zeros(len(self.legal))

    def __call__(self, episodes: int) -> Gradient | None:
        """The estimate from one batch, or None if the steps run out first."""
        run, task, shares = self.run, self.run.task, lanes(episodes)
        mu = action_probabilities(run.theta, Hats(), self.rows, self.legal, self.every_row, self.no_budget)
        batch = BatchPlan(cumulate(mu), task.risk, run.nu, run.lam, new_seed(task.rng), task.left // len(shares))
        weights = np.zeros((len(shares), mu.size + 16))
        jobs = [(self.dynamics, batch, *lane) for lane in zip(shares, weights, self.blocks, strict=True)]
        for_nu, for_lam, finished, steps = map(sum, zip(*in_threads(_sum_terms, jobs), strict=True))
        task.spend(steps)
        if finished < len(shares):
            return None
        for_theta = np.zeros_like(run.theta)
        add_scores(for_theta, weights.sum(axis=0)[: mu.size].reshape(mu.shape) / episodes, self.rows, mu)
        return Gradient(for_nu / episodes, for_theta, for_lam / episodes)


@lean_kernel
def _sum_terms(
    dynamics: Dynamics, batch: BatchPlan, episodes: tuple[int, int], weights: Floats, block: Block
) -> tuple[float, float, bool, int]:
    (cumulative, risk, nu, lam, seed, most), (first, last) = batch, episodes
    for_nu, for_lam, steps = 0.0, 0.0, 0
    for begin in range(first, last, len(block.cost)):
        count = min(len(block.cost), last - begin)
        taken, finished = play(dynamics, cumulative, seed, begin, count, most - steps, block)
        steps += int(taken)
        if not finished:
            return for_nu, for_lam, False, steps
        weight = block.cost  # Each episode's weight takes the place of its cost.
        for slot in range(count):
            nu_term, weight[slot], lam_term = episode_terms(risk, nu, lam, block.cost[slot], block.constraint[slot])
            for_nu, for_lam = for_nu + nu_term, for_lam + lam_term
        for decision in range(taken):
            weights[block.visited[decision]] += weight[block.owner[decision]]
    return for_nu, for_lam, True, steps


class PythonBatch:
    """The driver for any other simulator. It keeps one episode at a time."""

    def __init__(self, run: Setup[PolicyGradientSettings]) -> None:
        self.run = run

    def __call__(self, episodes: int) -> Gradient | None:
        run, task = self.run, self.run.task
        for_nu, for_theta, for_lam = 0.0, np.zeros_like(run.theta), 0.0
        only_row: Ints = np.zeros(1, np.int64)
        for _ in range(episodes):
            episode, visits = task.episode(), []
            while not episode.over and episode.steps < task.left:
                row = run.row_of(episode)
                mu = action_probabilities(run.theta, Hats(), row, episode.legal()[None], only_row, np.zeros(1))
                action = choose(cumulate(mu), 0, task.rng.random())
                visits.append((row, mu, np.arange(mu.size)[None] == action))
                episode.play(action)
            task.spend(episode.steps)
            if not episode.over:
                return None
            nu_term, weight, lam_term = episode_terms(task.risk, run.nu, run.lam, episode.cost, episode.spent)
            for_nu, for_lam = for_nu + nu_term, for_lam + lam_term
            for row, mu, played in visits:
                add_scores(for_theta, weight * played, row, mu)
        return Gradient(for_nu / episodes, for_theta / episodes, for_lam / episodes)
