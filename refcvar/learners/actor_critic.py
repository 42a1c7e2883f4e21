"""Algorithm 2 and its chance-constrained form (section 5.2): actor-critics on the augmented MDP.

The budget starts at `s = nu` (or `t`) and moves as `s' = (s - D) / gamma`. At step `k` of an episode:

    td     = C + gamma V(x', s') - V(x, s),     V(x, s) = v . phi(x, s)             (18)
    v     += z4 * td * phi(x, s)                                                    (65)
    nu    -= z3 * (lam + (V(x0, nu + Delta) - V(x0, nu - Delta)) / (2 Delta))       (20), (31): SPSA only
    theta -= z2 * gamma^k * td * grad log mu(a | x, s)

and when it ends, at step `T`:

    nu    -= z3 * lam * (1 - 1{s_T <= 0} / (1 - alpha))                             (23), (30): semi-trajectory only
    lam   += z1 * (nu - beta + gamma^T (-s_T)+ / (1 - alpha))                       (27)

The paper's factor `1 / (1 - gamma)` is unbiased for samples of the discounted occupation measure. Along whole
episodes, `gamma^k` is. The end state's one step has a known cost, the penalty, so that is its value.
The chance learner sums the `v` and `theta` steps over the episode, and has `lam += z1 * (1{s_T <= 0} - delta)`.
A bound on a mean has J itself as its penalty, and needs neither `nu` nor a budget.

The paper has one start state. With several, SPSA's `nu` step weights each by the mean length of its episodes too.
"""

import dataclasses
import math
from typing import NamedTuple

from dp.errors import InputError
from dp.numerics.jit import inlined, lean_kernel
from refcvar.learners.augmented import (
    LAM,
    NU,
    ActorCritic,
    Recorder,
    Trajectory,
    act,
    add_features,
    budget,
    new_agent,
    project_actor,
    step_sizes,
    value,
)
from refcvar.learners.boltzmann import locate
from refcvar.learners.projections import Bounds, project_lam, project_nu
from refcvar.learners.risk import lam_gradient, level_at, nu_gradient, penalty
from refcvar.learners.run import CHECKPOINTS, Task
from refcvar.learners.schedules import check_timescales
from refcvar.learners.settings import ActorCriticSettings
from refcvar.learners.setup import Rates, Setup, moving
from refcvar.simulators.compiled import (
    CompiledSimulator,
    Dynamics,
    action_draw,
    episode_key,
    first_outcome,
    new_seed,
    next_outcome,
)

# Which updates an episode gets: those of one of the four learners, or the critic's alone.
NEUTRAL, SPSA, SEMI_TRAJECTORY, CHANCE, EVALUATION = range(5)
# Step sizes are renewed, and Ctrl-C is heard, after about this many feature entries have been touched.
_ROUND_WORK = 2_000_000


class Stint(NamedTuple):
    """Whole episodes until `wanted_steps` are taken, but never more than `most_steps`."""

    seed: int
    first_episode: int
    wanted_steps: int
    most_steps: int
    endless: bool


