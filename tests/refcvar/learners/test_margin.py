"""The margin, and the standard errors that it is counted in."""

import math

import numpy as np
import pytest
from pytest import approx

import refcvar
from refcvar import Chance, CVaR, Mean
from refcvar.learners.tabular.flow import Evidence, Flow
from refcvar.learners.tabular.samples import END, Samples
from refcvar.simulators.from_model import simulator_of

LEARNERS = pytest.mark.parametrize("algorithm", ["q-learning", "plug-in"])
# An action's outcomes as (state, action, next state, count, total). State 1 comes twice in some episodes.
COUNTS = [(0, 0, 1, 300, 1), (0, 0, 0, 100, 4), (0, 1, 1, 500, 2), (1, 0, 1, 60, 0), (1, 0, 2, 40, 5), (1, 1, 0, 70, 3)]
STARTS = [150, 50]
POLICY = refcvar.FunctionPolicy(lambda step, state, spent: np.where(np.abs(spent)[:, None] > 1.5, [1, 0], [0.6, 0.4]))


def counted_model(counts, sign, disasters=None):
    *moves, first, second = counts
    tries = {pair: sum(n for row, n in zip(COUNTS, moves, strict=True) if row[:2] == pair) for pair in np.ndindex(2, 2)}
    rows = [(*row[:3], n / tries[row[:2]], sign * row[4]) for row, n in zip(COUNTS, moves, strict=True)]
    for pair, p in (disasters or {}).items():
        rows = [(*row[:3], row[3] * (1 - p * (row[:2] == pair)), row[4]) for row in rows] + [(*pair, 2, p, sign * 99)]
    start = {0: first / (first + second), 1: second / (first + second)}
    objective = "cost" if sign > 0 else "reward"
    return refcvar.from_outcomes(rows, horizon=4, discount=0.9, start=start, objective=objective)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kind", [Mean, CVaR, Chance])
def test_the_standard_error_is_that_of_finite_differences_in_the_counts(kind, sign):
    """A figure that depends only on proportions has the variance `sum of count * (d figure / d count)^2`."""
    goal = kind(bound=0, **{Mean: {}, CVaR: {"confidence": 0.7}, Chance: {"threshold": 7 * sign}}[kind])
    counts = np.array([row[3] for row in COUNTS] + STARTS, float)
    slopes = [
        np.diff(
            [goal.risk(refcvar.evaluate(counted_model(counts + by * one, sign), POLICY).law) for by in (-1e-3, 1e-3)]
        )
        / 2e-3
        for one in np.eye(len(counts))
    ]
    variance = counts @ np.ravel(slopes) ** 2

    state, action, after, seen, paid = np.array(COUNTS).T
    samples = Samples(2 * state + action, np.where(after == 2, END, after), 1.0 * paid, 1.0 * paid, 1.0 * seen)
    tries = np.bincount(samples.pair, seen, 4)
    flow = Flow(simulator_of(counted_model(counts, sign)), Evidence(samples, tries, np.r_[STARTS, 0.0], 4, 0.0), POLICY)
    if kind is Chance:  # One more draw of each action, with an outcome that is sure to be bad.
        for pair, n in zip(np.ndindex(2, 2), tries, strict=True):
            risks = [refcvar.evaluate(counted_model(counts, sign, {pair: p}), POLICY).law for p in (0, 1e-8)]
            variance += (np.diff([*map(goal.risk, risks)]).item() / 1e-8 / n) ** 2
    assert flow.standard_error(goal.term("", sign)) == approx(math.sqrt(variance), rel=1e-5)


def arms(sign=1):
    rows = [("s", "safe", "end", 1, 2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)]
    return refcvar.from_outcomes([(*r[:4], sign * r[4]) for r in rows], objective="cost" if sign > 0 else "reward")


def risk_of(model, goal, **options):
    return goal.risk(refcvar.evaluate(model, refcvar.learn(model, goal, **options).policy).law)


@LEARNERS
@pytest.mark.parametrize("sign", [1, -1])
def test_the_margin_is_in_standard_errors_and_shrinks_with_the_samples(algorithm, sign):
    """Playing `risky` half of the time, the error is `0.5 * sqrt(0.09 / n)`. It gets from 20% to all of the steps."""
    model, goal = arms(sign), Chance(threshold=10 * sign, bound=0.05)
    for steps in 2e4, 1e6:
        aimed, kept = (risk_of(model, goal, algorithm=algorithm, steps=steps, margin=margin) for margin in (0, 2))
        assert 1 < (aimed - kept) / (2 * 0.15 / math.sqrt(steps)) < math.sqrt(5)


@LEARNERS
def test_the_default_meets_a_bound_that_aiming_at_it_often_breaks(algorithm):
    model, goal = arms(), CVaR(confidence=0.8, bound=4)
    aimed, kept = (
        [risk_of(model, goal, algorithm=algorithm, steps=2e4, seed=seed, **given) for seed in range(8)]
        for given in ({"margin": 0}, {})
    )
    assert max(kept) <= 4 < max(aimed)


@LEARNERS
@pytest.mark.parametrize(
    ("goal", "risk"),
    [(CVaR(confidence=0.8, bound=2), 2), (CVaR(confidence=0.8, bound=10), 5), (Chance(threshold=10, bound=0), 0)],
)
def test_a_bound_that_is_just_met_or_slack_costs_nothing(algorithm, goal, risk):
    run = refcvar.learn(arms(), goal, algorithm=algorithm, steps=2e4)
    assert run.attainable
    assert goal.risk(refcvar.evaluate(arms(), run.policy).law) == approx(risk)


@LEARNERS
def test_a_bound_on_the_worst_total_is_not_tightened(algorithm):
    """Any tighter bound would rule the cheap action out. 0.1 + 0.2 is not 0.3 in floats."""
    rows = [("s", "cheap", "t", 0.5, 0, 0.1), ("s", "cheap", "end", 0.5, 0, 0), ("t", "on", "end", 1, 0, 0.2)]
    model = refcvar.from_outcomes([*rows, ("s", "dear", "end", 1, 1, 0)])
    run = refcvar.learn(model, CVaR(confidence=0.9, bound=0.3), algorithm=algorithm, steps=2e4)
    assert refcvar.evaluate(model, run.policy).mean == approx(0, abs=1e-6)


@LEARNERS
def test_a_margin_out_of_reach_gives_the_safest_policy_and_the_bound_stays_attainable(algorithm):
    rows = [("s", "safer", "end", 0.9, 1, 0), ("s", "safer", "end", 0.1, 1, 1)]
    model = refcvar.from_outcomes([*rows, ("s", "cheap", "end", 0.5, 0, 0), ("s", "cheap", "end", 0.5, 0, 1)])
    run = refcvar.learn(model, Chance(threshold=1, bound=0.15), algorithm=algorithm, steps=2e4, margin=100)
    assert run.attainable
    assert refcvar.evaluate(model, run.policy).mean == approx(1)


def test_a_negative_margin_is_refused():
    with pytest.raises(refcvar.InputError, match="margin is -1"):
        refcvar.learn(arms(), margin=-1)
