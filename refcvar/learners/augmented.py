"""The actor and the critic of Algorithm 2, as linear functions of the augmented state `(x, s)`."""

import dataclasses
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.jit import inlined
from refcvar.learners.basis import FeatureRows
from refcvar.learners.boltzmann import Hats, dot, locate, logits_into, softmax
from refcvar.learners.projections import Bounds, clip, project_theta
from refcvar.learners.risk import RiskBound, penalty
from refcvar.learners.settings import ActorCriticSettings
from refcvar.learners.setup import Rates, Setup
from refcvar.simulators.base import Episode

NU, LAM = range(2)


class ActorCritic(NamedTuple):
    """The iterates, flat, with `multipliers = [nu, lam]`, and what is fixed for a run.

    A `shaped` critic adds to every state's value the penalty that would be due if the episode ended there. That is the
    same as charging its growth step by step, and it is the only way to charge an episode that never ends.
    """

    v: Floats
    theta: Floats
    multipliers: Floats
    variant: int
    risk: RiskBound
    critic_hats: Hats
    actor_hats: Hats
    size: int
    discount: float
    shaped: bool
    critic_norm: float = 1.0


class Trajectory(NamedTuple):
    """An episode so far. At step `k` its features are row `row[k]` of `actor` and `critic`, or it has ended (-1).

    `weight[k]` is `gamma^k`, and `spent[k]` the discounted constraint cost before step `k`.
    """

    actor: FeatureRows
    critic: FeatureRows
    legal: Bools
    row: Ints
    spent: Floats
    weight: Floats
    mu: Floats
    action: Ints
    cost: Floats
    td: Floats

    @classmethod
    def empty(cls, actor: FeatureRows, critic: FeatureRows, legal: Bools, steps: int, discount: float) -> "Trajectory":
        """Room for an episode of `steps` steps. Weights are kept from reaching 0, since budgets are divided by them."""
        weight = np.maximum(discount ** np.arange(steps + 1.0), 1e-200)
        row, action = np.zeros((2, steps + 1), np.int64)
        spent, cost, td = np.zeros((3, steps + 1))
        return cls(actor, critic, legal, row, spent, weight, np.zeros((steps + 1, legal.shape[1])), action, cost, td)


@inlined
def budget(path: Trajectory, k: int, s0: float) -> float:
    return (s0 - path.spent[k]) / path.weight[k]


@inlined
def act(agent: ActorCritic, path: Trajectory, k: int, s0: float, u: float) -> int:
    """Draw the action of step `k` from `mu(. | x, s)`, with the uniform `u`."""
    row, mu = path.row[k], path.mu[k]
    knot, upper = locate(agent.actor_hats, budget(path, k, s0))
    logits_into(mu, agent.theta, agent.size, knot, upper, path.actor.start[row], path.actor.values, row)
    softmax(mu, path.legal, row)
    action = 0
    for candidate in range(len(mu)):  # A branch lets the processor run ahead of the exponentials.
        if mu[candidate] > 0:
            action, u = candidate, u - mu[candidate]
            if u < 0:
                break
    path.action[k] = action
    return action


@inlined
def value(agent: ActorCritic, path: Trajectory, k: int, s0: float) -> float:
    """The critic's value of the augmented state at step `k`."""
    row, total = path.row[k], 0.0
    if row < 0 or agent.shaped:  # The end state's cost: `lam (-s)+ / (1 - alpha)`, or `lam gamma^-k 1{s <= 0}`.
        total = agent.multipliers[LAM] * penalty(agent.risk, path.spent[k], s0) / (agent.risk.tail * path.weight[k])
    if row >= 0:
        knot, upper = locate(agent.critic_hats, budget(path, k, s0))
        offset = knot * agent.size + path.critic.start[row]
        total += (1 - upper) * dot(agent.v, offset, path.critic.values, row)
        if upper > 0:
            total += upper * dot(agent.v, offset + agent.size, path.critic.values, row)
    return total


@inlined
def add_features(
    weights: Floats, offset: int, block: int, upper: float, rows: FeatureRows, row: int, amount: float, limit: float
) -> None:
    """Add `amount` times a row of features to the blocks of the two hats, keeping weights within `limit`."""
    for hat in range(2 if upper > 0 else 1):
        first, scaled = offset + hat * block + rows.start[row], amount * (upper if hat else 1 - upper)
        _add_one(weights, first, scaled * rows.values[np.uint64(row), 0], limit)
        for index in range(1, rows.values.shape[1]):
            _add_one(weights, first + index, scaled * rows.values[np.uint64(row), np.uint64(index)], limit)


@inlined
def _add_one(weights: Floats, index: int, amount: float, limit: float) -> None:
    weights[np.uint64(index)] = clip(weights[np.uint64(index)] + amount, -limit, limit)


