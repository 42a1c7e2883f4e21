"""A proof that the checker would not finish is refused before it is worked out."""

from fractions import Fraction

import numpy as np
import pytest

import refcvar
from dp.limits import Limits
from dp.programme import Programme
from dp.proving import size
from dp.proving.stages import prove
from proofs_check import checker
from refcvar import BestChance, CVaR, Neutral, TooLargeError


def random_model(states, **options):
    rng = np.random.default_rng(0)
    rows = [
        (state, action, int(rng.integers(states)), Fraction(1 + outcome, 6), int(rng.integers(6)))
        for state, action, outcome in np.ndindex(states, 3, 3)
    ]
    return refcvar.from_outcomes(rows, **options)


def test_the_prover_has_the_checkers_limit():
    assert size.MOST_WORK == checker.MOST_WORK


@pytest.mark.parametrize(
    ("states", "options", "goal"),
    [
        (3, {"horizon": 10**9}, Neutral()),
        (3, {"horizon": 3000, "discount": 0.999}, Neutral()),
        (300, {"horizon": 200}, CVaR(confidence=0.9, bound=400)),
        (300, {"horizon": 200}, BestChance(threshold=400)),
    ],
)
def test_a_job_past_the_limit_is_refused_before_any_sweep(states, options, goal):
    told = []
    with pytest.raises(TooLargeError, match="a certificate would take"):
        refcvar.certify(random_model(states, **options), goal, progress=told.append)
    assert not told


def test_an_endless_model_is_refused_in_its_first_sweep_if_that_is_past_the_limit():
    def proved(states):
        told.clear()
        return prove(Programme.of(random_model(states, discount=0.9), Neutral()), Limits(10**6, told.append))

    told = []
    assert proved(10).conflict == []
    with pytest.raises(TooLargeError, match="a certificate of an endless model"):
        proved(100)
    assert told[-1] == "sweep 1 in fractions"


def test_states_that_the_horizon_keeps_out_of_reach_do_not_count():
    ring = [(x, "go", (x + 1) % 20_000, 1, 1) for x in range(20_000)]
    assert refcvar.certify(refcvar.from_outcomes(ring, horizon=500))["optimum"] == "500"


def test_what_is_refused_would_be_too_much_for_the_checker(monkeypatch):
    model, goal = random_model(30, horizon=12), CVaR(confidence=0.9, bound=30)
    monkeypatch.setattr(checker, "MOST_WORK", 10**6)
    with pytest.raises(TooLargeError, match="cannot be checked"):
        refcvar.certify(model, goal)
    monkeypatch.setattr(size, "MOST_WORK", 10**6)
    with pytest.raises(TooLargeError, match="a certificate would take"):
        refcvar.certify(model, goal)
