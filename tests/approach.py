"""Starting a learner near a saddle point, and measuring how much of its starting error is left."""

from typing import NamedTuple

import numpy as np

import refcvar
from dp.numerics.arrays import expand
from refcvar.averaging import averaged_policy, later_checkpoints

SPSA = "ac-cvar-spsa"
SINCE, BATCH, KNOTS = 0.25, 1000, 24
CEILING = 1.5  # lam_max, in optimal lams. Clipping lam is what damps the circling.
NU_STEP, LAM_STEP, CRITIC_STEP = 4e-6, 5e-4, 0.02
SPSA_CRITIC_STEP = 0.2  # A critic that lags lam shows SPSA a slope that is not there.


class Pace(NamedTuple):
    """What depends on the model's size: more states need a larger `theta` step, and SPSA moves `nu` every step."""

    steps: int
    delay: float  # Episodes after which the step sizes begin to fall.
    theta_step: float
    spsa_nu_step: float


ROADS = Pace(steps=8_000_000, delay=2e5, theta_step=1e-4, spsa_nu_step=1.5e-6)
STOPPING = Pace(steps=50_000_000, delay=2e6, theta_step=5e-4, spsa_nu_step=3e-7)


class Errors(NamedTuple):
    value: float
    lam: float
    nu: float


def errors_left(saddle, algorithm, pace, seed):
    """The errors of a run's averages, each as a share of the same error at its first iterate."""
    settings = nearby_start(saddle, algorithm) | step_sizes(saddle, algorithm, pace) | budget_features(algorithm, pace)
    run = refcvar.learn(saddle.model, saddle.goal, algorithm=algorithm, steps=pace.steps, seed=seed, **settings)
    first = _errors(saddle, run.history[0].policy, run.history[:1])
    later = _errors(saddle, averaged_policy(saddle.model, run, SINCE), later_checkpoints(run, SINCE))
    return Errors(*(now / before if before else 0.0 for now, before in zip(later, first, strict=True)))


def _errors(saddle, policy, checkpoints):
    """`nu` must settle, so its distances are averaged. `lam` circles, so it is averaged first."""
    best = saddle.solution
    lam = abs(np.mean([checkpoint.lam for checkpoint in checkpoints]) - best.lam)
    nu = 0.0 if best.nu is None else np.mean([abs(checkpoint.nu - best.nu) for checkpoint in checkpoints])
    return Errors(saddle.value_error(policy), float(lam), float(nu))


def nearby_start(saddle, algorithm):
    """An infeasible blend of optimal, risk-neutral and uniform play, with `lam = 0` and `nu` halfway to the bound."""
    best = saddle.solution
    mixed = 0.4 * saddle.by_state(best.policy) + 0.5 * saddle.by_state(saddle.neutral) + 0.1 * saddle.uniform
    theta = np.log(np.where(saddle.model.legal, mixed, 1)).T
    nu = None if best.nu is None else (best.nu + float(saddle.goal.bound)) / 2
    start = {"features": "table", "boost": 1, "theta": theta, "nu": nu, "lam": 0, "lam_max": CEILING * best.lam}
    return start if algorithm.startswith("pg") else start | {"critic": _cost_to_go(saddle.model, mixed)}


def _cost_to_go(model, probabilities):
    """The exact critic of a policy while `lam` is 0."""
    t, states = model.transitions, len(model.states)
    state, pair = expand(t.first_pair, np.arange(states))
    played = probabilities[state, t.action[pair]]
    choice, outcome = expand(t.first_outcome, pair)
    moves = np.zeros((states, states))
    np.add.at(moves, (state[choice], t.next_state[outcome]), played[choice] * t.probability[outcome])
    costs = np.bincount(state, played * t.mean_cost[pair], states)
    return np.linalg.solve(np.eye(states) - float(model.discount) * moves, costs)


def step_sizes(saddle, algorithm, pace):
    """Sizes are for one episode, in the saddle point's units. `learn` checks the paper's conditions on the powers."""
    best, batched = saddle.solution, algorithm.startswith("pg")
    episodes = BATCH if batched else 1

    def schedule(size, power):
        return refcvar.Schedule(size * episodes, power, pace.delay / episodes)

    settings = {
        "raw_steps": True,
        "patience": pace.steps,
        "theta_step": schedule(pace.theta_step / (best.lam * saddle.tightness), 0.65),
        "lam_step": schedule(LAM_STEP * best.lam / saddle.tightness, 0.7),
    }
    if best.nu is not None:
        size = pace.spsa_nu_step if algorithm == SPSA else NU_STEP
        settings["nu_step"] = schedule(size * (float(saddle.goal.bound) - best.nu) / best.lam, 0.6)
    critic_step = schedule(SPSA_CRITIC_STEP if algorithm == SPSA else CRITIC_STEP, 0.55)
    return settings | ({"batch": BATCH} if batched else {"critic_step": critic_step})


def budget_features(algorithm, pace):
    """The state fixes the budget at a given `nu`, so only SPSA's critic, which compares two `nu`, has to read it."""
    if algorithm.startswith("pg"):
        return {}
    if algorithm != SPSA:
        return {"knots": 1, "policy_knots": 1}
    return {"knots": KNOTS, "policy_knots": 1, "perturbation": refcvar.Schedule(1, 0.05, pace.delay)}