def train(variant: int, task: Task, settings: ActorCriticSettings) -> ActorCriticSettings:
    """Play rounds of episodes, and double `lam_max` whenever `lam` settles there."""
    if task.risk.is_mean and variant == SPSA:  # There is no `nu` to perturb.
        variant = SEMI_TRAJECTORY
    if not settings.allow_any_timescales:
        schedules = {"critic_step": settings.critic_step} | moving(settings, task.risk)
        check_timescales(schedules, settings.perturbation if variant == SPSA else None)
    if variant == SPSA and settings.knots < 2:
        raise InputError("knots is 1, but SPSA needs a critic that reads the budget; give 2 or more")
    if variant == NEUTRAL or task.risk.is_mean:
        settings = dataclasses.replace(settings, knots=1, policy_knots=1)
    run = Setup(task, settings, settings.knots, settings.policy_knots)
    agent = new_agent(run, variant)
    play = CompiledDriver(run) if isinstance(task.simulator, CompiledSimulator) else PythonDriver(run)
    round_steps = 1 + min(_ROUND_WORK // (run.basis.width + 20), task.budget // (5 * CHECKPOINTS), play.most_steps)
    episodes = 0
    while True:
        run.nu, run.lam = agent.multipliers.tolist()
        if task.checkpoint_due or not task.left:
            run.check_finite({"critic": agent.v, "nu": run.nu, "lam": run.lam})
            run.record(agent.actor_hats, level_at(task.risk, run.nu))
        if not task.left:
            task.critic = agent.v.reshape(settings.knots, -1)
            return run.settings
        episodes = play(agent, step_sizes(run, agent, episodes), episodes, round_steps)
        run.doubling.watch(agent.multipliers[LAM], task.steps)


@lean_kernel
def play_episodes(
    agent: ActorCritic, path: Trajectory, z: Rates, bounds: Bounds, dynamics: Dynamics, stint: Stint
) -> tuple[int, int]:
    """The loop of Algorithm 2. Returns the number of the next episode, and the steps taken."""
    episode, steps = stint.first_episode, 0
    while steps < stint.wanted_steps:
        key, k = episode_key(stint.seed, episode), 0
        variant, s0 = begin_episode(agent, episode, z)
        outcome = first_outcome(dynamics, key)
        path.row[0] = outcome.state
        while not outcome.ends and k < dynamics.limit:
            if steps == stint.most_steps:
                return episode, steps
            action = act(agent, path, k, s0, action_draw(key, k))
            outcome = next_outcome(dynamics, key, k, outcome.state, action)
            ended = outcome.ends or (k + 1 == dynamics.limit and not stint.endless)
            path.row[k + 1] = -1 if ended else (k + 1) * dynamics.row_stride + outcome.state
            path.cost[k], path.spent[k + 1] = outcome.cost, path.spent[k] + path.weight[k] * outcome.constraint
            if ended and not outcome.ends:
                path.cost[k] += dynamics.forfeit[0]
                path.spent[k + 1] += dynamics.forfeit[1]
            update_after_step(variant, agent, path, k, s0, z, bounds)
            k, steps = k + 1, steps + 1
        update_after_episode(variant, agent, path, k, s0, z, bounds)
        episode += 1
    return episode, steps


@inlined
def begin_episode(agent: ActorCritic, episode: int, z: Rates) -> tuple[int, float]:
    """An episode's variant and its first budget `s0`.

    SPSA reads the critic at `nu +- Delta`, where no episode from `nu` goes, so every other episode starts there.
    """
    if agent.variant == SPSA and episode % 2 == 1:
        return EVALUATION, agent.multipliers[NU] + (z.delta if episode % 4 == 1 else -z.delta)
    return agent.variant, level_at(agent.risk, agent.multipliers[NU])


@inlined
def update_after_step(
    variant: int, agent: ActorCritic, path: Trajectory, k: int, s0: float, z: Rates, bounds: Bounds
) -> None:
    path.td[k] = td_error(agent, path, k, s0)
    if variant == SPSA:
        spsa_step(agent, path, k, s0, z, bounds)
    elif variant == EVALUATION:
        move_critic(agent, path, k, s0, z)
    elif variant != CHANCE:
        actor_critic_step(agent, path, k, s0, z, bounds)


@inlined
def update_after_episode(
    variant: int, agent: ActorCritic, path: Trajectory, steps: int, s0: float, z: Rates, bounds: Bounds
) -> None:
    if variant == SPSA:
        move_lam(agent, path.spent[steps], s0, z, bounds)
    elif variant == SEMI_TRAJECTORY:
        semi_trajectory_update(agent, path.spent[steps], s0, z, bounds)
    elif variant == CHANCE:
        chance_update(agent, path, steps, s0, z, bounds)


@inlined
def actor_critic_step(agent: ActorCritic, path: Trajectory, k: int, s0: float, z: Rates, bounds: Bounds) -> None:
    """A step of the risk-neutral and the semi-trajectory learner."""
    move_critic(agent, path, k, s0, z)
    move_actor(agent, path, k, s0, z, bounds.theta_max)


@inlined
def spsa_step(agent: ActorCritic, path: Trajectory, k: int, s0: float, z: Rates, bounds: Bounds) -> None:
    """The same, and `nu` by (20) and (31). The critic is read before it moves."""
    nu, lam = agent.multipliers[NU], agent.multipliers[LAM]
    slope = (value(agent, path, 0, nu + z.delta) - value(agent, path, 0, nu - z.delta)) / (2 * z.delta)
    move_critic(agent, path, k, s0, z)
    agent.multipliers[NU] = project_nu(nu - z.nu * (lam + slope), bounds)
    move_actor(agent, path, k, s0, z, bounds.theta_max)


@inlined
def semi_trajectory_update(agent: ActorCritic, total: float, nu: float, z: Rates, bounds: Bounds) -> None:
    """`nu` by (23) and (30), and then `lam`, after an episode whose J is `total`."""
    agent.multipliers[NU] = project_nu(nu - z.nu * nu_gradient(agent.risk, total, nu, agent.multipliers[LAM]), bounds)
    move_lam(agent, total, nu, z, bounds)


@inlined
def chance_update(agent: ActorCritic, path: Trajectory, steps: int, s0: float, z: Rates, bounds: Bounds) -> None:
    """Section 5.2: nothing moves until the episode ends. The sum of the steps is projected, not its terms."""
    for k in range(steps):
        move_critic(agent, path, k, s0, z)
        move_actor(agent, path, k, s0, z, math.inf)
    for k in range(steps):
        project_actor(agent, path, k, s0, bounds)
    move_lam(agent, path.spent[steps], s0, z, bounds)


@inlined
def td_error(agent: ActorCritic, path: Trajectory, k: int, s0: float) -> float:
    """(18): `C + gamma V(x', s') - V(x, s)`."""
    return path.cost[k] + agent.discount * value(agent, path, k + 1, s0) - value(agent, path, k, s0)


@inlined
def move_critic(agent: ActorCritic, path: Trajectory, k: int, s0: float, z: Rates) -> None:
    """(65): `v += z4 td phi(x, s)`."""
    knot, upper = locate(agent.critic_hats, budget(path, k, s0))
    add_features(
        agent.v, knot * agent.size, agent.size, upper, path.critic, path.row[k], z.critic * path.td[k], math.inf
    )


@inlined
def move_actor(agent: ActorCritic, path: Trajectory, k: int, s0: float, z: Rates, theta_max: float) -> None:
    """`theta = Gamma(theta - z2 gamma^k td grad log mu(a | x, s))`. The gradient is `(1{a = b} - mu(b)) phi(x, s)`."""
    knot, upper = locate(agent.actor_hats, budget(path, k, s0))
    block, amount = path.mu.shape[1] * agent.size, -z.theta * path.weight[k] * path.td[k]
    for b in range(path.mu.shape[1]):
        share = amount * ((b == path.action[k]) - path.mu[k, b])
        add_features(
            agent.theta, knot * block + b * agent.size, block, upper, path.actor, path.row[k], share, theta_max
        )


@inlined
def move_lam(agent: ActorCritic, total: float, s0: float, z: Rates, bounds: Bounds) -> None:
    """(27) and Lemma 11, where `gamma^T s_T` is `s0 - J`."""
    excess = penalty(agent.risk, total, s0) / agent.risk.tail
    agent.multipliers[LAM] = project_lam(agent.multipliers[LAM] + z.lam * lam_gradient(agent.risk, s0, excess), bounds)


class CompiledDriver:
    """Runs `play_episodes` on a model. The features of every row are computed once."""

    most_steps = 100_000

    def __init__(self, run: Setup[ActorCriticSettings]) -> None:
        simulator = run.task.simulator
        assert isinstance(simulator, CompiledSimulator)
        self.run, self.simulator, self.seed = run, simulator, new_seed(run.task.rng)
        actor, legal = run.table(simulator)
        critic = run.plain_basis.rows(*simulator.rows())
        self.path = Trajectory.empty(actor, critic, legal, run.task.cut.limit, simulator.discount)

    def __call__(self, agent: ActorCritic, z: Rates, episode: int, steps: int) -> int:
        """Play episodes from number `episode` on, for about `steps` steps, and return the next number."""
        task, simulator = self.run.task, self.simulator
        stint = Stint(self.seed, episode, min(steps, task.left), task.left, simulator.endless)
        episode, taken = play_episodes(agent, self.path, z, self.run.doubling.bounds, task.dynamics, stint)
        task.spend(taken)
        return episode


class PythonDriver(Recorder):
    """The same loop for a simulator that compiled code cannot call."""

    most_steps = 1000

    def __call__(self, agent: ActorCritic, z: Rates, episode: int, steps: int) -> int:
        task, bounds = self.run.task, self.run.doubling.bounds
        stop = task.steps + min(steps, task.left)
        while task.steps < stop:
            variant, s0 = begin_episode(agent, episode, z)
            played = task.episode()
            self.observe(played)
            while not played.over and (k := played.steps) < task.left:
                cost, _ = played.play(act(agent, self.path, k, s0, task.rng.random()))
                self.observe(played)
                self.path.cost[k] = cost
                update_after_step(variant, agent, self.path, k, s0, z, bounds)
            if played.over:
                update_after_episode(variant, agent, self.path, played.steps, s0, z, bounds)
            task.spend(played.steps)
            episode += 1
        return episode
