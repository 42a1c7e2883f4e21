"""Algorithm 2 and its chance-constrained form (section 5.2): actor-critics on the augmented MDP.

The budget starts at `s = nu` (or `t`) and moves as `s' = (s - D) / gamma`. At step `k` of an episode:

    td     = C + gamma V(x', s') - V(x, s),     V(x, s) = v . phi(x, s)
    v     += z4 * td * phi(x, s)
    nu    -= z3 * (lam + (V(x0, nu + Delta) - V(x0, nu - Delta)) / (2 Delta))       SPSA only
    theta -= z2 * gamma^k * td * grad log mu(a | x, s)

and when it ends, at step `T`:

    nu    -= z3 * lam * (1 - 1{s_T <= 0} / (1 - alpha))                             semi-trajectory only
    lam   += z1 * (nu - beta + gamma^T (-s_T)+ / (1 - alpha))

The paper's factor `1 / (1 - gamma)` is unbiased for samples of the discounted occupation measure. Along whole
episodes, `gamma^k` is. The end state's one step has a known cost, the penalty, so that is its value.
The chance learner sums the `v` and `theta` steps over the episode, and has `lam += z1 * (1{s_T <= 0} - delta)`.

The paper has one start state. With several, SPSA's `nu` step weights each by the mean length of its episodes too.
"""

import math
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.jit import inlined
from refcvar.learners.boltzmann import Hats, dot, locate, logits_into, softmax
from refcvar.learners.features import Rows
from refcvar.learners.projections import Bounds, clip, project_lam, project_nu
from refcvar.learners.run import CHANCE, CVAR, NEUTRAL, Aim, reaches
from refcvar.learners.setup import Rates

NU, LAM = range(2)


class Agent(NamedTuple):
    """The iterates, flat, with `multipliers = [nu, lam]`, and what is fixed for a run.

    With `spread`, the penalty that would be due if the episode ended now is part of every state's value. That is the
    same as charging its growth step by step, and it is the only way to charge an episode that never ends.
    """

    v: Floats
    theta: Floats
    multipliers: Floats
    aim: Aim
    critic_hats: Hats
    actor_hats: Hats
    size: int
    discount: float
    spsa: bool
    spread: bool


class Trail(NamedTuple):
    """An episode so far. At step `k` its features are row `row[k]` of `actor` and `critic`, or it has ended (-1).

    `weight[k]` is `gamma^k`, and `spent[k]` the discounted constraint cost before step `k`.
    """

    actor: Rows
    critic: Rows
    legal: Bools
    row: Ints
    spent: Floats
    weight: Floats
    mu: Floats
    action: Ints
    cost: Floats
    td: Floats


@inlined
def first_budget(agent: Agent, episode: int, z: Rates) -> tuple[float, bool]:
    """The budget `s_0` of an episode, and whether only the critic learns from it.

    SPSA reads the critic at `nu +- Delta`, where no episode from `nu` goes, so every other episode starts there.
    """
    if agent.aim.kind == CHANCE:
        return agent.aim.threshold, False
    if agent.spsa and episode % 2 == 1:
        return agent.multipliers[NU] + (z.delta if episode % 4 == 1 else -z.delta), True
    return agent.multipliers[NU], False


@inlined
def budget(trail: Trail, k: int, s0: float) -> float:
    return (s0 - trail.spent[k]) / trail.weight[k]


@inlined
def act(agent: Agent, trail: Trail, k: int, s0: float, u: float) -> int:
    """Draw the action of step `k` from `mu(. | x, s)`, with the uniform `u`."""
    row, mu = trail.row[k], trail.mu[k]
    knot, upper = locate(agent.actor_hats, budget(trail, k, s0))
    logits_into(mu, agent.theta, agent.size, knot, upper, trail.actor.start[row], trail.actor.values, row)
    softmax(mu, trail.legal, row)
    action = 0
    for candidate in range(len(mu)):  # A branch lets the processor run ahead of the exponentials.
        if mu[candidate] > 0:
            action, u = candidate, u - mu[candidate]
            if u < 0:
                break
    trail.action[k] = action
    return action


@inlined
def penalty(agent: Agent, trail: Trail, k: int, s0: float) -> float:
    """The cost of the end state's step: `lam (-s)+ / (1 - alpha)`, or `lam gamma^-k 1{s <= 0}` for chance."""
    if agent.aim.kind == CHANCE:
        return agent.multipliers[LAM] * reaches(trail.spent[k], s0) / trail.weight[k]
    return agent.multipliers[LAM] * max(-budget(trail, k, s0), 0.0) / agent.aim.tail


