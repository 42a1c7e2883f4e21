"""Symbolic checks of the formulas that the solver and the learners rest on. See docs/derivations.md."""

from collections.abc import Callable
from typing import NamedTuple

from proofs_check.derivations import augmented, gradients, risk, steps

INSTANCE, GENERAL = "on an instance", "in general"


class Claim(NamedTuple):
    scope: str
    statement: str
    check: Callable[[], bool]


CLAIMS = (
    Claim(INSTANCE, "Rockafellar-Uryasev: H is least at VaR, where it is the tail's mean", risk.rockafellar_uryasev),
    Claim(INSTANCE, "Likelihood ratio: grad P(episode) = P(episode) g, and E[g] = 0", gradients.likelihood_ratio),
    Claim(INSTANCE, "CVaR: dL/dtheta = E[g (G + lam (J - nu)+ / (1 - alpha))]", gradients.cvar_theta),
    Claim(INSTANCE, "CVaR: dL/dlam = nu - beta + E[(J - nu)+] / (1 - alpha)", gradients.cvar_lam),
    Claim(INSTANCE, "CVaR: lam (1 - P(J >= nu) / (1 - alpha)) is the least subgradient in nu", gradients.cvar_nu),
    Claim(INSTANCE, "Chance: dL/dtheta = E[g (G + lam 1{J >= t})]", gradients.chance_theta),
    Claim(INSTANCE, "Chance: dL/dlam = P(J >= t) - delta", gradients.chance_lam),
    Claim(INSTANCE, "Augmented MDP, CVaR: L = V(x0, nu) + lam (nu - beta)", augmented.cvar_value),
    Claim(INSTANCE, "Augmented MDP, chance: L = V(x0, t) - lam delta, with gamma^-T", augmented.chance_value),
    Claim(INSTANCE, "Policy-gradient theorem: dL/dtheta = E[sum gamma^k td grad log mu]", augmented.policy_gradient),
    Claim(INSTANCE, "Along episodes: dL/dlam = nu - beta + E[gamma^T (-s_T)+] / (1 - alpha)", augmented.episodic_lam),
    Claim(INSTANCE, "The 1 / (1 - gamma) forms are unbiased under the occupation measure", augmented.occupation_forms),
    Claim(GENERAL, "The penalty, charged step by step, telescopes to the end state's", augmented.spread_penalty),
    Claim(GENERAL, "SPSA on a smooth V: the bias is V''' Delta^2 / 6 + O(Delta^4)", steps.spsa_where_smooth),
    Claim(GENERAL, "SPSA at a kink: the mean of the two slopes + O(Delta)", steps.spsa_at_a_kink),
    Claim(GENERAL, "A schedule of power p is asymptotic to a multiple of k^-p", steps.schedule_is_a_power),
    Claim(GENERAL, "sum z = infinity exactly when p <= 1", steps.sum_diverges),
    Claim(GENERAL, "sum z^2 < infinity exactly when p > 1/2", steps.squares_converge),
    Claim(GENERAL, "z = o(z') exactly when p > p'", steps.timescales_separate),
    Claim(
        GENERAL, "sum (z / Delta)^2 < infinity exactly when the powers differ by over 1/2", steps.spsa_noise_converges
    ),
)
