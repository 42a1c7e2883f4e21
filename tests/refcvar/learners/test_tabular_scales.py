"""Huge costs and offsets blur nothing. Each expected figure comes from the exact solver on a model without them."""

import dataclasses

import numpy as np
import pytest
from pytest import approx

import refcvar
from refcvar import Chance, CVaR
from refcvar.learners.tabular.samples import END, Samples

LEARNERS = pytest.mark.parametrize("algorithm", ["q-learning", "plug-in"])
STEPS, HORIZON = 1e6, 4


def arms(offset=0.0, objective_offset=0.0, *, extra=(), stop=0.0, sign=1, horizon=HORIZON, **options):
    """A dear arm that is safe and a cheap one that is not. Each step ends the episode with probability `stop`."""
    outcomes = [("safe", 1, 2, 1.1), ("risky", 0.5, 1, 0), ("risky", 0.5, 1, 3), *extra]
    rows = [
        ("s", action, after, p * share, sign * (cost + objective_offset), constraint + offset)
        for action, p, cost, constraint in outcomes
        for after, share in (("s", 1 - stop), ("end", stop))
        if share
    ]
    model = refcvar.from_outcomes(rows, objective="cost" if sign > 0 else "reward", horizon=horizon, **options)
    return dataclasses.replace(model, constraint_sign=sign)


def goal_of(kind, shift=0.0, sign=1):
    if kind == "chance":
        return Chance(threshold=sign * (6.5 + shift), bound=0.1)
    return CVaR(confidence=0.8, bound=sign * (7 + shift))


def assert_learned(model, goal, algorithm, best_mean):
    run = refcvar.learn(model, goal, algorithm=algorithm, steps=STEPS)
    learned = refcvar.evaluate(model, run.policy)
    assert run.attainable
    assert learned.mean == approx(best_mean, abs=0.06)
    assert goal.risk(learned.law) == approx(float(goal.bound), abs=0.005 if isinstance(goal, Chance) else 0.06)


@LEARNERS
@pytest.mark.parametrize("kind", ["cvar", "chance"])
@pytest.mark.parametrize(("discount", "sign"), [(1, 1), (0.95, -1)])
@pytest.mark.parametrize(
    "extra",
    [
        [("awful", 1, 9, 1e7)],
        [("windfall", 1, 1e7, -1e6)],
        [("noisy", 0.02, 1e5 + 0.37 * k, 1e5 + 0.71 * k) for k in range(50)],
        [("awful", 1, 1e6, 1e7), ("windfall", 1, 1e7, -3e5)],
    ],
)
def test_an_avoidable_huge_cost_changes_nothing(algorithm, kind, discount, sign, extra):
    goal = goal_of(kind, sign=sign)
    best = refcvar.solve(arms(sign=sign, discount=discount), goal)
    assert_learned(arms(extra=extra, sign=sign, discount=discount), goal, algorithm, best.mean)


@LEARNERS
@pytest.mark.parametrize("kind", ["cvar", "chance"])
@pytest.mark.parametrize(("discount", "offset"), [(1, 1e4), (1, -1e8 - 0.37), (0.95, 1e7)])
def test_an_offset_only_shifts_the_answer(algorithm, kind, discount, offset):
    shift = offset * sum(discount**step for step in range(HORIZON))
    best = refcvar.solve(arms(discount=discount), goal_of(kind))
    assert_learned(arms(offset, offset, discount=discount), goal_of(kind, shift), algorithm, best.mean + shift)


@LEARNERS
@pytest.mark.parametrize("kind", ["cvar", "chance"])
@pytest.mark.parametrize("discount", [1, 0.95])
def test_an_offset_blurs_nothing_where_episodes_differ_in_length(algorithm, kind, discount):
    """Only the longest episodes are in the tail, whether the offset is 100 or a million."""
    weight = sum(discount**step for step in range(HORIZON))
    best = refcvar.solve(arms(100, stop=0.1, discount=discount), goal_of(kind, 100 * weight))
    assert_learned(arms(1e6, stop=0.1, discount=discount), goal_of(kind, 1e6 * weight), algorithm, best.mean)


