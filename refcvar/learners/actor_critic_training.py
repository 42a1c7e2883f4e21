"""The settings of the actor-critics, and the two drivers that feed episodes to their updates."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Bools
from dp.numerics.jit import lean_kernel
from refcvar.learners.actor_critic import LAM, Agent, Trail, act, first_budget, update_after_episode, update_after_step
from refcvar.learners.boltzmann import Hats
from refcvar.learners.features import Rows
from refcvar.learners.projections import Bounds
from refcvar.learners.run import CHANCE, CHECKPOINTS, CVAR, NEUTRAL, Task
from refcvar.learners.schedules import Schedule, check_timescales
from refcvar.learners.settings import PaperSettings
from refcvar.learners.setup import Rates, Setup, moving
from refcvar.simulators.base import Episode
from refcvar.simulators.compiled import CompiledSimulator, Dynamics, draw, episode_key, new_seed, uniform

# Step sizes are renewed, and Ctrl-C is heard, after about this many feature entries have been touched.
_ROUND_WORK = 2_000_000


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


def train(task: Task, settings: ActorCriticSettings, *, spsa: bool = False) -> ActorCriticSettings:
    if not settings.allow_any_timescales:
        schedules = {"critic_step": settings.critic_step} | moving(settings, task.aim.kind)
        check_timescales(schedules, settings.perturbation if spsa else None)
    if spsa and settings.knots < 2:
        raise InputError("knots is 1, but SPSA needs a critic that reads the budget; give 2 or more")
    if task.aim.kind == NEUTRAL:
        settings = dataclasses.replace(settings, knots=1, policy_knots=1)
    run = Setup(task, settings, settings.knots, settings.policy_knots)
    agent = new_agent(run, spsa)
    driver = CompiledDriver(run) if isinstance(task.simulator, CompiledSimulator) else PythonDriver(run)
    critic_norm, episodes = _critic_norm(run), 0
    while True:
        run.nu, run.lam = agent.multipliers.tolist()
        if task.checkpoint_due or not task.left:
            run.check_finite({"critic": agent.v, "nu": run.nu, "lam": run.lam})
            run.record(agent.actor_hats, task.aim.threshold if task.aim.kind == CHANCE else run.nu)
        if not task.left:
            task.critic = agent.v.reshape(settings.knots, -1)
            return run.settings
        z = run.in_user_units(Rates(*(s(episodes) for s in (settings.lam_step, settings.theta_step, settings.nu_step))))
        z = z._replace(
            critic=settings.critic_step(episodes) / critic_norm,
            delta=settings.perturbation(episodes) * agent.critic_hats.spacing,
        )
        round_steps = min(_ROUND_WORK // (run.basis.width + 20), task.budget // (5 * CHECKPOINTS), driver.most_steps)
        episodes = driver(agent, z, episodes, round_steps + 1)
        run.doubling.watch(agent.multipliers[LAM], task.steps)


def new_agent(run: Setup[ActorCriticSettings], spsa: bool) -> Agent:
    simulator, aim, knots = run.task.simulator, run.task.aim, run.settings.knots
    bounds = simulator.constraint_bounds
    only_grows = bounds is not None and min(simulator.constraint_sign * end for end in bounds) >= 0
    low, high = _budget_range(run, only_grows)
    ends = sorted(simulator.constraint_sign * end + 0.0 for end in (low, high))
    run.settings = dataclasses.replace(run.settings, budget_range=(ends[0], ends[1]))
    v = run.first_weights("critic", run.settings.critic, (knots, run.basis.size))
    return Agent(
        v=v.reshape(-1),
        theta=run.theta.reshape(-1),
        multipliers=np.array([run.nu, run.lam]),
        aim=aim,
        critic_hats=Hats.between(low, high, knots),
        actor_hats=Hats.between(low, high, run.settings.policy_knots),
        size=run.basis.size,
        discount=float(simulator.discount),
        spsa=spsa,
        # Where J only grows, the value below s = 0 is the penalty plus a constant, so no knot is needed there.
        spread=simulator.endless or (only_grows and aim.kind == CVAR),
    )


def _budget_range(run: Setup[ActorCriticSettings], only_grows: bool) -> tuple[float, float]:
    """The budgets, as costs, between which it is still open whether an episode will overrun."""
    aim, totals = run.task.aim, run.survey.constraint
    if run.settings.budget_range:
        low, high = sorted(run.task.simulator.constraint_sign * end for end in run.settings.budget_range)
        return low, high
    level = 1.1 * (aim.threshold if aim.kind == CHANCE else aim.bound)
    low = 0.0 if only_grows else min(0.0, level, float(np.quantile(totals, 0.1)))
    return low, max(0.0, level, level + low if only_grows else float(totals.max()))


def _critic_norm(run: Setup[ActorCriticSettings]) -> float:
    """The largest `|phi|^2`: dividing by it makes a critic step of 1 cancel a TD error."""
    if run.settings.raw_steps:
        return 1.0
    values = run.plain_basis.rows(run.survey.step[:500], run.survey.observation[:500]).values
    return float((values**2).sum(axis=1).max()) or 1.0


def new_trail(actor: Rows, critic: Rows, legal: Bools, steps: int, discount: float) -> Trail:
    """Room for an episode of `steps` steps. Weights are kept from reaching 0, since budgets are divided by them."""
    weight = np.maximum(discount ** np.arange(steps + 1.0), 1e-200)
    row, action = np.zeros((2, steps + 1), np.int64)
    spent, cost, td = np.zeros((3, steps + 1))
    return Trail(actor, critic, legal, row, spent, weight, np.zeros((steps + 1, legal.shape[1])), action, cost, td)


class CompiledDriver:
    """For models. The features of every row are computed once."""

    most_steps = 100_000

    def __init__(self, run: Setup[ActorCriticSettings]) -> None:
        simulator = run.task.simulator
        assert isinstance(simulator, CompiledSimulator)
        self.run, self.simulator, self.seed = run, simulator, new_seed(run.task.rng)
        actor, legal = run.table(simulator)
        critic = run.plain_basis.rows(*simulator.rows())
        self.trail = new_trail(actor, critic, legal, simulator.episode_limit, simulator.discount)

    def __call__(self, agent: Agent, z: Rates, episode: int, steps: int) -> int:
        """Play episodes from number `episode` on, for about `steps` steps, and return the next number."""
        task, simulator = self.run.task, self.simulator
        episode, taken = _play(
            agent, self.trail, z, self.run.doubling.bounds, simulator.dynamics, simulator.endless,
            self.seed, episode, min(steps, task.left), task.left,
        )  # fmt: skip
        task.spend(taken)
        return episode


@lean_kernel
def _play(
    agent: Agent, trail: Trail, z: Rates, bounds: Bounds, dynamics: Dynamics, endless: bool,
    seed: int, episode: int, wanted: int, most: int,
) -> tuple[int, int]:  # fmt: skip
    spans, outcomes, actions, _, limit, row_stride = dynamics
    steps = 0
    while steps < wanted:
        key, k = episode_key(seed, episode), 0
        s0, critic_only = first_budget(agent, episode, z)
        outcome = outcomes[draw(spans, outcomes, -1, uniform(key, 0))]
        trail.row[0] = outcome.state
        while not outcome.ends and k < limit:
            if steps == most:
                return episode, steps
            action = act(agent, trail, k, s0, uniform(key, 2 * k + 1))
            outcome = outcomes[draw(spans, outcomes, outcome.state * actions + action, uniform(key, 2 * k + 2))]
            ended = outcome.ends or (k + 1 == limit and not endless)
            trail.row[k + 1] = -1 if ended else (k + 1) * row_stride + outcome.state
            trail.cost[k], trail.spent[k + 1] = outcome.cost, trail.spent[k] + trail.weight[k] * outcome.constraint
            update_after_step(agent, trail, k, s0, critic_only, z, bounds)
            k, steps = k + 1, steps + 1
        if not critic_only:
            update_after_episode(agent, trail, k, s0, z, bounds)
        episode += 1
    return episode, steps


class PythonDriver:
    """For any other simulator. Row `k` of the trail's features is filled in when step `k` is reached."""

    most_steps = 1000

    def __init__(self, run: Setup[ActorCriticSettings]) -> None:
        self.run = run
        self.trail = self._room_for(min(run.task.simulator.episode_limit, 256))

    def __call__(self, agent: Agent, z: Rates, episode: int, steps: int) -> int:
        task, bounds = self.run.task, self.run.doubling.bounds
        stop = task.steps + min(steps, task.left)
        while task.steps < stop:
            s0, critic_only = first_budget(agent, episode, z)
            played = Episode(task.simulator, task.rng)
            self._observe(played)
            while not played.over and played.steps < task.left:
                k = played.steps
                cost, _ = played.play(act(agent, self.trail, k, s0, task.rng.random()))
                self._observe(played)
                self.trail.cost[k] = cost
                update_after_step(agent, self.trail, k, s0, critic_only, z, bounds)
            if played.over and not critic_only:
                update_after_episode(agent, self.trail, played.steps, s0, z, bounds)
            task.spend(played.steps)
            episode += 1
        return episode

    def _observe(self, played: Episode) -> None:
        k = played.steps
        if k == len(self.trail.row):
            old, self.trail = self.trail, self._room_for(2 * k)
            for full, empty in zip(*((*t.actor, *t.critic, *t[2:]) for t in (old, self.trail)), strict=True):
                empty[:k] = full
        trail = self.trail
        trail.row[k], trail.spent[k] = -1 if played.ended else k, played.spent
        if not played.ended:
            plain = self.run.plain_basis.rows(np.array([k]), np.array([played.observation]))
            for rows, (start, values) in ((trail.critic, plain), (trail.actor, self.run.basis.scaled(plain))):
                rows.start[k], rows.values[k] = start[0], values[0]
            trail.legal[k] = played.over or played.legal()

    def _room_for(self, steps: int) -> Trail:
        simulator, width = self.run.task.simulator, self.run.basis.width
        actor, critic = (Rows(np.zeros(steps + 1, np.int64), np.zeros((steps + 1, width))) for _ in range(2))
        return new_trail(actor, critic, np.ones((steps + 1, simulator.actions), np.bool_), steps, simulator.discount)