@inlined
def value(agent: Agent, trail: Trail, k: int, s0: float) -> float:
    """The critic's value of the augmented state at step `k`."""
    row = trail.row[k]
    total = penalty(agent, trail, k, s0) if row < 0 or agent.spread else 0.0
    if row >= 0:
        knot, upper = locate(agent.critic_hats, budget(trail, k, s0))
        offset = knot * agent.size + trail.critic.start[row]
        total += (1 - upper) * dot(agent.v, offset, trail.critic.values, row)
        if upper > 0:
            total += upper * dot(agent.v, offset + agent.size, trail.critic.values, row)
    return total


@inlined
def td_error(agent: Agent, trail: Trail, k: int, s0: float) -> float:
    return trail.cost[k] + agent.discount * value(agent, trail, k + 1, s0) - value(agent, trail, k, s0)


@inlined
def update_after_step(
    agent: Agent, trail: Trail, k: int, s0: float, critic_only: bool, z: Rates, bounds: Bounds
) -> None:
    """The incremental part of Algorithm 2. Every estimate is taken before any iterate moves."""
    td = trail.td[k] = td_error(agent, trail, k, s0)
    if agent.aim.kind == CHANCE:
        return
    nu, lam, slope = agent.multipliers[NU], agent.multipliers[LAM], 0.0
    if agent.spsa and not critic_only:
        slope = (value(agent, trail, 0, nu + z.delta) - value(agent, trail, 0, nu - z.delta)) / (2 * z.delta)
    move_critic(agent, trail, k, s0, z.critic * td)
    if critic_only:
        return
    if agent.spsa:
        agent.multipliers[NU] = project_nu(nu - z.nu * (lam + slope), bounds)
    move_actor(agent, trail, k, s0, -z.theta * trail.weight[k] * td, bounds.theta_max)


@inlined
def update_after_episode(agent: Agent, trail: Trail, steps: int, s0: float, z: Rates, bounds: Bounds) -> None:
    """The episodic part. `gamma^T s_T` is `s0 - J`, and `s0` is the `nu` that the episode began with."""
    aim, lam, total = agent.aim, agent.multipliers[LAM], trail.spent[steps]
    if aim.kind == NEUTRAL:
        return
    if aim.kind == CVAR:
        if not agent.spsa:
            agent.multipliers[NU] = project_nu(s0 - z.nu * lam * (1 - reaches(total, s0) / aim.tail), bounds)
        agent.multipliers[LAM] = project_lam(lam + z.lam * (s0 - aim.bound + max(total - s0, 0.0) / aim.tail), bounds)
        return
    for k in range(steps):
        move_critic(agent, trail, k, s0, z.critic * trail.td[k])
        move_actor(agent, trail, k, s0, -z.theta * trail.weight[k] * trail.td[k], math.inf)
    for k in range(steps):  # The sum is projected, not its terms.
        move_actor(agent, trail, k, s0, 0.0, bounds.theta_max)
    agent.multipliers[LAM] = project_lam(lam + z.lam * (reaches(total, s0) - aim.bound), bounds)


@inlined
def move_critic(agent: Agent, trail: Trail, k: int, s0: float, amount: float) -> None:
    """`v += amount * phi(x, s)`."""
    knot, upper = locate(agent.critic_hats, budget(trail, k, s0))
    _add_features(agent.v, knot * agent.size, agent.size, upper, trail.critic, trail.row[k], amount, math.inf)


@inlined
def move_actor(agent: Agent, trail: Trail, k: int, s0: float, amount: float, theta_max: float) -> None:
    """`theta = Gamma(theta + amount * grad log mu(a | x, s))`, where the gradient is `(1{a = b} - mu(b)) phi(x, s)`."""
    knot, upper = locate(agent.actor_hats, budget(trail, k, s0))
    block = trail.mu.shape[1] * agent.size
    for b in range(trail.mu.shape[1]):
        share = amount * ((b == trail.action[k]) - trail.mu[k, b])
        _add_features(
            agent.theta, knot * block + b * agent.size, block, upper, trail.actor, trail.row[k], share, theta_max
        )


@inlined
def _add_features(
    weights: Floats, offset: int, block: int, upper: float, rows: Rows, row: int, amount: float, limit: float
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