@LEARNERS
@pytest.mark.parametrize("kind", ["cvar", "chance"])
def test_a_fee_at_the_start_only_shifts_the_answer(algorithm, kind):
    def after(fee):
        rows = [("s", "safe", "s", 1, 2, 1.1), ("s", "risky", "s", 0.5, 1, 0), ("s", "risky", "s", 0.5, 1, 3)]
        return refcvar.from_outcomes([("door", "pay", "s", 1, fee, fee), *rows], horizon=HORIZON + 1, discount=0.95)

    assert_learned(after(1e6), goal_of(kind, 1e6), algorithm, refcvar.solve(after(0), goal_of(kind)).mean + 1e6)


@LEARNERS
def test_an_offset_counts_after_an_endless_episode_is_cut(algorithm):
    plain, shifted = (arms(offset, offset, discount=0.5, horizon=None) for offset in (0, 1e5))
    best = refcvar.solve(plain, CVaR(confidence=0.8, bound=3.5))
    run = refcvar.learn(shifted, CVaR(confidence=0.8, bound=3.5 + 2e5), algorithm=algorithm, steps=STEPS)
    played = refcvar.estimate(shifted.with_options(horizon=30), run.goal, run.policy, episodes=50_000)
    assert (played.mean.value - 2e5, played.risk.value - 2e5) == approx((best.mean, 3.5), abs=0.05)


@LEARNERS
@pytest.mark.parametrize(("threshold", "mean"), [(1 + 2**0.5 + 1e-5, 0), (1 + 2**0.5, 1)])
def test_a_likely_total_just_under_a_threshold_is_not_bad(algorithm, threshold, mean):
    rows = [("a", "go", "b", 1, 0, 2**0.5), ("b", "near", "e", 1, 0, 1), ("b", "far", "e", 1, 1, 0.3)]
    model = refcvar.from_outcomes([*rows, ("a", "other", "b", 1, 5, 3**0.5 / 7)])
    run = refcvar.learn(model, Chance(threshold=threshold, bound=0), algorithm=algorithm, steps=1e4)
    assert refcvar.evaluate(model, run.policy).mean == approx(mean)


@LEARNERS
def test_a_bound_far_out_of_reach_gives_the_safest_policy(algorithm):
    model, goal = arms(1e4), CVaR(confidence=0.8, bound=5)
    run = refcvar.learn(model, goal, algorithm=algorithm, steps=1e5)
    assert run.attainable is False
    safest = refcvar.solve(model, refcvar.BestCVaR(confidence=0.8)).risk
    assert goal.risk(refcvar.evaluate(model, run.policy).law) == approx(safest, abs=0.05)


def test_binning_keeps_the_quantiles_beside_huge_costs():
    costs = np.append(np.random.default_rng(0).normal(size=50_000), [-1e9, 1e9, 0.25])
    seen = np.append(np.ones(50_002), 5000)
    binned = Samples(np.zeros(len(costs), int), np.full(len(costs), END), costs, costs, seen).merged()
    assert len(binned.seen) <= 1024
    assert {-1e9, 0.25, 1e9} <= set(binned.constraint)
    for level in (-1, 0.25, 2):
        assert binned.seen[binned.constraint >= level].sum() == approx(seen[costs >= level].sum(), rel=0.01)


def test_plug_in_keeps_the_ensembles_policy_if_its_estimate_is_too_large_to_solve(monkeypatch):
    def refuse(*_, **__):
        raise refcvar.TooLargeError

    best = refcvar.solve(arms(), goal_of("cvar"))
    monkeypatch.setattr("refcvar.learners.tabular.plug_in.solve_programme", refuse)
    assert_learned(arms(), goal_of("cvar"), "plug-in", best.mean)


class Spreading(refcvar.Simulator):
    """After `calm` episodes, each begins in a state of its own."""

    actions, horizon, states = 2, 1, 10**6

    def __init__(self, calm):
        self.episodes = -calm

    def reset(self, rng):
        self.episodes += 1
        return max(self.episodes, 0)

    def step(self, action):
        return refcvar.Step(0, 1.0 - action, 0.0, True)


@LEARNERS
def test_a_run_that_outgrows_its_memory_late_keeps_what_it_has(algorithm):
    run = refcvar.learn(Spreading(1500), algorithm=algorithm, steps=2000, memory_mb=1)
    assert run.policy(0, [0], np.zeros(1)).tolist() == [[0, 1]]
    with pytest.raises(refcvar.TooLargeError, match="memory_mb"):
        refcvar.learn(Spreading(0), algorithm=algorithm, steps=2000, memory_mb=1)
    assert refcvar.learn(Spreading(0), algorithm=algorithm, steps=2000, memory_mb=11).steps == 2000
