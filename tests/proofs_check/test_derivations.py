"""Every claim holds, and every claim rejects a wrong formula."""

import pytest
import sympy as sp

from proofs_check import derivations
from proofs_check.__main__ import main
from proofs_check.derivations import CLAIMS, augmented, formulas, gradients, instance, risk, steps
from proofs_check.derivations.formulas import alpha, beta, delta, gamma, lam, nu, plus, reached, t


def passed(x):
    """`1{x > 0}`."""
    return sp.Heaviside(x, 0)


PLANTED = [
    (risk.rockafellar_uryasev, "cvar_bound", lambda law, level, a: level + sum(p * plus(z - level) for z, p in law)),
    (risk.rockafellar_uryasev, "plus", abs),
    (gradients.likelihood_ratio, "score", lambda played, theta: sp.diff(sp.log(played[-1]), theta)),
    (gradients.cvar_theta, "cvar_weight", lambda G, J: G + lam * plus(J - nu)),
    (gradients.cvar_theta, "cvar_weight", lambda G, J: G + lam * J * reached(J - nu) / (1 - alpha)),
    (gradients.cvar_lam, "cvar_lam_term", lambda J: nu - beta + plus(J - nu) / alpha),
    (gradients.cvar_nu, "cvar_nu_term", lambda J: lam * (1 - passed(J - nu) / (1 - alpha))),
    (gradients.cvar_nu, "cvar_nu_term", lambda J: 1 - reached(J - nu) / (1 - alpha)),
    (gradients.chance_theta, "chance_weight", lambda G, J: G + lam * passed(J - t)),
    (gradients.chance_lam, "chance_lam_term", lambda J: passed(J - t) - delta),
    (augmented.cvar_value, "next_budget", lambda s, D: s - D),
    (augmented.cvar_value, "cvar_end_cost", lambda s, T: (1 + gamma) * lam * plus(-s) / (1 - alpha)),
    (augmented.chance_value, "chance_end_cost", lambda s, T: lam * reached(-s)),
    (augmented.policy_gradient, "episode_theta_term", lambda k, td, g: td * g),
    (augmented.policy_gradient, "episode_theta_term", lambda k, td, g: td * g / (1 - gamma)),
    (augmented.policy_gradient, "td_error", lambda C, here, after: C + after - here),
    (augmented.episodic_lam, "episode_lam_term", lambda s, T: nu - beta + plus(-s) / (1 - alpha)),
    (augmented.occupation_forms, "occupation_theta_term", lambda td, g: td * g),
    (augmented.occupation_forms, "occupation_lam_term", lambda s, end: nu - beta + end * plus(-s) / (1 - alpha)),
    (augmented.spread_penalty, "spread_cost", lambda s, D: lam * plus(D - s) / (1 - alpha)),
    (steps.spsa_where_smooth, "spsa_slope", lambda V, Delta: (V(nu + Delta) - V(nu)) / Delta),
    (steps.spsa_at_a_kink, "spsa_slope", lambda V, Delta: (V(nu + Delta) - V(nu - Delta)) / Delta),
    (steps.schedule_is_a_power, "schedule", lambda size, p, delay, k: size / (1 + k / delay) ** p / k),
    (steps.sum_diverges, "sums_to_infinity", lambda p: bool(p < 1)),
    (steps.squares_converge, "square_summable", lambda p: bool(2 * p >= 1)),
    (steps.timescales_separate, "is_slower", lambda p, other: bool(p < other)),
    (steps.timescales_separate, "is_slower", lambda p, other: bool(p >= other)),
    (steps.spsa_noise_converges, "spsa_summable", lambda p, other: bool(2 * (p - other) >= 1)),
]


def test_the_command_prints_every_claim_and_all_hold(capsys):
    assert main() == 0
    *lines, _ = capsys.readouterr().out.splitlines()
    for claim, line in zip(CLAIMS, lines, strict=True):
        assert line.startswith(f"holds  {claim.scope}") and line.endswith(claim.statement)


def test_the_command_fails_if_one_claim_does(monkeypatch, capsys):
    monkeypatch.setattr(derivations, "CLAIMS", CLAIMS[-4:])
    monkeypatch.setattr(formulas, "is_slower", lambda power, other: True)
    assert main() == 1
    assert capsys.readouterr().out.count("FAILS") == 1


@pytest.mark.parametrize(("check", "name", "wrong"), PLANTED, ids=[f"{c.__name__}-{n}" for c, n, _ in PLANTED])
def test_a_planted_wrong_formula_is_rejected(monkeypatch, check, name, wrong):
    monkeypatch.setattr(formulas, name, wrong)
    assert not check()


def test_every_claim_has_a_planted_error():
    assert {check for check, _, _ in PLANTED} == {claim.check for claim in CLAIMS}


def test_the_instance_has_six_distinct_totals_and_a_total_probability_of_one():
    assert len(set(instance.totals())) == 6 and len(set(instance.levels())) == 13
    assert sp.expand(instance.expectation(instance.any_policy, nu, lambda episode: 1)) == 1