@inlined
def project_actor(agent: ActorCritic, path: Trajectory, k: int, s0: float, bounds: Bounds) -> None:
    """`theta = Gamma(theta)`, for the weights that step `k` can have moved."""
    knot, upper = locate(agent.actor_hats, budget(path, k, s0))
    actions, hats = path.mu.shape[1], 2 if upper > 0 else 1
    for block in range(knot * actions, (knot + hats) * actions):
        first = block * agent.size + path.actor.start[path.row[k]]
        for feature in range(path.actor.values.shape[1]):
            index = np.uint64(first + feature)
            agent.theta[index] = project_theta(agent.theta[index], bounds)


def new_agent(run: Setup[ActorCriticSettings], variant: int) -> ActorCritic:
    simulator, risk, knots = run.task.simulator, run.task.risk, run.settings.knots
    bounds = simulator.constraint_bounds
    only_grows = bounds is not None and min(simulator.constraint_sign * end for end in bounds) >= 0
    low, high = _budget_range(run, only_grows)
    ends = sorted(simulator.constraint_sign * end + 0.0 for end in (low, high))
    run.settings = dataclasses.replace(run.settings, budget_range=(ends[0], ends[1]))
    v = run.first_weights("critic", run.settings.critic, (knots, run.basis.size))
    return ActorCritic(
        v=v.reshape(-1),
        theta=run.theta.reshape(-1),
        multipliers=np.array([run.nu, run.lam]),
        variant=variant,
        risk=risk,
        critic_hats=Hats.between(low, high, knots),
        actor_hats=Hats.between(low, high, run.settings.policy_knots),
        size=run.basis.size,
        discount=float(simulator.discount),
        critic_norm=_critic_norm(run),
        # Where J only grows, the value below s = 0 is the penalty plus a constant, so no knot is needed there.
        shaped=simulator.endless or risk.is_mean or (only_grows and risk.free_level),
    )


def _budget_range(run: Setup[ActorCriticSettings], only_grows: bool) -> tuple[float, float]:
    """The budgets, as costs, between which it is still open whether an episode will overrun."""
    risk, totals = run.task.risk, run.warm_up.constraint
    if run.settings.budget_range:
        low, high = sorted(run.task.simulator.constraint_sign * end for end in run.settings.budget_range)
        return low, high
    level = 1.1 * (risk.bound if risk.free_level else risk.level)
    low = 0.0 if only_grows else min(0.0, level, float(np.quantile(totals, 0.1)))
    return low, max(0.0, level, level + low if only_grows else float(totals.max()))


def _critic_norm(run: Setup[ActorCriticSettings]) -> float:
    """The largest `|phi|^2`: dividing by it makes a critic step of 1 cancel a TD error."""
    if run.settings.raw_steps:
        return 1.0
    values = run.plain_basis.rows(run.warm_up.step[:500], run.warm_up.observation[:500]).values
    return float((values**2).sum(axis=1).max()) or 1.0


def step_sizes(run: Setup[ActorCriticSettings], agent: ActorCritic, episode: int) -> Rates:
    return run.rates(episode)._replace(
        critic=run.settings.critic_step(episode) / agent.critic_norm,
        delta=run.settings.perturbation(episode) * agent.critic_hats.spacing,
    )


class Recorder:
    """Keeps the trajectory of any simulator. Row `k` of its features is filled in when step `k` is reached."""

    def __init__(self, run: Setup[ActorCriticSettings]) -> None:
        self.run = run
        self.path = self._room_for(min(run.task.simulator.episode_limit, 256))

    def observe(self, played: Episode) -> None:
        k = played.steps
        if k == len(self.path.row):
            old, self.path = self.path, self._room_for(2 * k)
            for full, empty in zip(*((*t.actor, *t.critic, *t[2:]) for t in (old, self.path)), strict=True):
                empty[:k] = full
        path = self.path
        path.row[k], path.spent[k] = -1 if played.ended else k, played.spent
        if not played.ended:
            plain = self.run.plain_basis.rows(np.array([k]), np.array([played.observation]))
            for rows, (start, values) in ((path.critic, plain), (path.actor, self.run.basis.scaled(plain))):
                rows.start[k], rows.values[k] = start[0], values[0]
            path.legal[k] = played.over or played.legal()

    def _room_for(self, steps: int) -> Trajectory:
        simulator, width = self.run.task.simulator, self.run.basis.width
        actor, critic = (FeatureRows(np.zeros(steps + 1, np.int64), np.zeros((steps + 1, width))) for _ in range(2))
        return Trajectory.empty(
            actor, critic, np.ones((steps + 1, simulator.actions), np.bool_), steps, simulator.discount
        )
